"""Labelled pictures: codes among things that are not codes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .backgrounds import background
from .camera import photograph
from .chance import Chance, Pixels
from .clutter import add_clutter, busy_ink
from .patterns import pattern
from .stickers import Box, stick
from .symbols import Symbol, bar_code, qr_code

SIDE = 416
MOST_CODES = 5

_KINDS = ((qr_code, 30), (bar_code, 54))  # by class id: how to draw one, and its least extent in pixels


class Scene(NamedTuple):
    pixels: Pixels  # [SIDE, SIDE, 3]
    labels: NDArray[np.float32]  # [n, 5], as in Darknet's label files


def scene(seed: int, index: int, photographs: Sequence[Pixels]) -> Scene:
    chance = Chance(seed, index)
    canvas = background(chance, SIDE, photographs)
    stretch = chance.pick((1, 1, 1, 3 / 4, 3 / 4, 4 / 3, 9 / 16, 16 / 9))
    for extent in sorted((chance.scale(30, 1.5 * SIDE) for _ in range(chance.pick((0, 0, 1, 2, 3)))), reverse=True):
        width = min(round(extent), SIDE)
        size = width, round(width * chance.uniform(0.3, 1))
        decoy = pattern(chance, *size) if chance.happens(0.75) else busy_ink(chance, *size, photographs)
        stick(chance, canvas, Symbol(decoy), extent, stretch)
    count = chance.pick((0, 0, 0, 1, 1, 1, 1, 1, 2, 3, MOST_CODES))
    for _ in range(chance.pick((0, 1, 3, 5) if count else (0, 5, 10, 14))):
        add_clutter(chance, canvas, photographs)

    class_ids: list[int] = []
    boxes: list[Box] = []
    for _ in range(count):
        class_id = chance.whole(0, 1)
        draw, least = _KINDS[class_id]
        close_up = count == 1 and chance.happens(0.4)
        extent = chance.uniform(0.45, 1.03) * SIDE if close_up else chance.scale(least, SIDE / count**0.5)
        if box := stick(chance, canvas, draw(chance, extent), extent, stretch, boxes):
            class_ids.append(class_id)
            boxes.append(box)

    corners = np.array(boxes, np.float32).reshape(-1, 4)
    sizes = corners[:, 2:] - corners[:, :2]
    smallest = sizes.max(axis=1).min() if boxes else chance.scale(40, SIDE)  # so that blur does not betray a code
    labels = np.column_stack([class_ids, (corners[:, :2] + sizes / 2) / SIDE, sizes / SIDE])
    return Scene(photograph(chance, canvas, float(smallest) / 65), labels.astype(np.float32))
