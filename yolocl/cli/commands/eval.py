"""`yolocl eval`: a detector's mAP, its best thresholds and its worst mistakes, on labelled images."""

from __future__ import annotations

import argparse
import dataclasses
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path, PurePath

from tqdm import tqdm

from yolocl.backends.opening import float32_device
from yolocl.cli import eval_report, options
from yolocl.cli.detection import add_box_options, detect_options, thresholds
from yolocl.cli.messages import note, report_error
from yolocl.cli.results import Results
from yolocl.errors import InputError, YoloclError, YoloclWarning
from yolocl.evaluation.coco import read_coco
from yolocl.evaluation.coco_metric import require_pycocotools
from yolocl.evaluation.datasets import Sample, read_dataset
from yolocl.evaluation.measuring import Measurement, Metric, measure
from yolocl.evaluation.plot import class_curves, plot_precision_recall
from yolocl.evaluation.predictions import DARKNET_MAP, DARKNET_VALID
from yolocl.evaluation.report import report_html
from yolocl.evaluation.scores import MAX_POINTS
from yolocl.evaluation.yaml_dataset import read_yaml_dataset
from yolocl.formats.darknet.data import read_data
from yolocl.formats.model import ParsedModel, read_model
from yolocl.outputs import replacing
from yolocl.outputs.output_folder import OutputFolder
from yolocl.pipeline.detector import Detector
from yolocl.pipeline.options import DetectOptions
from yolocl.pipeline.runner import Runner
from yolocl.pipeline.sources import Source

_PLOT = Source("the plot", Path(), PurePath("precision-recall.png"))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, fraction = parser.add_argument, options.fraction
    kinds = "a .data file, a data.yaml, COCO's .json, or a list or folder of images"
    add("dataset", metavar="DATASET", type=Path, help=kinds)
    add("--iou", metavar="T", type=fraction, default=0.5, help="the overlap that a match must exceed (default: 0.5)")
    add("--points", metavar="N", type=_points, default=0, help="recall levels to average (default: 0, the whole curve)")
    thresh_help = "for the counts and the mistakes, not AP; also by class: 0.3,person=0.5 (default: 0.25)"
    add("--thresh", metavar="T", type=thresholds, default=0.25, help=thresh_help)
    add("--images", metavar="DIR", type=Path, help="the images of a COCO file (default: sought near it)")
    add("--out", metavar="DIR", type=Path, default=Path("predictions"), help="for the report (default: predictions)")
    add("--no-save", action="store_true", help="save no report and no plot")
    group = parser.add_argument_group("detection")
    nms_help = "the overlap allowed; 0 is off (default: 0.45, or 0.6 for a COCO file)"
    group.add_argument("--nms", metavar="T", type=fraction, help=nms_help)
    add_box_options(group)
    options.add_model_options(parser, automatic_batch=True)


def run(arguments: argparse.Namespace) -> int:
    job = _Job(arguments)
    files = options.locate_model(arguments)
    if files.names is None and arguments.dataset.suffix.lower() == ".data":
        files = dataclasses.replace(files, names=read_data(arguments.dataset).names)
    sources = job.read(read_model(files, arguments.size))
    arguments.batch = options.job_batch(arguments, sources)
    with ExitStack() as stack:
        with options.load_runner(files, arguments) as runner:
            detection = job.detection(runner)
            results = stack.enter_context(Results(arguments.json))
            measured = job.measure(runner, detection)
        baseline = None
        if arguments.precision != "fp32":
            in_fp32 = {"precision": "fp32", "bundle": None, "calibration": None, "backend": None}
            in_fp32["device"] = float32_device(runner.backend)
            with options.load_runner(files, argparse.Namespace(**vars(arguments) | in_fp32)) as exact:
                baseline = job.measure(exact, detection)
        _report(results, job, runner, detection, measured, baseline)
    if not arguments.no_save:
        job.save(runner, detection, measured)
    return 1 if job.failures else 0


def _report(
    results: Results,
    job: _Job,
    runner: Runner,
    detection: DetectOptions,
    measured: Measurement,
    baseline: Measurement | None,
) -> None:
    record = options.model_fields(runner) | _detection_fields(runner, detection)
    record |= eval_report.score_fields(measured, job.names, job.metric)
    images = measured.scores.images
    lines = [f"{options.describe_model(runner)}: {images} image{'s' * (images != 1)}"]
    lines += eval_report.score_lines(measured, job.names, job.metric, tiled=bool(detection.tile))
    if baseline:
        record["map_fp32"] = round(baseline.scores.map, 6)
        lines.append(eval_report.baseline_line(measured, baseline, runner.backend.precision.name))
    results.record(record)
    results.text(*lines)


