"""Where `detect` keeps its resume record, and what must be the same for a run to go on from it."""

from __future__ import annotations

import argparse
import dataclasses
import zlib
from collections.abc import Sequence
from pathlib import Path

from yolocl.formats.model import ModelFiles
from yolocl.outputs.resume import ResumeRecord
from yolocl.outputs.saving import SaveOptions
from yolocl.pipeline.detector import Detector
from yolocl.pipeline.sources import Source


def log_file(target: str | None) -> Path | None:
    """The file behind --json or --csv, unless it is a pipe or the like, in which there is no going back."""
    if target in (None, "-") or (Path(target).exists() and not Path(target).is_file()):
        return None
    return Path(target).resolve()


def resume_record(
    arguments: argparse.Namespace, sources: Sequence[Source], files: ModelFiles, detector: Detector, wanted: SaveOptions
) -> ResumeRecord | None:
    """It lies with the results, so that both survive the machine. None if a run has no need of one."""
    json_log, csv_log = log_file(arguments.json), log_file(arguments.csv)
    logs = [log for log in (json_log, csv_log) if log]
    long_run = len(sources) > 1 or sources[0].is_video
    if not arguments.resume and not (long_run and (logs or any(wanted))):
        return None
    runner = detector.runner
    settings = {
        "model": [_checksum(files.cfg), files.weights and _checksum(files.weights)],
        "--names": zlib.crc32(ascii(list(runner.names)).encode()),
        "--size": runner.size,
        "--precision": runner.backend.precision.name,
        "--resize": arguments.resize,
        **{f"--{name.replace('_', '-')}": value for name, value in dataclasses.asdict(detector.options).items()},
        "--no-save": not wanted.copies,
        "--txt": wanted.labels,
        "--crops": wanted.crops,
        "--out": str(arguments.out.resolve()) if logs and any(wanted) else None,
        "--json": json_log is not None,
        "--csv": csv_log is not None,
    }
    path = logs[0].with_name(f".{logs[0].name}.resume") if logs else arguments.out / ".resume"
    return ResumeRecord(path, settings, logs)


def _checksum(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while data := file.read(1 << 20):
            crc = zlib.crc32(data, crc)
    return crc
