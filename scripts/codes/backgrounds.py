"""What lies behind the codes: photographs, and pictures with the statistics of photographs."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import cv2
import numpy as np

from .chance import Chance, Pixels

# The pictures of skimage.data whose documentation says CC0, public domain or no known copyright restrictions.
# Its astronaut and coffee are kept for the tests.
_PHOTOGRAPHS = (
    *("brick", "camera", "cat", "clock", "coins", "grass", "gravel"),
    *("hubble_deep_field", "immunohistochemistry", "rocket", "text"),
)


@functools.cache
def training_photographs() -> list[Pixels]:
    import skimage.data

    pictures = (getattr(skimage.data, name)() for name in _PHOTOGRAPHS)
    return [cv2.cvtColor(one, cv2.COLOR_GRAY2BGR if one.ndim == 2 else cv2.COLOR_RGB2BGR) for one in pictures]


def background(chance: Chance, side: int, photographs: Sequence[Pixels]) -> Pixels:
    canvas = _surface(chance, side, photographs)
    for _ in range(chance.pick((0, 0, 1, 1, 2))):
        cv2.copyTo(_surface(chance, side, photographs), _outline(chance, side), canvas)
    return canvas


def clouds(chance: Chance, side: int, cells: int, darkest: float, lightest: float) -> Pixels:
    """A smooth grey field."""
    values = chance.uniform(darkest, lightest, (cells, cells)).astype(np.uint8)
    return cv2.resize(values, (side, side), interpolation=cv2.INTER_CUBIC)


def _surface(chance: Chance, side: int, photographs: Sequence[Pixels]) -> Pixels:
    if chance.happens(0.55):
        return _view(chance, chance.pick(photographs), side)
    if chance.happens(0.4):
        return _view(chance, dead_leaves(chance, side), side)
    # Plain, mottled, or with a grain like that of wood or hair.
    cells = round(chance.scale(2, 200)), round(chance.scale(2, 200))
    grain = chance.normal(0, chance.scale(2, 40), (*cells, 1)) + chance.colour()
    return _view(chance, cv2.resize(grain.clip(0, 255).astype(np.uint8), (side, side)), side)


def _view(chance: Chance, picture: Pixels, side: int) -> Pixels:
    height, width = picture.shape[:2]
    centre = chance.uniform(0.2, 0.8) * width, chance.uniform(0.2, 0.8) * height
    angle = chance.uniform(0, 360) if chance.happens(0.5) else 90 * chance.whole(0, 3)
    matrix = cv2.getRotationMatrix2D(centre, angle, chance.scale(0.7, 2.5) * side / max(width, height))
    matrix[:, 2] += side / 2 - np.array(centre)
    view = cv2.warpAffine(picture, matrix, (side, side), borderMode=cv2.BORDER_REFLECT)
    if chance.happens(0.4):
        return view
    contrast = chance.scale(0.6, 2) * chance.pick((1, 1, 1, -1))
    gains = contrast * chance.uniform(0.8, 1.2, 3)
    return cv2.transform(view, np.column_stack([np.diag(gains), np.array(chance.colour(60, 190)) - 120 * gains]))


def dead_leaves(chance: Chance, side: int) -> Pixels:
    """Shapes of every size that hide one another."""
    canvas = np.full((side, side, 3), chance.colour(), np.uint8)
    palette = [chance.colour() for _ in range(chance.whole(2, 12))]
    count, largest, boxy = round(chance.scale(20, 400)), chance.scale(15, 150), chance.happens(0.4)
    sizes = np.sort(largest / (1 + 15 * chance.random(count)))[::-1, np.newaxis] * chance.uniform(0.4, 2.5, (count, 2))
    places = chance.integers(0, side, (count, 3)).tolist()
    for (x, y, turn), (across, down) in zip(places, sizes.astype(int).tolist(), strict=True):
        colour = palette[turn % len(palette)]
        if boxy:
            cv2.rectangle(canvas, (x - across, y - down), (x + across, y + down), colour, -1)
        else:
            cv2.ellipse(canvas, (x, y), (across, down), turn, 0, 360, colour, -1)
    return canvas


def _outline(chance: Chance, side: int) -> Pixels:
    if chance.happens(0.5):
        return cv2.compare(clouds(chance, side, chance.whole(2, 8), 0, 255), np.array([140.0]), cv2.CMP_GT)
    mask = np.zeros((side, side), np.uint8)
    cv2.fillConvexPoly(mask, cv2.convexHull(chance.integers(-side // 3, side * 4 // 3, (4, 2), np.int32)), (255,))
    return mask
