"""Ties an image's detections to its truths, by the rules of Darknet's `detector map`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.evaluation.labels import Labels
from yolocl.evaluation.overlaps import Indices, best_overlap
from yolocl.results.detections import Detections


class Matches(NamedTuple):
    """A row for each detection."""

    correct: NDArray[np.bool_]  # the best detection of some truth
    excused: NDArray[np.bool_]  # of no truth, but of a difficult object
    truth: Indices  # the one of its class that it overlaps most
    iou: NDArray[np.float64]  # with that truth


def match(found: Detections, truths: Labels, difficult: Labels, iou_thresh: float) -> Matches:
    """Each detection wants the truth that it overlaps most. The most confident gets it; there is no second choice.

    So a detection's outcome never depends on a weaker one, and one matching serves for every threshold.
    """
    truth, iou = best_overlap(found, truths)
    claimants = np.flatnonzero(iou > iou_thresh)
    _, first = np.unique(truth[claimants], return_index=True)
    correct = np.zeros(len(found), np.bool_)
    correct[claimants[first]] = True
    excused = (iou <= iou_thresh) & (best_overlap(found, difficult).amount > iou_thresh)
    return Matches(correct, excused, truth, iou)
