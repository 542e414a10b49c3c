"""Detections as scripts see them, (name, confidence, box), and ways to show them."""

from __future__ import annotations

import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from yolocl.util.opencv import opencv

_Confidence = TypeVar("_Confidence")
NamedBox = tuple[str, _Confidence, tuple[float, ...]]  # the box is centre x, centre y, width and height
Colours = dict[str, tuple[int, int, int]]

_FAR = 1 << 20  # pixels; OpenCV draws only at whole numbers of 32 bits
_BOX_TEXT = "    (left_x: {:.0f}   top_y:  {:.0f}   width:   {:.0f}   height:  {:.0f})"


def decode_detection(detections: Iterable[NamedBox[float]]) -> list[NamedBox[str]]:
    """Turns each confidence into a percentage, as text."""
    return [(str(name), str(round(100 * score, 2)), box) for name, score, box in detections]


def print_detections(detections: Iterable[NamedBox[Any]], coordinates: bool = False) -> None:
    """`left_x` and `top_y` are really the centre. Scripts that read these lines rely on that."""
    lines = [f"{name}: {score}%{_BOX_TEXT.format(*box) if coordinates else ''}" for name, score, box in detections]
    print("\n".join(["", "Objects:", *lines]))


def bbox2points(bbox: Sequence[float]) -> tuple[int, int, int, int]:
    """Left, top, right and bottom, rounded."""
    centre_x, centre_y, across, down = bbox[0], bbox[1], bbox[2] / 2, bbox[3] / 2
    return round(centre_x - across), round(centre_y - down), round(centre_x + across), round(centre_y + down)


def class_colors(names: Iterable[str]) -> Colours:
    """Random, and so repeatable after `random.seed`."""
    level = random.randrange
    return {name: (level(256), level(256), level(256)) for name in names}


def draw_boxes(
    detections: Iterable[NamedBox[Any]], image: NDArray[Any], colors: Mapping[str, Sequence[int]]
) -> NDArray[Any]:
    """Draws on `image` itself, and returns it."""
    cv2 = opencv()
    for name, score, box in detections:
        corners, colour = bbox2points(np.nan_to_num(box).clip(-_FAR, _FAR).tolist()), colors[name]
        above = corners[0], corners[1] - 5
        cv2.rectangle(image, corners[:2], corners[2:], colour)
        cv2.putText(image, f"{name} [{float(score):.2f}]", above, cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, thickness=2)
    return image
