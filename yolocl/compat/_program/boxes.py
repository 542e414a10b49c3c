"""Darknet lists boxes, each with all its classes, in an order that depends on scores that NMS later removes.

So the commands ask the model for detections without NMS, and apply it here.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.graph.layers import Head
from yolocl.results.detections import Detections
from yolocl.results.nms import suppress

_HIDDEN = "dont_show"  # the start of the name of a class that is not reported


class Score(NamedTuple):
    class_id: int
    name: str
    confidence: float


class Box(NamedTuple):
    x: float  # the centre and the size, as fractions of the image
    y: float
    width: float
    height: float
    scores: list[Score]  # by class id

    @property
    def best(self) -> Score:
        return max(self.scores, key=lambda score: score.confidence)

    @property
    def left(self) -> float:
        return self.x - self.width / 2

    @property
    def top(self) -> float:
        return self.y - self.height / 2


def survivors(found: Detections, head: Head, overlap: float, *, in_pixels: bool = False) -> NDArray[np.intp]:
    boxes = _centres_and_sizes(found, (1, 1) if in_pixels else found.image_size)
    return suppress(boxes, found.confidence, found.class_id, overlap, head.nms_kind, head.nms_beta)


def without_classes(found: Detections, skipped: Sequence[range]) -> Detections:
    if not skipped:
        return found
    return found[np.array([not any(index in each for each in skipped) for index in found.class_id.tolist()], bool)]


def group(found: Detections, kept: NDArray[np.intp]) -> list[Box]:
    """The boxes of the `kept` rows. Darknet sorts by each class in turn, so the last class decides first."""
    ranks: dict[bytes, list[tuple[int, float]]] = defaultdict(list)
    for corners, class_id, confidence in zip(
        found.xyxy, found.class_id.tolist(), found.confidence.tolist(), strict=True
    ):
        ranks[corners.tobytes()].append((class_id, confidence))
    boxes: dict[bytes, Box] = {}
    numbers = _centres_and_sizes(found, found.image_size)
    for row in sorted(kept.tolist(), key=found.class_id.__getitem__):
        x, y, width, height = numbers[row].tolist()
        box = boxes.setdefault(found.xyxy[row].tobytes(), Box(x, y, width, height, []))
        box.scores.append(Score(int(found.class_id[row]), found.names[row], float(found.confidence[row])))
    return [boxes[key] for key in sorted(boxes, key=lambda key: sorted(ranks[key], reverse=True), reverse=True)]


def visible(found: Detections, kept: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.array([row for row in kept.tolist() if not found.names[row].startswith(_HIDDEN)], np.intp)


def extent(pixels: Sequence[float]) -> str:
    """What `-ext_output` adds to a line."""
    return "\t(left_x: {:4.0f}   top_y: {:4.0f}   width: {:4.0f}   height: {:4.0f})".format(*pixels)


def _centres_and_sizes(found: Detections, unit: tuple[int, int]) -> NDArray[np.float64]:
    corners = found.xyxy / np.array(2 * unit, np.float64)
    with np.errstate(invalid="ignore"):  # an infinite box has no centre
        return np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])
