"""`yolocl eval`: a detector's mAP, precision and recall on labelled images."""

from __future__ import annotations

import argparse
import dataclasses
from pathlib import Path, PurePath
from typing import NamedTuple

from tqdm import tqdm

from yolocl.backends.opening import float32_device
from yolocl.cli import options
from yolocl.cli.messages import note, report_error
from yolocl.cli.results import Results, table
from yolocl.errors import InputError, YoloclError
from yolocl.evaluation.coco import CocoDataset
from yolocl.evaluation.datasets import Sample, read_dataset
from yolocl.evaluation.plot import Line, plot_precision_recall
from yolocl.evaluation.predictions import DARKNET_MAP, DARKNET_VALID, predict
from yolocl.evaluation.scores import MAX_POINTS, Counts, Scores, score
from yolocl.formats.darknet.data import read_data
from yolocl.formats.model import ParsedModel, read_model
from yolocl.outputs.output_folder import OutputFolder
from yolocl.pipeline.runner import Runner
from yolocl.pipeline.sources import Source
from yolocl.util.numbers import rounded

_PLOT = Source("the plot", Path(), PurePath("precision-recall.png"))
_TITLES = ("class", "objects", "AP", "precision", "recall", "TP", "FP", "FN")


class _Outcome(NamedTuple):
    scores: Scores
    coco: dict[str, float | None] | None = None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, fraction = parser.add_argument, options.fraction
    add("dataset", metavar="DATASET", type=Path, help="a .data file, a list or folder of images, or COCO's .json")
    add("--iou", metavar="T", type=fraction, default=0.5, help="the overlap that a match must exceed (default: 0.5)")
    add("--points", metavar="N", type=_points, default=0, help="recall levels to average (default: 0, the whole curve)")
    add("--thresh", metavar="T", type=fraction, default=0.25, help="for precision and recall, not AP (default: 0.25)")
    add("--images", metavar="DIR", type=Path, help="the images of a COCO file (default: sought near it)")
    add("--out", metavar="DIR", type=Path, default=Path("predictions"), help="for the plot (default: predictions)")
    add("--no-save", action="store_true", help="save no plot")
    options.add_model_options(parser, automatic_batch=True)


def run(arguments: argparse.Namespace) -> int:
    job = _Job(arguments)
    files = options.locate_model(arguments)
    if files.names is None and arguments.dataset.suffix.lower() == ".data":
        files = dataclasses.replace(files, names=read_data(arguments.dataset).names)
    sources = job.read(read_model(files, arguments.size))
    arguments.batch = options.job_batch(arguments, sources)
    with options.load_runner(files, arguments) as runner:
        results, outcome = Results(arguments.json), job.measure(runner)
        record, lines = _record(runner, outcome, arguments), _lines(runner, outcome, arguments)
    with results:
        if arguments.precision != "fp32":
            in_fp32 = {"precision": "fp32", "bundle": None, "calibration": None, "backend": None}
            in_fp32["device"] = float32_device(runner.backend)
            with options.load_runner(files, argparse.Namespace(**vars(arguments) | in_fp32)) as exact:
                baseline = job.measure(exact).scores.map
            record["map_fp32"] = rounded(baseline, 6)
            change = 100 * (outcome.scores.map - baseline)
            lines.append(f"In fp32 it is {baseline:.2%}: {arguments.precision} changes it by {change:+.2f} points")
        results.record(record)
        results.text(*lines)
    if not arguments.no_save:
        note(f"the plot is saved as {job.save_plot(runner, outcome.scores)}")
    return 1 if job.failures else 0