class _Job:
    """A data set, and the images of it that failed."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.failures: set[str] = set()
        self.names: Sequence[str] = ()
        self.metric = Metric(arguments.iou, arguments.points, arguments.thresh)
        self._arguments, self._is_coco = arguments, arguments.dataset.suffix.lower() == ".json"
        self._samples: list[Sample] = []
        if self._is_coco and arguments.points:
            raise InputError("--points is for Darknet data sets; COCO's metric always has 101")
        if arguments.images and not self._is_coco:
            raise InputError("--images is for a COCO annotation file; a Darknet data set names its own images")

    def read(self, model: ParsedModel) -> list[Source]:
        if not model.network.heads:
            raise InputError(f"{model.files.name} has no detection head, and eval measures only detectors")
        path, out, self.names = self._arguments.dataset, self._arguments.out, model.names
        if self._is_coco:
            require_pycocotools()  # now, rather than after the run
            coco = read_coco(path, model.names, self._arguments.images)
            self._samples, self.metric = coco.samples, self.metric._replace(coco=coco)
        elif path.suffix.lower() in (".yaml", ".yml"):
            self._samples, self.names = read_yaml_dataset(path, model.names, self._fail, out)
        else:
            self._samples = read_dataset(path, len(model.names), self._fail, out)
        if not any(len(sample.truths.class_id) for sample in self._samples):
            warnings.warn(f"{path} has no labelled object, so every score is 0", YoloclWarning, stacklevel=1)
        return [sample.source for sample in self._samples]

    def detection(self, runner: Runner) -> DetectOptions:
        """As `detect` would run, but down to Darknet's lowest confidence."""
        runner.names = self.names
        darknet = DARKNET_VALID if self._is_coco else DARKNET_MAP
        nms = darknet.nms if self._arguments.nms is None else self._arguments.nms
        return dataclasses.replace(detect_options(runner, self._arguments), thresh=darknet.thresh, nms=nms)

    def measure(self, runner: Runner, detection: DetectOptions) -> Measurement:
        runner.names, title = self.names, runner.backend.precision.name
        with tqdm(self._samples, desc=title, unit="image", leave=False, disable=None) as samples:
            return measure(runner, samples, detection, self.metric, self._fail)

    def save(self, runner: Runner, detection: DetectOptions, measured: Measurement) -> None:
        folder, iou = OutputFolder(self._arguments.out, (sample.source for sample in self._samples)), self.metric.iou
        plot = plot_precision_recall(f"{runner.name} at IoU {iou:g}", class_curves(measured.scores, self.names))
        note(f"the plot is saved as {folder.save(_PLOT, plot)}")
        setting = f"{options.describe_model(runner)}; {_describe(runner, detection)}. "
        setting += eval_report.counted_at(self.metric)
        page = report_html(measured, self.names, iou, f"{runner.name} on {self._arguments.dataset}", setting)
        note(f"the report is saved as {folder.write_numbered(PurePath('report.html'), page, replacing.REPORT)}")

    def _fail(self, error: YoloclError) -> None:
        if str(error) not in self.failures:  # the run in fp32 meets the same images again
            self.failures.add(str(error))
            report_error(error)


def _detection_fields(runner: Runner, detection: DetectOptions) -> dict[str, object]:
    detector = Detector([runner], detection)
    settings = detector.settings
    fields = {name: getattr(settings, name) for name in ("nms", "nms_kind", "letterbox", "agnostic")}
    return fields | {"tile": detector.tile}


def _describe(runner: Runner, detection: DetectOptions) -> str:
    fields = _detection_fields(runner, detection) | {"classes": detection.classes}
    given = ((name.replace("_", " "), value) for name, value in fields.items() if value and value != "default")
    return ", ".join(name if value is True else f"{name} {value}" for name, value in given) or "no NMS"


def _points(text: str) -> int:
    if not text.isdecimal() or int(text) == 1 or int(text) > MAX_POINTS:
        raise argparse.ArgumentTypeError(f"must be 0, or a whole number from 2 to {MAX_POINTS}, not {text!r}")
    return int(text)
