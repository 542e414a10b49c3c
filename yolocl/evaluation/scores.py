"""Average precision, and the counts at one confidence, as Darknet's `detector map` defines them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.errors import InputError
from yolocl.evaluation.datasets import Sample
from yolocl.evaluation.f1 import F1Curve, f1_curve
from yolocl.evaluation.matching import Matches, match
from yolocl.results.detections import Detections

MAX_POINTS = 100_001

Prediction = tuple[Sample, Detections]

_ROW = np.dtype([("class_id", np.int32), ("confidence", np.float32), ("correct", np.bool_), ("excused", np.bool_)])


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
    thresh: float  # of `counts`
    counts: Counts
    curve: Curve
    f1: F1Curve


@dataclass(frozen=True)
class Scores:
    map: float  # over all classes, even those without truths
    classes: list[ClassScore]  # by class id
    counts: Counts  # of all classes together
    f1: F1Curve  # likewise, with one threshold for all
    images: int
    detections: int  # at any confidence, less those of difficult objects

    @property
    def labelled(self) -> list[int]:
        return [class_id for class_id, one in enumerate(self.classes) if one.counts.truths]

    @property
    def map_labelled(self) -> float:
        aps = [self.classes[class_id].ap for class_id in self.labelled]
        return sum(aps) / max(len(aps), 1)


class Scorer:
    """Keeps ten bytes of each detection. `thresh`, for all classes or for each, affects only the counts.

    `floor` is the threshold at which the detections were taken.
    """

    def __init__(self, classes: int, iou_thresh: float, thresh: float | Sequence[float], floor: float = 0.0) -> None:
        self._given = np.broadcast_to(np.array(thresh, np.float64), classes)
        self.thresholds = self._given.astype(np.float32)
        self._iou_thresh, self._floor = iou_thresh, floor
        self._rows, self._images = bytearray(), 0
        self._truths, self._iou_sums = np.zeros(classes, np.int64), np.zeros(classes)

    def add(self, sample: Sample, found: Detections) -> Matches:
        matches = match(found, sample.truths, sample.difficult, self._iou_thresh)
        rows = np.empty(len(found), _ROW)
        rows["class_id"], rows["confidence"] = found.class_id, found.confidence
        rows["correct"], rows["excused"] = matches.correct, matches.excused
        self._rows += rows.tobytes()
        self._images += 1
        hits = matches.correct & (found.confidence > self.thresholds[found.class_id])
        np.add.at(self._truths, sample.truths.class_id, 1)
        np.add.at(self._iou_sums, found.class_id[hits], matches.iou[hits])
        return matches

    def scores(self, points: int = 0) -> Scores:
        """`points` recall levels are averaged, or with 0 the whole curve."""
        if points == 1 or not 0 <= points <= MAX_POINTS:
            raise InputError(f"points must be 0, for the area under the curve, or from 2 to {MAX_POINTS}, not {points}")
        if not self._images:
            raise InputError("no image of the data set could be used")
        rows = np.frombuffer(self._rows, _ROW)
        ends = np.bincount(rows["class_id"], minlength=len(self._truths)).cumsum()
        runs = np.split(np.argsort(rows["class_id"], kind="stable"), ends[:-1])
        classes = [self._class_score(class_id, rows[run], points) for class_id, run in enumerate(runs)]
        total = Counts._make(map(sum, zip(*(one.counts for one in classes), strict=True)))
        mean, detections = sum(one.ap for one in classes) / len(classes), int((~rows["excused"]).sum())
        return Scores(mean, classes, total, self._f1(rows, total.truths), self._images, detections)

    def _class_score(self, class_id: int, rows: NDArray[np.void], points: int) -> ClassScore:
        """As in Darknet, the detection of a difficult object is excused from the AP but not from the counts."""
        rows, truths = rows[np.argsort(-rows["confidence"], kind="stable")], int(self._truths[class_id])
        curve = _curve(rows["correct"][~rows["excused"]], truths)
        counted = rows["correct"][rows["confidence"] > self.thresholds[class_id]]
        tp = int(counted.sum())
        counts = Counts(tp, len(counted) - tp, truths - tp, float(self._iou_sums[class_id]))
        ap = _average_precision(curve, points)
        return ClassScore(ap, float(self._given[class_id]), counts, curve, self._f1(rows, truths))

    def _f1(self, rows: NDArray[np.void], truths: int) -> F1Curve:
        confidence = rows["confidence"]
        return f1_curve(np.sort(confidence), np.sort(confidence[rows["correct"]]), truths, self._floor)


def score(
    predictions: Iterable[Prediction], classes: int, iou_thresh: float = 0.5, points: int = 0, thresh: float = 0.25
) -> Scores:
    scorer = Scorer(classes, iou_thresh, thresh)
    for sample, found in predictions:
        scorer.add(sample, found)
    return scorer.scores(points)


def _curve(correct: NDArray[np.bool_], truths: int) -> Curve:
    ranks = np.flatnonzero(correct) + 1
    found = np.arange(1, len(ranks) + 1, dtype=np.float64)
    return Curve(found / max(truths, 1), np.maximum.accumulate((found / ranks)[::-1])[::-1])


def _average_precision(curve: Curve, points: int) -> float:
    if points == 0:
        return float(np.diff(curve.recall, prepend=0) @ curve.precision)
    levels = np.arange(points) / (points - 1)
    return float(np.append(curve.precision, 0)[np.searchsorted(curve.recall, levels)].mean())
