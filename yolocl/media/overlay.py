"""What tracking and counting add to a picture: trails, lines and zones with their totals, and ignored regions."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.media.images import Pixels
from yolocl.media.lettering import ASCII_FONT, font_for
from yolocl.util.opencv import opencv

Point = tuple[float, float]
Colour = tuple[int, int, int]  # blue, green, red

_LINE, _ZONE, _IGNORED, _DARK = (49, 235, 255), (200, 255, 90), (170, 170, 170), (24, 24, 24)


class Marking(NamedTuple):
    points: Sequence[Point]
    caption: str = ""


class Overlay(NamedTuple):
    trails: Mapping[int, Sequence[Point]]  # by track id
    lines: Sequence[Marking] = ()
    zones: Sequence[Marking] = ()
    ignored: Sequence[Marking] = ()


def draw_path(canvas: Pixels, points: Sequence[Point], colour: Colour, width: int, *, closed: bool = False) -> None:
    cv2 = opencv()
    cv2.polylines(canvas, [_whole(points)], closed, colour, width, cv2.LINE_AA)


def draw_shapes(canvas: Pixels, overlay: Overlay, width: int) -> None:
    """A line has an arrow that points the way `in`."""
    for shapes, colour in ((overlay.ignored, _IGNORED), (overlay.zones, _ZONE)):
        for shape in shapes:
            draw_path(canvas, shape.points, colour, width, closed=True)
    for line in overlay.lines:
        draw_path(canvas, line.points, _LINE, width)
        start, end = np.array(line.points)
        along = (end - start) / math.dist(start, end) * 4 * max(width, 2)
        inward, middle = np.array([-along[1], along[0]]), (start + end) / 2
        head = np.array([middle + along, middle + 1.5 * inward, middle - along])
        opencv().fillConvexPoly(canvas, _whole(head.tolist()), _LINE, opencv().LINE_AA)


def draw_captions(canvas: Pixels, overlay: Overlay, height: int) -> list[tuple[int, int, int, int]]:
    """Each goes above its shape's first point, or to a nearby row that is free. Gives the areas that they cover."""
    taken: list[tuple[int, int, int, int]] = []
    if height > canvas.shape[0]:
        return taken
    for shapes, colour in ((overlay.lines, _LINE), (overlay.zones, _ZONE)):
        for shape in shapes:
            letters = (font_for(shape.caption) or ASCII_FONT)(shape.caption, height)
            mask = np.pad(letters, ((0, 0), (height // 3, height // 3)))[:, -canvas.shape[1] :]
            x, y = (round(value) for value in shape.points[0])
            left = max(0, min(x - mask.shape[1] // 2, canvas.shape[1] - mask.shape[1]))
            right, lowest = left + mask.shape[1], canvas.shape[0] - height
            best = max(0, min(y - height, lowest))
            tops = sorted(range(best % height, lowest + 1, height), key=lambda top: abs(top - best))
            in_the_way = [top for other_left, top, other_right, _ in taken if left < other_right and other_left < right]
            top = next((top for top in tops if all(abs(top - other) >= height for other in in_the_way)), best)
            canvas[top : top + height, left:right] = np.linspace(_DARK, colour, 256).astype(np.uint8)[mask]
            taken.append((left, top, right, top + height))
    return taken


def _whole(points: Sequence[Sequence[float]]) -> NDArray[np.int32]:
    return np.array(points).round().astype(np.int32)
