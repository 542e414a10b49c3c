"""Ties an image's detections to its truths, by the rules of Darknet's `detector map`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.evaluation.labels import Labels
from yolocl.results.detections import Detections


class Matches(NamedTuple):
    """A row for each detection."""

    class_id: NDArray[np.int32]
    confidence: NDArray[np.float32]
    correct: NDArray[np.bool_]  # the best detection of some truth
    excused: NDArray[np.bool_]  # of no truth, but of a difficult object
    iou: NDArray[np.float64]  # with its truth


def match(found: Detections, truths: Labels, difficult: Labels, iou_thresh: float) -> Matches:
    """Each detection wants the truth that it overlaps most. The most confident gets it; there is no second choice."""
    truth, iou = _best_overlap(found, truths)
    claimants = np.flatnonzero(iou > iou_thresh)
    _, first = np.unique(truth[claimants], return_index=True)
    correct = np.zeros(len(found), np.bool_)
    correct[claimants[first]] = True
    excused = (iou <= iou_thresh) & (_best_overlap(found, difficult)[1] > iou_thresh)
    return Matches(found.class_id, found.confidence, correct, excused, iou)


def _best_overlap(found: Detections, labels: Labels) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """For each detection, the label of its class with the highest IoU, and that IoU."""
    if not len(labels.class_id):
        return np.zeros(len(found), np.intp), np.zeros(len(found))
    ours, theirs = (found.xyxy / np.array(2 * found.image_size))[:, np.newaxis], labels.xyxy[np.newaxis]
    with np.errstate(all="ignore"):  # a box may be empty or infinite
        sides = np.minimum(ours[..., 2:], theirs[..., 2:]) - np.maximum(ours[..., :2], theirs[..., :2])
        shared = sides.clip(min=0).prod(axis=2)
        iou = np.nan_to_num(shared / (_area(ours) + _area(theirs) - shared))
    iou[found.class_id[:, np.newaxis] != labels.class_id] = 0
    return iou.argmax(axis=1), iou.max(axis=1)


def _area(xyxy: NDArray[np.float64]) -> NDArray[np.float64]:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])
