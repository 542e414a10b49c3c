"""For each detection, the label that it overlaps most. Time and memory follow the boxes that lie near one another."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.evaluation.labels import Labels
from yolocl.results.detections import Detections

Boxes = NDArray[np.float64]
Indices = NDArray[np.intp]

_MOST_PAIRS = 1 << 15  # compared at once


class Overlap(NamedTuple):
    """A row for each detection. Of labels that tie, the first counts."""

    label: Indices
    amount: NDArray[np.float64]  # 0 if it touches none, and then `label` means nothing


def best_overlap(found: Detections, labels: Labels, *, same_class: bool = True, inside: bool = False) -> Overlap:
    """By IoU, or with `inside` by the share of the detection's own area. Labels are of its class, or of the others."""
    best = Overlap(np.zeros(len(found), np.intp), np.zeros(len(found)))
    boxes = as_fractions(found)
    with np.errstate(all="ignore"):  # a box may be empty or infinite
        for rows, near in _blocks(boxes, labels.xyxy):
            ours, theirs = boxes[rows, np.newaxis], labels.xyxy[near]
            across = np.minimum(ours[..., 2], theirs[:, 2]) - np.maximum(ours[..., 0], theirs[:, 0])
            down = np.minimum(ours[..., 3], theirs[:, 3]) - np.maximum(ours[..., 1], theirs[:, 1])
            shared = across.clip(min=0) * down.clip(min=0)
            amount = shared / (area(ours) if inside else area(ours) + area(theirs) - shared)
            eligible = (found.class_id[rows, np.newaxis] == labels.class_id[near]) == same_class
            amount = np.where(eligible & (amount > 0), amount, 0)
            best.label[rows], best.amount[rows] = near[amount.argmax(axis=1)], amount.max(axis=1)
    return best


def as_fractions(found: Detections) -> Boxes:
    boxes: Boxes = found.xyxy / np.array(2 * found.image_size, np.float64)
    return boxes


def area(xyxy: Boxes) -> NDArray[np.float64]:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def _blocks(boxes: Boxes, labels: Boxes) -> Iterator[tuple[Indices, Indices]]:
    """Groups of boxes, each with the labels that its hull touches. They are halved as in a k-d tree."""
    stack = [(np.flatnonzero(np.isfinite(boxes).all(axis=1)), np.arange(len(labels)))]
    while stack:
        rows, near = stack.pop()
        if len(rows) == 1 or len(rows) * len(near) <= _MOST_PAIRS:
            if len(rows) and len(near):
                yield rows, near
            continue
        edges = boxes[rows]
        for half in np.array_split(rows[edges[:, np.ptp(edges, axis=0).argmax()].argsort()], 2):
            low, high = boxes[half, :2].min(axis=0), boxes[half, 2:].max(axis=0)
            stack.append((half, near[((labels[near, :2] < high) & (labels[near, 2:] > low)).all(axis=1)]))
