"""What went wrong at the chosen thresholds: a confusion matrix, recall by size, and the worst mistakes of each kind."""

from __future__ import annotations

import bisect
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.evaluation.datasets import Sample
from yolocl.evaluation.matching import Matches
from yolocl.evaluation.overlaps import Boxes, Indices, area, as_fractions, best_overlap
from yolocl.pipeline.sources import Source
from yolocl.results.detections import Detections

BACKGROUND = -1
SIZE_LIMITS = (16, 32, 96, 256)  # the side of a square of the object's area, in pixels; 32 and 96 are COCO's
KEPT = {"false": 24, "missed": 12, "confused": 12, "badly placed": 12}

_MOST_OF_AN_IMAGE = 4  # for each kind, so that one crowd does not fill the gallery
_NONE = -1  # in place of a row
_NEAR_IOU = 0.1  # a box with less is about something else


class ShownBox(NamedTuple):
    class_id: int
    xyxy: tuple[float, ...]  # as fractions of the image


class Mistake(NamedTuple):
    severity: float  # the confidence; or for a missed object, its share of the image
    source: Source
    found: ShownBox | None  # for a missed object, its detection below the threshold
    truth: ShownBox | None  # for a false box, an object near it that another box has found
    confidence: float
    iou: float


class Mistakes:
    """It holds counts and a few dozen boxes, however many images are added."""

    def __init__(self, iou_thresh: float, thresholds: NDArray[np.float32]) -> None:
        self._iou_thresh, self._thresholds = iou_thresh, thresholds
        self.confusion: Counter[tuple[int, int]] = Counter()  # by the label's class and the detection's
        self.objects_by_size, self.found_by_size = np.zeros((2, len(SIZE_LIMITS) + 1), np.int64)
        self.counts: Counter[str] = Counter()
        self.worst: dict[str, list[Mistake]] = {kind: [] for kind in KEPT}

    def add(self, sample: Sample, found: Detections, matches: Matches) -> None:
        truths, shares = sample.truths, area(sample.truths.xyxy)
        confident = found.confidence > self._thresholds[found.class_id]
        hits, rows = matches.truth[confident & matches.correct], np.flatnonzero(confident & ~matches.correct)
        sides = np.sqrt(shares * found.image_size[0] * found.image_size[1])
        sizes = np.searchsorted(SIZE_LIMITS, sides.round(1), "right")
        np.add.at(self.objects_by_size, sizes, 1)
        np.add.at(self.found_by_size, sizes[hits], 1)

        # The last entry stands for no truth, and is never free.
        free = np.append(np.ones(len(shares), np.bool_), False)
        free[hits] = False
        wrong, iou = found[rows], matches.iou[rows]
        own = np.where(iou > _NEAR_IOU, matches.truth[rows], _NONE)
        other, other_iou = best_overlap(wrong, truths, same_class=False)
        other = np.where(other_iou > self._iou_thresh, other, _NONE)
        confused = free[other] | ((other != _NONE) & (other_iou > iou))
        claimants = np.flatnonzero(free[other])
        taken, first = np.unique(other[claimants], return_index=True)
        seen_as = np.full(len(rows), BACKGROUND)
        seen_as[claimants[first]], free[taken] = truths.class_id[taken], False
        misplaced = ~confused & free[own]
        in_crowd = best_overlap(wrong, sample.difficult, inside=True).amount > self._iou_thresh

        self.confusion.update((class_id, class_id) for class_id in truths.class_id[hits].tolist())
        self.confusion.update(zip(seen_as.tolist(), wrong.class_id.tolist(), strict=True))
        self.confusion.update((class_id, BACKGROUND) for class_id in truths.class_id[free[:-1]].tolist())

        for kind, chosen, truth, overlap in (
            ("false", ~(confused | misplaced | in_crowd), own, iou),
            ("confused", confused, other, other_iou),
            ("badly placed", misplaced, own, iou),
        ):
            self._note(kind, sample, found, wrong.confidence[chosen], rows[chosen], truth[chosen], overlap[chosen])
        free[own[misplaced]] = False
        missed, weak_rows = np.flatnonzero(free), np.flatnonzero(matches.correct & ~confident)
        weak = np.full(len(shares), _NONE)
        weak[matches.truth[weak_rows]] = weak_rows
        self._note("missed", sample, found, shares[missed], weak[missed], missed, np.zeros(len(missed)))

    def _note(
        self,
        kind: str,
        sample: Sample,
        found: Detections,
        severity: NDArray[np.floating],
        rows: Indices,
        truths: Indices,
        iou: NDArray[np.float64],
    ) -> None:
        self.counts[kind] += len(severity)
        worst = self.worst[kind]
        for i in np.argsort(-severity, kind="stable")[:_MOST_OF_AN_IMAGE].tolist():
            if len(worst) == KEPT[kind] and severity[i] <= worst[-1].severity:
                return
            detection = _box(found.class_id, as_fractions(found), rows[i])
            confidence = float(found.confidence[rows[i]]) if detection else 0.0
            label = _box(sample.truths.class_id, sample.truths.xyxy, truths[i])
            mistake = Mistake(float(severity[i]), sample.source, detection, label, confidence, float(iou[i]))
            bisect.insort(worst, mistake, key=lambda one: -one.severity)
            del worst[KEPT[kind] :]


def _box(class_ids: NDArray[np.integer], xyxy: Boxes, row: int) -> ShownBox | None:
    if row == _NONE:
        return None
    return ShownBox(int(class_ids[row]), tuple(np.nan_to_num(xyxy[row]).clip(0, 1).tolist()))
