"""Boxes and labels on a picture."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Iterator
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from yolocl.errors import YoloclWarning
from yolocl.media.images import Pixels, as_frame
from yolocl.media.lettering import ASCII_FONT, Font, font_for

Colour = tuple[int, int, int]  # blue, green, red

# In RGB. The count is prime, so that classes a round number apart get different colours.
_PALETTE = (
    *("2f80ed", "ff5a5f", "ffc531", "1fc98b", "a259ff", "ff8a1f", "16c6e0", "f24fb0", "a8dc2c", "5b5bf0"),
    *("d62839", "0b9488", "ffa6c9", "c77d2e", "8fd3ff", "c026d3", "f7ef45", "3d9b35", "c3a6ff"),
)
_LONGEST_NAME = 60  # letters
_MOST_LABELS = 500  # about as many as cover a whole picture


class LabelledBoxes(Protocol):
    """Plain arrays, with a row for each box."""

    @property
    def xyxy(self) -> NDArray[np.float32]: ...
    @property
    def confidence(self) -> NDArray[np.float32]: ...
    @property
    def class_id(self) -> NDArray[np.int32]: ...
    @property
    def names(self) -> list[str]: ...


def class_colour(class_id: int) -> Colour:
    red, green, blue = bytes.fromhex(_PALETTE[class_id % len(_PALETTE)])
    return blue, green, red


def draw_detections(frame: Pixels, found: LabelledBoxes, tile: tuple[int, int] | None = None) -> Pixels:
    """A BGR copy of the frame with the boxes on it. Labels stay inside the picture and never cover one another.

    Lines and letters grow with the frame, but not far past the size of a `tile`, or they would hide what it found.
    """
    canvas = as_frame(frame, 3).copy()
    height, width = canvas.shape[:2]
    scale = math.sqrt(min(width * height, 2 * math.prod(tile)) if tile else width * height)
    line, label_height = max(1, round(scale / 300)), max(16, round(scale / 30))
    boxes = np.nan_to_num(found.xyxy).clip(0, [width, height, width, height]).round().astype(int).tolist()
    rows = list(zip(boxes, found.class_id.tolist(), found.names, found.confidence.tolist(), strict=True))
    for box, class_id, _, _ in reversed(rows):  # the most confident on top
        _draw_outline(canvas, box, line, class_colour(class_id))
    taken = np.zeros((height, width), bool)
    for box, class_id, name, confidence in rows[:_MOST_LABELS]:  # the most confident choose their places first
        label = _label(name, f"{confidence:.0%}", class_id, label_height, width)
        if label is not None:
            _place_label(canvas, taken, label, box)
    return canvas


def with_status_bar(picture: Pixels, text: str) -> Pixels:
    """A copy with a line of ASCII text below it, where that hides nothing."""
    width = picture.shape[1]
    height = max(20, width // 30)
    letters = ASCII_FONT(text, height)[:, : max(0, width - height // 2)]
    bar = np.zeros((height, width, 3), np.uint8)
    bar[:, height // 2 : height // 2 + letters.shape[1]] = letters[:, :, np.newaxis]
    return np.vstack([picture, bar.clip(24, None)])


def _draw_outline(canvas: Pixels, box: list[int], line: int, colour: Colour) -> None:
    left, top, right, bottom = box
    inside = canvas[top : max(bottom, top + 1), left : max(right, left + 1)]
    inside[:line] = inside[-line:] = inside[:, :line] = inside[:, -line:] = colour


@functools.lru_cache(maxsize=128)
def _label(name: str, score: str, class_id: int, height: int, max_width: int) -> Pixels | None:
    """The label's pixels, with the name shortened until it fits; None if nothing does."""
    name, font = _drawable(name, class_id)
    gap = np.zeros((height, height * 3 // 10), np.uint8)
    digits = ASCII_FONT(score, height)  # apart from the name, whose script may run from right to left
    for length in range(min(len(name), _LONGEST_NAME), -1, -1):
        letters = font(name if length == len(name) else name[:length] + "...", height)
        mask = np.hstack([gap, letters, gap, digits, gap])
        if mask.shape[1] <= max_width:
            break
    else:
        return None
    blue, green, red = colour = class_colour(class_id)
    ink = 16 if 0.299 * red + 0.587 * green + 0.114 * blue > 140 else 255
    coverage = mask[:, :, np.newaxis] / 255
    label: Pixels = (coverage * ink + (1 - coverage) * colour).round().astype(np.uint8)
    return label


def _drawable(name: str, class_id: int) -> tuple[str, Font]:
    name = "".join(letter if letter.isprintable() else " " for letter in name[: _LONGEST_NAME + 1])
    if font := font_for(name):
        return name, font
    warnings.warn(
        "some class names are drawn as numbers: no font has their letters. Install one, or name it in YOLOCL_FONT",
        YoloclWarning,
        stacklevel=1,
    )
    return _drawable(f"class {class_id}", class_id)


def _place_label(canvas: Pixels, taken: NDArray[np.bool_], label: Pixels, box: list[int]) -> None:
    height, width = label.shape[:2]
    for x, y in _places(box, width, height):
        x = max(0, min(x, canvas.shape[1] - width))
        area = np.s_[y : y + height, x : x + width]
        if 0 <= y <= canvas.shape[0] - height and not taken[area].any():
            canvas[area], taken[area] = label, True
            return


def _places(box: list[int], width: int, height: int) -> Iterator[tuple[int, int]]:
    """Corners for a label that touches its box, best first."""
    left, top, right, bottom = box
    for x in (left, right - width):
        for y in (top - height, top, bottom, bottom - height):
            yield x, y
