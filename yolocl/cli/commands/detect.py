"""`yolocl detect`: boxes for each image and frame, as text, JSON, CSV or labels, and drawn on a copy."""

from __future__ import annotations

import argparse
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path, PurePath

from yolocl.cli import options
from yolocl.cli.dataset import add_dataset_options, check_dataset_options, open_dataset, outside_dataset
from yolocl.cli.detect_report import DetectReport
from yolocl.cli.detection import add_detection_options, add_drawing_options, drawing_style, open_detector
from yolocl.cli.inputs import Inputs, add_sources_argument
from yolocl.cli.interrupts import Interrupts
from yolocl.cli.resuming import resume_record
from yolocl.cli.tracking import add_tracking_options, check_events_target, scene_rules
from yolocl.errors import InputError, YoloclError, YoloclWarning
from yolocl.media.video_reader import EVERY_FRAME, FrameSelection
from yolocl.outputs.events import EventLog, open_events
from yolocl.outputs.job import JobOutputs
from yolocl.outputs.output_folder import OutputFolder
from yolocl.outputs.records import CsvRows, JsonLines, RecordFile
from yolocl.outputs.resume import ResumeRecord
from yolocl.outputs.saving import SavedPicture, SaveOptions, save_pictures
from yolocl.pipeline.jobs import open_workers
from yolocl.pipeline.options import frame_selection
from yolocl.pipeline.pictures import End
from yolocl.pipeline.sources import Source
from yolocl.pipeline.tracked import watch_sources
from yolocl.tracking.scene import SceneRules
from yolocl.tracking.tracker import tracking_libraries
from yolocl.util.arguments import seconds
from yolocl.util.opencv import opencv

_log = logging.getLogger("yolocl")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_sources_argument(parser, videos=True)
    add("--out", metavar="DIR", type=Path, default=Path("predictions"), help="for saved files (default: predictions)")
    add("--no-save", action="store_true", help="save no annotated copies")
    add("--txt", action="store_true", help="save YOLO labels under DIR/labels")
    add("--crops", action="store_true", help="save the picture in each box under DIR/crops")
    add("--csv", metavar="FILE", help="write a row for each detection; - is stdout")
    add("--resume", action="store_true", help="go on from where the same command stopped")
    add("--quiet", action="store_true", help="print no tables, notes or progress; only warnings and errors")
    add_dataset_options(parser)
    add_tracking_options(parser)
    add_drawing_options(parser)
    add = parser.add_argument_group("video").add_argument
    add("--stride", metavar="N", type=options.positive, default=1, help="take every Nth frame (default: 1)")
    add("--start", metavar="T", type=_time, help="begin at this time, in seconds or M:SS")
    add("--end", metavar="T", type=_time, help="stop before this time")
    add("--clips", action="store_true", help="save only the stretches with a detection, each as a video of its own")
    add("--audio", action="store_true", help="keep the source's sound and timestamps in the copy")
    add_detection_options(parser, automatic_batch=True)