class _Job:
    """A data set, and the images of it that failed."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.failures: set[str] = set()
        self._arguments, self._is_coco = arguments, arguments.dataset.suffix.lower() == ".json"
        self._coco: CocoDataset | None = None
        self._samples: list[Sample] = []
        if self._is_coco and arguments.points:
            raise InputError("--points is for Darknet data sets; COCO's metric always has 101")
        if arguments.images and not self._is_coco:
            raise InputError("--images is for a COCO annotation file; a Darknet data set names its own images")

    def read(self, model: ParsedModel) -> list[Source]:
        if not model.network.heads:
            raise InputError(f"{model.files.name} has no detection head, and eval measures only detectors")
        if self._is_coco:
            self._coco = CocoDataset(self._arguments.dataset, model.names, self._arguments.images)
            self._samples = self._coco.samples
        else:
            self._samples = read_dataset(self._arguments.dataset, len(model.names), self._fail, self._arguments.out)
        return [sample.source for sample in self._samples]

    def measure(self, runner: Runner) -> _Outcome:
        iou, thresh = self._arguments.iou, self._arguments.thresh
        with tqdm(
            self._samples, desc=runner.backend.precision.name, unit="image", leave=False, disable=None
        ) as samples:
            if self._coco:
                return _Outcome(*self._coco.score(predict(runner, samples, self._fail, DARKNET_VALID), iou, thresh))
            predictions = predict(runner, samples, self._fail, DARKNET_MAP)
            return _Outcome(score(predictions, len(runner.names), iou, self._arguments.points, thresh))

    def save_plot(self, runner: Runner, scores: Scores) -> Path:
        names = runner.names
        lines = [Line(i, names[i], one.ap, *one.curve) for i, one in enumerate(scores.classes) if one.counts.truths]
        picture = plot_precision_recall(f"{runner.name} at IoU {self._arguments.iou:g}", lines)
        return OutputFolder(self._arguments.out, (sample.source for sample in self._samples)).save(_PLOT, picture)

    def _fail(self, error: YoloclError) -> None:
        if str(error) not in self.failures:  # the run in fp32 meets the same images again
            self.failures.add(str(error))
            report_error(error)


def _points(text: str) -> int:
    if not text.isdecimal() or int(text) == 1 or int(text) > MAX_POINTS:
        raise argparse.ArgumentTypeError(f"must be 0, or a whole number from 2 to {MAX_POINTS}, not {text!r}")
    return int(text)


def _record(runner: Runner, outcome: _Outcome, arguments: argparse.Namespace) -> dict[str, object]:
    def counted(counts: Counts) -> dict[str, object]:
        ratios = {"precision": rounded(counts.precision, 6), "recall": rounded(counts.recall, 6)}
        return ratios | {"tp": counts.tp, "fp": counts.fp, "fn": counts.fn}

    scores = outcome.scores
    classes = [
        {"class_id": class_id, "name": name, "ap": rounded(one.ap, 6), **counted(one.counts)}
        for class_id, (name, one) in enumerate(zip(runner.names, scores.classes, strict=True))
    ]
    record = options.model_fields(runner) | {"images": scores.images, "iou": arguments.iou, "thresh": arguments.thresh}
    record |= {"map": rounded(scores.map, 6), "total": counted(scores.counts), "classes": classes}
    if outcome.coco:
        record["coco"] = {key: value and rounded(value, 6) for key, value in outcome.coco.items()}
    return record


def _lines(runner: Runner, outcome: _Outcome, arguments: argparse.Namespace) -> list[str]:
    def row(name: str, ap: float, counts: Counts) -> tuple[object, ...]:
        ratios = f"{counts.precision:.1%}", f"{counts.recall:.1%}"
        return name, counts.truths, f"{ap:.2%}", *ratios, counts.tp, counts.fp, counts.fn

    scores = outcome.scores
    named = zip(runner.names, scores.classes, strict=True)
    rows = [row(name, one.ap, one.counts) for name, one in named if one.counts.truths or one.counts.fp]
    lines = [
        f"{options.describe_model(runner)}: {scores.images} image{'s' * (scores.images != 1)}",
        *table(_TITLES, [*rows, row("all", scores.map, scores.counts)], "<" + ">" * 7, indent="  "),
        f"Precision, recall and the counts are at IoU {arguments.iou:g} and confidence {arguments.thresh:g}.",
    ]
    if outcome.coco:
        figures = ["-" if value is None else f"{value:.1%}" for value in outcome.coco.values()]
        lines += table(list(outcome.coco), [figures], ">" * len(figures), indent="  ")
        return [*lines, f"mAP@0.50:0.95 is {scores.map:.2%}"]
    present = [one.ap for one in scores.classes if one.counts.truths]
    summary = f"mAP@{arguments.iou:.2f} is {scores.map:.2%}"
    if 0 < len(present) < len(scores.classes):
        summary += f" over all {len(scores.classes)} classes, as in Darknet"
        summary += f", and {sum(present) / len(present):.2%} over the {len(present)} with objects"
    return [*lines, summary]
