"""Boxes and labels on a picture."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from yolocl.errors import YoloclWarning
from yolocl.media.images import Pixels, as_frame
from yolocl.media.lettering import ASCII_FONT, Font, font_for
from yolocl.media.overlay import Colour, Overlay, draw_captions, draw_path, draw_shapes
from yolocl.util.opencv import opencv

_Area = tuple[int, int, int, int]  # left, top, right, bottom

# In RGB. The count is prime, so that classes a round number apart get different colours.
_PALETTE = (
    *("2f80ed", "ff5a5f", "ffc531", "1fc98b", "a259ff", "ff8a1f", "16c6e0", "f24fb0", "a8dc2c", "5b5bf0"),
    *("d62839", "0b9488", "ffa6c9", "c77d2e", "8fd3ff", "c026d3", "f7ef45", "3d9b35", "c3a6ff"),
)
_BLUR_CELLS, _SMALLEST_CELL = 4, 16  # the most across a box, and in pixels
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
    @property
    def track_id(self) -> NDArray[np.int32] | None: ...


@functools.lru_cache(maxsize=1024)
def class_colour(class_id: int) -> Colour:
    red, green, blue = bytes.fromhex(_PALETTE[class_id % len(_PALETTE)])
    return blue, green, red


class DrawingStyle(NamedTuple):
    labels: bool = True
    blur: bool = False  # makes what is in each box unrecognisable
    tile: tuple[int, int] | None = None  # lines and letters grow with the picture, but not far past a tile's size


PLAIN = DrawingStyle()


def draw_detections(
    frame: Pixels, found: LabelledBoxes, style: DrawingStyle = PLAIN, overlay: Overlay | None = None
) -> Pixels:
    """A BGR copy of the frame with the boxes on it."""
    canvas = as_frame(frame, 3).copy()
    draw_on(canvas, found, style, overlay)
    return canvas


def draw_on(canvas: Pixels, found: LabelledBoxes, style: DrawingStyle = PLAIN, overlay: Overlay | None = None) -> None:
    """In place. Labels stay inside the picture and never cover one another."""
    if not found.names and not overlay:
        return
    height, width = canvas.shape[:2]
    scale = math.sqrt(min(width * height, 2 * math.prod(style.tile)) if style.tile else width * height)
    line, label_height = max(1, round(scale / 300)), max(16, round(scale / 30))
    # Plain Python, since many of NumPy's calls let go of the lock. In this order, max and min turn NaN into 0.
    sides = width, height, width, height
    boxes = [[round(min(max(0, x), side)) for x, side in zip(box, sides, strict=True)] for box in found.xyxy.tolist()]
    rows = list(zip(boxes, found.class_id.tolist(), found.names, found.confidence.tolist(), strict=True))
    for box in boxes if style.blur else ():
        _blur(canvas, box)
    track_ids = [-1] * len(rows) if found.track_id is None else found.track_id.tolist()
    if overlay:
        draw_shapes(canvas, overlay, line)
        for track_id, (_, class_id, _, _) in zip(track_ids, rows, strict=True):
            if trail := overlay.trails.get(track_id):
                draw_path(canvas, trail, class_colour(class_id), line)
    outlines: dict[int, list[NDArray[np.int32]]] = {}
    for box, class_id, _, _ in rows:
        outlines.setdefault(class_id, []).append(_outline(box, line))
    for class_id, paths in reversed(outlines.items()):  # that of the most confident on top
        opencv().polylines(canvas, paths, False, class_colour(class_id))
    taken: list[_Area] = draw_captions(canvas, overlay, label_height) if overlay else []
    labelled = rows[: _MOST_LABELS * style.labels]  # the most confident choose first
    for (box, class_id, name, confidence), track_id in zip(labelled, track_ids, strict=False):
        label = _label(name, f"#{track_id}" if track_id >= 0 else f"{confidence:.0%}", class_id, label_height, width)
        if label is not None:
            _place_label(canvas, taken, label, box)


def with_status_bar(picture: Pixels, text: str) -> Pixels:
    """A copy with a line of ASCII text below it, where that hides nothing."""
    width = picture.shape[1]
    height = max(20, width // 30)
    letters = ASCII_FONT(text, height)[:, : max(0, width - height // 2)]
    bar = np.zeros((height, width, 3), np.uint8)
    bar[:, height // 2 : height // 2 + letters.shape[1]] = letters[:, :, np.newaxis]
    return np.vstack([picture, bar.clip(24, None)])


def _blur(canvas: Pixels, box: list[int]) -> None:
    """Only the means of a few cells are left, so unlike a Gaussian blur it cannot be undone."""
    left, top, right, bottom = box
    inside, cv2 = canvas[top:bottom, left:right], opencv()
    if inside.size:
        cells = tuple(min(_BLUR_CELLS, -(-side // _SMALLEST_CELL)) for side in (right - left, bottom - top))
        inside[:] = cv2.resize(cv2.resize(inside, cells, interpolation=cv2.INTER_AREA), (right - left, bottom - top))


def _outline(box: list[int], line: int) -> NDArray[np.int32]:
    """A path of one pixel's width that spirals inwards. OpenCV's thick lines would have round corners."""
    left, top, right, bottom = box
    right, bottom, path = max(left, right - 1), max(top, bottom - 1), []
    for inset in range(line):
        x, y = min(inset, (right - left) // 2), min(inset, (bottom - top) // 2)
        path += [left + x, top + y, right - x, top + y, right - x, bottom - y, left + x, bottom - y, left + x, top + y]
    return np.array(path, np.int32).reshape(-1, 2)


@functools.lru_cache(maxsize=512)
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
    return _shades(class_colour(class_id)).take(mask, axis=0)


@functools.cache
def _shades(colour: Colour) -> Pixels:
    """For each coverage of a letter, the label's colour there."""
    blue, green, red = colour
    ink = 16 if 0.299 * red + 0.587 * green + 0.114 * blue > 140 else 255
    return np.linspace(colour, (ink, ink, ink), 256).round().astype(np.uint8)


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


def _place_label(canvas: Pixels, taken: list[_Area], label: Pixels, box: list[int]) -> None:
    height, width = label.shape[:2]
    for x, y in _places(box, width, height):
        x = max(0, min(x, canvas.shape[1] - width))
        right, bottom = x + width, y + height
        if (
            y >= 0
            and bottom <= canvas.shape[0]
            and not any(y < d and b < bottom and x < c and a < right for a, b, c, d in taken)
        ):
            _whole_rows(canvas[y:bottom, x:right])[:] = _whole_rows(label)
            taken.append((x, y, right, bottom))
            return


def _whole_rows(pixels: Pixels) -> NDArray[np.void]:
    """A view with an item for each row. NumPy copies so few without letting go of Python's lock, which costs more."""
    return pixels.view("V3")[:, :, 0].view(f"V{3 * pixels.shape[1]}")


def _places(box: list[int], width: int, height: int) -> Iterator[tuple[int, int]]:
    """Corners for a label that touches its box, best first."""
    left, top, right, bottom = box
    for x in (left, right - width):
        for y in (top - height, top, bottom, bottom - height):
            yield x, y
