"""`yolocl detect`: boxes for each image and frame, as text, JSON, CSV or labels, and drawn on a copy."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path, PurePath

from yolocl.cli import options
from yolocl.cli.detect_report import DetectReport
from yolocl.cli.detection import add_detection_options, open_detector
from yolocl.cli.inputs import Inputs, add_sources_argument
from yolocl.cli.interrupts import Interrupts
from yolocl.cli.messages import note
from yolocl.cli.results import check_json_target
from yolocl.cli.resuming import resume_record
from yolocl.errors import YoloclError
from yolocl.outputs.csv_rows import check_csv_target
from yolocl.outputs.output_folder import OutputFolder
from yolocl.outputs.resume import ResumeRecord
from yolocl.outputs.saving import SaveOptions, save_pictures
from yolocl.pipeline.pictures import Event, Picture, detect_pictures, read_pictures
from yolocl.pipeline.sources import Source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_sources_argument(parser, videos=True)
    add("--out", metavar="DIR", type=Path, default=Path("predictions"), help="for saved files (default: predictions)")
    add("--no-save", action="store_true", help="save no annotated copies")
    add("--txt", action="store_true", help="save YOLO labels under DIR/labels")
    add("--crops", action="store_true", help="save the picture in each box under DIR/crops")
    add("--csv", metavar="FILE", help="write a row for each detection; - is stdout")
    add("--resume", action="store_true", help="go on from where the same command stopped")
    add_detection_options(parser)


def run(arguments: argparse.Namespace) -> int:
    _check_logs(arguments)
    inputs = Inputs(arguments.sources, skip=arguments.out, videos=True)
    sources = inputs.sources
    if not sources:
        return inputs.exit_status
    wanted = SaveOptions(not arguments.no_save, arguments.txt, arguments.crops)
    folder = _output_folder(arguments.out, sources, wanted) if any(wanted) else None
    files = options.locate_model(arguments)
    with Interrupts() as interrupts, open_detector(files, arguments) as detector, ExitStack() as stages:
        record = resume_record(arguments, sources, files, detector, wanted)
        if record and arguments.resume:
            sources = _resume(record, sources, folder)
        report = stages.enter_context(closing(DetectReport(arguments, detector.runner.name, record, len(sources))))
        events = stages.enter_context(closing(read_pictures(sources, detector.runner.image_channels())))
        events = stages.enter_context(closing(detect_pictures(events, detector)))
        if folder:
            events = stages.enter_context(closing(save_pictures(events, folder, wanted, detector.options.tile)))
        _report_all(events, report, inputs, interrupts)
    return inputs.exit_status


def _check_logs(arguments: argparse.Namespace) -> None:
    """Both, before either is replaced."""
    if arguments.json and arguments.csv and Path(arguments.json).resolve() == Path(arguments.csv).resolve():
        raise argparse.ArgumentError(None, "--json and --csv cannot go to the same place")
    check_json_target(arguments.json)
    check_csv_target(arguments.csv)


def _output_folder(path: Path, sources: Sequence[Source], wanted: SaveOptions) -> OutputFolder:
    if path.exists() and not path.is_dir():
        raise YoloclError(f"cannot save {path}: it is not a folder; give another --out, or --no-save")
    return OutputFolder(path, sources, wanted.subfolders)


def _resume(record: ResumeRecord, sources: Sequence[Source], folder: OutputFolder | None) -> list[Source]:
    record.read()
    if folder:
        folder.remove_partial_files()
        while record.names:
            folder.reserve(PurePath(record.names.pop()))
    left = list(record.unfinished(sources))
    note(f"resuming: {len(sources) - len(left)} of {len(sources)} are done")
    return left


def _report_all(events: Iterator[Event], report: DetectReport, inputs: Inputs, interrupts: Interrupts) -> None:
    for event in events:
        with interrupts.deferred():
            if isinstance(event, Picture):
                report.picture(event)
            else:
                report.end(event)
                if event.error:
                    inputs.report(event.source, event.error)
