"""Prints ink on a piece of paper, bends and turns it, and sticks it on a picture."""

from __future__ import annotations

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from .chance import Chance, Pixels
from .lettering import block_of_text
from .symbols import Symbol

Box = tuple[int, int, int, int]  # left, top, right, bottom
Points = NDArray[np.float64]

_WIDEST_MARGIN = 170  # pixels


def stick(
    chance: Chance, canvas: Pixels, symbol: Symbol, extent: float, stretch: float, avoid: Sequence[Box] = ()
) -> Box | None:
    """Gives the symbol's box, whose longer side is about `extent`, or None if there is no room beside `avoid`.

    `stretch` is how much wider than tall a square looks, since a picture is stretched to the network's size.
    """
    # Darknet scales a picture down without smoothing, so some symbols keep more detail than their pixels can show.
    zoom = min(extent * chance.pick((1, 1, 1.3, 2)), max(extent, 300)) / max(symbol.ink.shape)
    size = [max(4, round(zoom * side)) for side in symbol.ink.shape[::-1]]
    ink = cv2.resize(symbol.ink, size, interpolation=cv2.INTER_AREA if zoom < 0.7 else cv2.INTER_LINEAR)
    sheet, corners = _print(chance, ink, round(zoom * symbol.caption))
    if chance.happens(0.3):
        sheet = _bend(chance, sheet, corners)
    target = _find_room(chance, _pose(chance, corners, stretch), extent, len(canvas), avoid)
    if target is None:
        return None
    matrix = cv2.getPerspectiveTransform(corners.astype(np.float32), target.astype(np.float32))
    return _paste(chance, canvas, sheet, matrix, avoid)


def _print(chance: Chance, ink: Pixels, caption: int) -> tuple[Pixels, Points]:
    """A sheet whose three planes are the ink, the paper and the symbol's area; and the corners of that area."""
    height, width = ink.shape
    quiet = max(2, round(max(width, height) * chance.scale(0.03, 0.25)))
    reach = chance.pick((0, 0.3, 1, 3)) * max(width, height)
    left, top, right, bottom = (quiet + round(min(reach * chance.random(), _WIDEST_MARGIN)) for _ in range(4))
    shape = top + height + bottom, left + width + right
    printed, area = np.zeros(shape, np.uint8), np.zeros(shape, np.uint8)
    if reach and chance.happens(0.7):
        for _ in range(chance.whole(1, 3)):
            part = chance.crop(printed, chance.whole(shape[1] // 2, shape[1]), chance.whole(shape[0] // 4, shape[0]))
            part[:] = block_of_text(chance, part.shape[1], part.shape[0])
    gap = round(quiet * chance.uniform(0.3, 1))
    around = (left - quiet, top - gap), (left + width + quiet - 1, top + height + gap - 1)
    cv2.rectangle(printed, *around, (0,), -1)
    if chance.happens(0.15):
        cv2.rectangle(printed, *around, (255,), chance.whole(1, 1 + gap // 3))
    printed[top : top + height, left : left + width] = ink
    area[top : top + height - caption, left : left + width] = 255
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float64) * (width, height - caption) + (left, top)
    return cv2.merge([printed, np.full(shape, 255, np.uint8), area]), corners


def _bend(chance: Chance, sheet: Pixels, corners: Points) -> Pixels:
    """As on a can, or a crumpled bag."""
    centre, half = corners.mean(axis=0), np.ptp(corners, axis=0).max() / 2
    x, y = ((np.arange(side) - middle) / half for side, middle in zip(sheet.shape[1::-1], centre, strict=True))
    roll = chance.uniform(0.1, 0.75)
    rolled = np.arcsin((x * math.sin(roll)).clip(-1, 1)) / roll + 99 * (abs(x) * math.sin(roll) > 1)
    sag = chance.normal(0, 0.07) * x**2 + chance.normal(0, 0.015) * np.sin(x * chance.uniform(2, 6))
    wobble = chance.normal(0, 0.015) * np.sin(y * chance.uniform(2, 6))
    columns = np.add.outer((wobble * half).astype(np.float32), (rolled * half + centre[0]).astype(np.float32))
    rows = np.add.outer((y * half + centre[1]).astype(np.float32), (sag * half).astype(np.float32))
    return cv2.remap(sheet, columns, rows, cv2.INTER_LINEAR)


def _pose(chance: Chance, corners: Points, stretch: float) -> Points:
    """The corners as a camera sees them, at no particular place or size."""
    points = (corners - corners.mean(axis=0)) / np.ptp(corners, axis=0).max()
    points *= chance.scale(0.8, 1.25), 1
    points /= 1 + points @ chance.uniform(-1, 1, (2, 1)) * chance.pick((0, 0.1, 0.2, 0.45))
    upright = chance.pick((0, 0, 0, 1, 2, 3)) * math.pi / 2 + chance.normal(0, chance.pick((0, 0.04, 0.12)))
    angle = upright if chance.happens(0.55) else chance.uniform(0, math.tau)
    turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    posed: Points = points @ turn * (stretch, 1)
    return posed


def _find_room(chance: Chance, points: Points, extent: float, side: int, avoid: Sequence[Box]) -> Points | None:
    points = (points - points.min(axis=0)) * extent / np.ptp(points, axis=0).max()
    size = points.max(axis=0)
    overhang = size * chance.pick((0, 0, 0, 0, 0.12))
    for _ in range(8):
        start = (side - size + 2 * overhang) * chance.random(2) - overhang
        if not any((start - 6 < box[2:]).all() and (start + size + 6 > box[:2]).all() for box in avoid):
            placed: Points = points + start
            return placed
    return None


def _paste(chance: Chance, canvas: Pixels, sheet: Pixels, matrix: Pixels, avoid: Sequence[Box]) -> Box | None:
    planes = cv2.warpPerspective(sheet, matrix, canvas.shape[1::-1])
    for left, top, right, bottom in avoid:
        planes[max(0, top - 3) : bottom + 3, max(0, left - 3) : right + 3] = 0
    _, paper, area = cv2.split(planes)
    left, top, width, height = cv2.boundingRect(cv2.threshold(area, 127, 255, cv2.THRESH_BINARY)[1])
    if min(width, height) < 4:
        return None
    light, dark = np.array(chance.colour(150, 255)), np.array(chance.colour(0, 90))
    dark = np.minimum(dark, light - 80).clip(0)
    if chance.happens(0.06):
        light, dark = dark, light
    x, y, across, down = cv2.boundingRect(paper)
    region = np.s_[y : y + down, x : x + across]
    # Both planes fade at the sheet's edge, so this is the colour times the coverage.
    painted = cv2.transform(planes[region], np.column_stack([dark - light, light, np.zeros(3)]) / 255)
    behind = cv2.multiply(canvas[region], cv2.cvtColor(255 - paper[region], cv2.COLOR_GRAY2BGR), scale=1 / 255)
    canvas[region] = cv2.add(behind, painted)
    return left, top, left + width, top + height
