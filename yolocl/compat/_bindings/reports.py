"""Detections as scripts see them, (name, confidence, box), and ways to show them."""

from __future__ import annotations

import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from yolocl.compat._screen import has_screen, show_until_key
from yolocl.media.images import as_frame
from yolocl.util.opencv import opencv

_Confidence = TypeVar("_Confidence")
NamedBox = tuple[Any, _Confidence, tuple[float, ...]]  # the box is centre x, centre y, width and height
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


def sample(probs: Sequence[float]) -> int:
    """A random index, with these weights."""
    return random.choices(range(len(probs)), probs)[0]


def illustrate(detections: list[NamedBox[float]], image_path: str, *, show: bool) -> dict[str, Any]:
    """What `performDetect` prints, shows and gives. A box is the greener the higher its score, and otherwise red."""
    cv2, picture = opencv(), as_frame(image_path, 3).copy()
    captions = [f"{name}: {100 * score:.0f}.0%" for name, score, _ in detections]
    print("\n".join([f"*** {len(detections)} Results, color coded by confidence ***", *captions]))
    for _, score, box in detections:
        corners, green = _drawable(box), round(255 * score**2)
        cv2.rectangle(picture, corners[:2], corners[2:], (0, green, 255 - green), thickness=3)
    if show and has_screen("makeImageOnly=True"):
        show_until_key("performDetect", picture)
    return {"detections": detections, "image": picture[..., ::-1].copy(), "caption": "\n<br/>".join(captions)}


def draw_boxes(
    detections: Iterable[NamedBox[Any]], image: NDArray[Any], colors: Mapping[str, Sequence[int]]
) -> NDArray[Any]:
    """Draws on `image` itself, and returns it."""
    cv2 = opencv()
    for name, score, box in detections:
        corners, colour = _drawable(box), colors[name]
        above = corners[0], corners[1] - 5
        cv2.rectangle(image, corners[:2], corners[2:], colour)
        cv2.putText(image, f"{name} [{float(score):.2f}]", above, cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, thickness=2)
    return image


def _drawable(box: Sequence[float]) -> tuple[int, int, int, int]:
    return bbox2points(np.nan_to_num(box).clip(-_FAR, _FAR).tolist())
