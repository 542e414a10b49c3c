"""Where `detect` keeps its resume record, and what must be the same for a run to go on from it."""

from __future__ import annotations

import argparse
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from yolocl.cli.tracking import scene_rules
from yolocl.errors import InputError, YoloclWarning
from yolocl.formats.model import ModelFiles
from yolocl.outputs.records import RecordFile
from yolocl.outputs.replacing import lock_for_writing
from yolocl.outputs.resume import ResumeRecord
from yolocl.outputs.saving import SaveOptions
from yolocl.pipeline.detector import Detector
from yolocl.pipeline.sources import Source

# These are recorded as None unless they are given, as in the records from before they existed.
_LATER_FLAGS = ("agnostic", "start", "end", "blur", "clips", "audio", "no_labels")


@contextmanager
def resume_record(
    arguments: argparse.Namespace,
    sources: Sequence[Source],
    files: ModelFiles,
    detector: Detector,
    saving: SaveOptions,
    logs: Sequence[RecordFile],
) -> Iterator[ResumeRecord | None]:
    """It lies with the results, so that both survive the machine. None if a run has no need of one."""
    paths = {log.flag: log.path.resolve() for log in logs if log.path and log.can_go_back}
    long_run = len(sources) > 1 or sources[0].is_video
    if not arguments.resume and not (long_run and (paths or saving.saves_anything or arguments.dataset)):
        yield None
        return
    first = next(iter(paths.values()), None)
    folder = arguments.dataset if arguments.dataset and not saving.saves_anything else arguments.out
    path = first.with_name(f".{first.name}.resume") if first else folder / ".resume"
    lock = ExitStack() if first else lock_for_writing(path)  # a log's own lock covers the record beside it
    if lock is None:
        if arguments.resume:
            raise InputError(f"--resume: another run is writing {arguments.out}; give another --out, or a --json file")
        message = f"another run is writing {arguments.out}, so this one cannot be resumed"
        warnings.warn(message, YoloclWarning, stacklevel=1)
        yield None
        return
    settings = _settings(arguments, files, detector, saving) | {flag: flag in paths for flag in ("--json", "--csv")}
    settings["--events"] = "--events" in paths or None
    settings["--out"] = str(arguments.out.resolve()) if paths and saving.saves_anything else None
    with lock:
        yield ResumeRecord(path, settings, list(paths.values()))


def _settings(
    arguments: argparse.Namespace, files: ModelFiles, detector: Detector, saving: SaveOptions
) -> dict[str, object]:
    runner, options, rules = detector.runner, detector.options, scene_rules(arguments)
    later = {f"--{name.replace('_', '-')}": getattr(arguments, name) or None for name in _LATER_FLAGS}
    return {
        "model": [_checksum(files.cfg), files.weights and _checksum(files.weights)],
        "--names": zlib.crc32(ascii(list(runner.names)).encode()),
        "--size": runner.size,
        "--precision": runner.backend.precision.name,
        "--calibration": arguments.calibration and _checksum(arguments.calibration),
        "--resize": arguments.resize,
        "--thresh": detector.settings.class_thresh or detector.settings.thresh,
        "--nms": options.nms,
        "--nms-kind": options.nms_kind,
        "--letterbox": options.letterbox,
        "--classes": detector.settings.classes,
        "--tile": detector.tile,
        "--no-save": not saving.copies,
        "--txt": saving.labels,
        "--crops": saving.crops,
        "--dataset": arguments.dataset and str(arguments.dataset.resolve()),
        "--format": arguments.dataset and arguments.format,
        **later,
        "--line": [(line.name, line.points) for line in rules.lines] or None,
        "--zone": [(zone.name, zone.points) for zone in rules.zones] or None,
        "--ignore": [area.points for area in rules.ignored] or None,
        "--track": rules.track or None,
        "--stride": None if arguments.stride == 1 else arguments.stride,
    }


def _checksum(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while data := file.read(1 << 20):
            crc = zlib.crc32(data, crc)
    return crc