def run(arguments: argparse.Namespace) -> int:
    _log.disabled = arguments.quiet
    selection, rules = _selection(arguments), scene_rules(arguments)
    _check_logs(arguments)
    check_dataset_options(arguments)
    inputs = Inputs(arguments.sources, skip=arguments.out, videos=True)
    sources = outside_dataset(inputs.sources, arguments)
    if not sources:
        return inputs.exit_status
    if (selection != EVERY_FRAME or arguments.audio) and not any(source.is_video for source in sources):
        warnings.warn(
            "--stride, --start, --end and --audio have no effect: no source is a video", YoloclWarning, stacklevel=1
        )
    if rules.track:
        _prepare_tracking(sources)
    files = options.locate_model(arguments)
    with Interrupts() as interrupts, ExitStack() as stack:
        logs = _open_logs(stack, arguments, rules)
        sink = stack.enter_context(open_events(arguments.events)) if arguments.events else None
        logs += [sink] if isinstance(sink, EventLog) else []
        batch = options.job_batch(arguments, sources)
        if any(source.is_video for source in sources):
            opencv().setNumThreads(1)  # frames fill the cores already, and its idle threads spin
        detector = stack.enter_context(open_detector(files, arguments, batch))
        style = drawing_style(arguments, detector)
        saving = SaveOptions(
            not arguments.no_save, arguments.txt, arguments.crops, arguments.clips, arguments.audio, style
        )
        folder = (
            stack.enter_context(closing(_output_folder(arguments.out, sources, saving)))
            if saving.saves_anything
            else None
        )
        dataset = stack.enter_context(open_dataset(arguments, detector.runner.names))
        record = stack.enter_context(resume_record(arguments, sources, files, detector, saving, logs))
        if record and arguments.resume:
            sources = _resume(record, sources, folder)
        outputs = stack.enter_context(closing(JobOutputs(logs, record, folder, saving, selection, sink)))
        text = not arguments.quiet and "-" not in (arguments.json, arguments.csv, arguments.events)
        report = stack.enter_context(closing(DetectReport(arguments.out, len(sources), text=text)))
        workers = stack.enter_context(open_workers(sources, detector))
        needs_pixels = saving.copies or saving.crops or bool(dataset)
        found = watch_sources(sources, detector, selection, rules, pixels=needs_pixels, workers=workers)
        if dataset:
            found = stack.enter_context(dataset.adding(found))
        events = stack.enter_context(closing(save_pictures(found, folder, saving, workers)))
        _write_all(events, outputs, report, inputs, interrupts)
    return inputs.exit_status


def _selection(arguments: argparse.Namespace) -> FrameSelection:
    try:
        return frame_selection(arguments.stride, arguments.start, arguments.end)
    except InputError as error:
        raise argparse.ArgumentError(None, f"--{error}") from error


def _check_logs(arguments: argparse.Namespace) -> None:
    """Before anything is downloaded or compiled."""
    if arguments.json and arguments.csv and Path(arguments.json).resolve() == Path(arguments.csv).resolve():
        raise argparse.ArgumentError(None, "--json and --csv cannot go to the same place")
    check_events_target(arguments)
    CsvRows.check(arguments.csv)
    JsonLines.check(arguments.json)


def _open_logs(stack: ExitStack, arguments: argparse.Namespace, rules: SceneRules) -> list[RecordFile]:
    logs: list[RecordFile] = []
    if arguments.json is not None:
        logs.append(stack.enter_context(JsonLines(arguments.json)))
    if arguments.csv is not None:
        logs.append(stack.enter_context(CsvRows(arguments.csv, tracking=rules.track)))
    return logs


def _prepare_tracking(sources: Sequence[Source]) -> None:
    tracking_libraries()  # if they are missing, that is said before anything is replaced
    if not any(source.is_video for source in sources):
        warnings.warn("no source is a video, and nothing is followed from image to image", YoloclWarning, stacklevel=1)


def _output_folder(path: Path, sources: Sequence[Source], saving: SaveOptions) -> OutputFolder:
    if path.exists() and not path.is_dir():
        raise YoloclError(f"cannot save {path}: it is not a folder; give another --out, or --no-save")
    return OutputFolder(path, sources, saving.subfolders)


def _resume(record: ResumeRecord, sources: Sequence[Source], folder: OutputFolder | None) -> list[Source]:
    record.read()
    if folder:
        folder.remove_partial_files()
        while record.names:
            folder.reserve(PurePath(record.names.pop()))
    left = list(record.unfinished(sources))
    _log.info("resuming: %d of %d are done", len(sources) - len(left), len(sources))
    return left


def _write_all(
    events: Iterator[SavedPicture | End],
    outputs: JobOutputs,
    report: DetectReport,
    inputs: Inputs,
    interrupts: Interrupts,
) -> None:
    for event in events:
        with interrupts.deferred():
            if isinstance(event, End):
                report.end(event, outputs.end(event))
                if event.error:
                    inputs.report(event.source, event.error)
            else:
                outputs.add(event)
                report.picture(event)


def _time(text: str) -> float:
    try:
        return seconds("it", text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error).removeprefix("it ")) from error
