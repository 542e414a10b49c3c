"""Average precision, and the counts at one confidence, as Darknet's `detector map` defines them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.errors import InputError
from yolocl.evaluation.datasets import Sample
from yolocl.evaluation.matching import Matches, match
from yolocl.results.detections import Detections

MAX_POINTS = 100_001

Prediction = tuple[Sample, Detections]


class Counts(NamedTuple):
    """Of the detections above one confidence. A ratio of nothing is 0."""

    tp: int
    fp: int
    fn: int
    iou_sum: float  # of the true positives

    @property
    def truths(self) -> int:
        return self.tp + self.fn

    @property
    def precision(self) -> float:
        return self.tp / max(self.tp + self.fp, 1)

    @property
    def recall(self) -> float:
        return self.tp / max(self.truths, 1)

    @property
    def f1(self) -> float:
        return 2 * self.tp / max(2 * self.tp + self.fp + self.fn, 1)

    @property
    def average_iou(self) -> float:
        """A false positive counts as 0."""
        return self.iou_sum / max(self.tp + self.fp, 1)


class Curve(NamedTuple):
    """A point for each true positive, by falling confidence, with the best precision at that recall or beyond."""

    recall: NDArray[np.float64]
    precision: NDArray[np.float64]


@dataclass(frozen=True)
class ClassScore:
    ap: float
    counts: Counts
    curve: Curve


@dataclass(frozen=True)
class Scores:
    map: float  # over all classes, even those without truths
    classes: list[ClassScore]  # by class id
    counts: Counts  # of all classes together
    images: int
    detections: int  # at any confidence, less those of difficult objects


def score(
    predictions: Iterable[Prediction], classes: int, iou_thresh: float = 0.5, points: int = 0, thresh: float = 0.25
) -> Scores:
    """`points` recall levels are averaged, or with 0 the whole curve. `thresh` affects only the counts."""
    if points == 1 or not 0 <= points <= MAX_POINTS:
        raise InputError(f"points must be 0, for the area under the curve, or from 2 to {MAX_POINTS}, not {points}")
    images: list[Matches] = []
    truths = np.zeros(classes, np.int64)
    for sample, found in predictions:
        images.append(match(found, sample.truths, sample.difficult, iou_thresh))
        truths += np.bincount(sample.truths.class_id, minlength=classes)
    if not images:
        raise InputError("no image of the data set could be used")
    rows = Matches(*map(np.concatenate, zip(*images, strict=True)))
    order = np.lexsort((-rows.confidence, rows.class_id))
    runs = np.split(order, np.searchsorted(rows.class_id[order], np.arange(1, classes)))
    scores = []
    for run, count in zip(runs, truths.tolist(), strict=True):
        own = Matches._make(column[run] for column in rows)
        curve = _curve(own.correct[~own.excused], count)
        scores.append(ClassScore(_average_precision(curve, points), _count(own, count, thresh), curve))
    mean = sum(one.ap for one in scores) / classes
    return Scores(mean, scores, _count(rows, int(truths.sum()), thresh), len(images), int((~rows.excused).sum()))


def _count(rows: Matches, truths: int, thresh: float) -> Counts:
    """As in Darknet, the detection of a difficult object is excused from the AP but not from this."""
    confident = rows.confidence > thresh
    hits = confident & rows.correct
    tp = int(hits.sum())
    return Counts(tp, int(confident.sum()) - tp, truths - tp, float(rows.iou[hits].sum()))


def _curve(correct: NDArray[np.bool_], truths: int) -> Curve:
    ranks = np.flatnonzero(correct) + 1
    found = np.arange(1, len(ranks) + 1, dtype=np.float64)
    return Curve(found / max(truths, 1), np.maximum.accumulate((found / ranks)[::-1])[::-1])


def _average_precision(curve: Curve, points: int) -> float:
    if points == 0:
        return float(np.diff(curve.recall, prepend=0) @ curve.precision)
    levels = np.arange(points) / (points - 1)
    return float(np.append(curve.precision, 0)[np.searchsorted(curve.recall, levels)].mean())
