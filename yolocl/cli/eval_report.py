"""What `eval` prints, and its JSON."""

from __future__ import annotations

from collections.abc import Sequence

from yolocl.cli.results import table
from yolocl.evaluation.advice import FEWEST_OBJECTS, advise
from yolocl.evaluation.f1 import F1Curve
from yolocl.evaluation.measuring import Measurement, Metric
from yolocl.evaluation.scores import Counts
from yolocl.pipeline.thresholds import DEFAULT_THRESH, ClassThresholds
from yolocl.util.numbers import rounded

_TITLES = ("class", "objects", "AP", "precision", "recall", "TP", "FP", "FN", "F1", "best F1", "at")


def score_fields(measured: Measurement, names: Sequence[str], metric: Metric) -> dict[str, object]:
    def counted(counts: Counts) -> dict[str, object]:
        ratios = {"precision": rounded(counts.precision, 6), "recall": rounded(counts.recall, 6)}
        return ratios | {"tp": counts.tp, "fp": counts.fp, "fn": counts.fn}

    def f1(counts: Counts, curve: F1Curve) -> dict[str, object]:
        return {"f1": rounded(counts.f1, 6), "best_thresh": curve.best_thresh, "best_f1": rounded(curve.best_f1, 6)}

    scores = measured.scores
    classes = [
        {"class_id": class_id, "name": name, "ap": rounded(one.ap, 6), **counted(one.counts), "thresh": one.thresh}
        | f1(one.counts, one.f1)
        for class_id, (name, one) in enumerate(zip(names, scores.classes, strict=True))
    ]
    thresh = metric.thresh.others if isinstance(metric.thresh, ClassThresholds) else metric.thresh
    record: dict[str, object] = {"images": scores.images, "iou": metric.iou, "thresh": thresh}
    record |= {"map": rounded(scores.map, 6), "map_labelled": rounded(scores.map_labelled, 6)}
    record |= {**f1(scores.counts, scores.f1), "total": counted(scores.counts), "classes": classes}
    if measured.coco:
        record["coco"] = {key: value and rounded(value, 6) for key, value in measured.coco.items()}
    return record


def score_lines(measured: Measurement, names: Sequence[str], metric: Metric, *, tiled: bool) -> list[str]:
    def row(name: str, ap: float, counts: Counts, f1: F1Curve) -> tuple[object, ...]:
        ratios = f"{ap:.2%}", f"{counts.precision:.1%}", f"{counts.recall:.1%}"
        best = (f"{f1.best_f1:.1%}", f1.best_thresh) if f1.best_f1 else ("-", "-")
        return name, counts.truths, *ratios, counts.tp, counts.fp, counts.fn, f"{counts.f1:.1%}", *best

    scores = measured.scores
    named = zip(names, scores.classes, strict=True)
    rows = [row(name, one.ap, one.counts, one.f1) for name, one in named if one.counts.truths or one.counts.fp]
    rows.append(row("all", scores.map_labelled, scores.counts, scores.f1))
    lines = [*table(_TITLES, rows, "<" + ">" * 9 + "<", indent="  "), counted_at(metric)]
    if advice := advise(scores, names):
        lines.append(f"The best F1 with one threshold is {scores.f1.best_f1:.1%}, at --thresh {advice.overall}")
        if advice.by_class:
            lines.append(f"For each class with {FEWEST_OBJECTS} objects or more its own: --thresh {advice.by_class}")
    if tiled:
        lines.append(
            f"Tiles are merged as at {DEFAULT_THRESH}. At other thresholds, detect's counts may differ a little."
        )
    if measured.coco:
        figures = ["-" if value is None else f"{value:.1%}" for value in measured.coco.values()]
        lines += table(list(measured.coco), [figures], ">" * len(figures), indent="  ")
    return [*lines, f"mAP@{'0.50:0.95' if measured.coco else f'{metric.iou:.2f}'} is {_means(measured)}"]


def counted_at(metric: Metric) -> str:
    return f"Precision, recall and the counts are at IoU {metric.iou:g} and confidence {metric.thresh}."


def baseline_line(measured: Measurement, in_fp32: Measurement, precision: str) -> str:
    change = 100 * (measured.scores.map_labelled - in_fp32.scores.map_labelled)
    return f"In fp32 it is {_means(in_fp32)}: {precision} changes it by {change:+.2f} points"


def _means(measured: Measurement) -> str:
    scores, labelled = measured.scores, len(measured.scores.labelled)
    if measured.coco or labelled in (0, len(scores.classes)):
        return f"{scores.map:.2%}"
    return (
        f"{scores.map_labelled:.2%} over the {labelled} with objects, "
        f"and {scores.map:.2%} over all {len(scores.classes)} classes, as in Darknet"
    )
