"""Busy patches on no paper, like railings, shelves or foliage. Without them, any detail passes for a code."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from .backgrounds import clouds, dead_leaves
from .chance import Chance, Pixels
from .patterns import pattern


def add_clutter(chance: Chance, canvas: Pixels, photographs: Sequence[Pixels]) -> None:
    width = round(chance.scale(24, 300))
    height = max(12, round(width * chance.scale(0.2, 1)))
    patch = _texture(chance, width, height, photographs)
    if height > 40 and chance.happens(0.4):  # storeys
        for _ in range(chance.whole(1, 3)):
            band = chance.crop(patch, width, chance.whole(6, height // 2))
            band[:] = _texture(chance, width, len(band), photographs)
    mask: Pixels = np.full((height, width), 255, np.uint8)
    if chance.happens(0.3):
        mask = cv2.resize(cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (48, 48)) * 255, (width, height))
    if chance.happens(0.25):  # the scene shows through
        mask = cv2.multiply(mask, cv2.resize(clouds(chance, 32, 5, 40, 255), (width, height)), scale=1 / 200)

    angle = chance.uniform(0, 360) if chance.happens(0.5) else 90 * chance.whole(0, 3)
    area = chance.crop(canvas, *[min(len(canvas), round(1.2 * width))] * 2)
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), angle, 1)
    matrix[:, 2] += np.array([len(area) - width, len(area) - height]) / 2
    turned = cv2.warpAffine(patch, matrix, area.shape[:2], borderMode=cv2.BORDER_REPLICATE)
    area[:] = _mix(area, turned, cv2.warpAffine(mask, matrix, area.shape[:2]))


def busy_ink(chance: Chance, width: int, height: int, photographs: Sequence[Pixels]) -> Pixels:
    """A printed picture, for a sticker."""
    picture = chance.pick((_detail, _blotches, _debris))(chance, width, height, photographs)
    return cv2.equalizeHist(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY))


def _texture(chance: Chance, width: int, height: int, photographs: Sequence[Pixels]) -> Pixels:
    kinds = (_detail, _detail, _blotches, _debris, _posts, _posts, _posts, _lattice, _lattice)
    return chance.pick(kinds)(chance, width, height, photographs)


def _detail(chance: Chance, width: int, height: int, photographs: Sequence[Pixels]) -> Pixels:
    """Much of a photograph, squeezed into little room."""
    photograph = chance.pick(photographs)
    across, down = (round(side * chance.scale(0.06, 1)) for side in photograph.shape[1::-1])
    piece = cv2.resize(chance.crop(photograph, across, down), (width, height))
    gains = chance.scale(0.8, 3) * chance.uniform(0.7, 1.3, 3)
    offsets = np.array(chance.colour(50, 190)) - gains * cv2.mean(piece)[:3]
    return cv2.transform(piece, np.column_stack([np.diag(gains), offsets]))


def _blotches(chance: Chance, width: int, height: int, _: Sequence[Pixels]) -> Pixels:
    grain = chance.scale(1.5, 10)
    cells = round(height / grain / chance.scale(0.6, 4)) + 2, round(width / grain) + 2
    field = cv2.resize(chance.integers(0, 256, cells, np.uint8), (width, height), interpolation=cv2.INTER_CUBIC)
    hardness = chance.scale(0.7, 4)
    return _duotone(chance, cv2.addWeighted(field, hardness, field, 0, 128 - hardness * chance.uniform(80, 176)))


def _debris(chance: Chance, width: int, height: int, _: Sequence[Pixels]) -> Pixels:
    return cv2.resize(dead_leaves(chance, 200), (width, height))


def _posts(chance: Chance, width: int, height: int, photographs: Sequence[Pixels]) -> Pixels:
    """Uneven bars that differ in shade or in length, as no barcode's do: trunks, pillars, legs or books."""
    patch = chance.pick((_detail, _blotches))(chance, width, height, photographs)
    patch = cv2.convertScaleAbs(patch, alpha=chance.uniform(0.2, 1))
    palette = [chance.colour() for _ in range(chance.pick((1, 2, 3, 8)))]
    count, ragged, lean = chance.whole(4, 30), chance.pick((0, 0.15, 0.4)), chance.pick((0, 0, 0.06))
    for x in chance.uniform(0, width, count).tolist():
        top, bottom = height * ragged * chance.random(), height * (1 - ragged * chance.random())
        ends = (round(x), round(top)), (round(x + height * chance.normal(0, lean)), round(bottom))
        cv2.line(patch, *ends, chance.pick(palette), max(1, round(width / count * chance.scale(0.12, 0.8))))
    for _ in range(chance.pick((0, 1, 2, 4))):
        chance.crop(patch, chance.whole(width // 3, width), chance.whole(1, 1 + height // 14))[:] = chance.pick(palette)
    return patch


def _lattice(chance: Chance, width: int, height: int, photographs: Sequence[Pixels]) -> Pixels:
    ink = pattern(chance, width, height)
    if chance.happens(0.4):
        return _duotone(chance, ink)
    return _mix(_detail(chance, width, height, photographs), _duotone(chance, ink), ink)


def _duotone(chance: Chance, grey: Pixels) -> Pixels:
    first, second = chance.permutation([chance.colour(0, 110), chance.colour(90, 255)])
    matrix = np.column_stack([np.diag(second - first) / 255, first])
    return cv2.transform(cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR), matrix)


def _mix(under: Pixels, over: Pixels, coverage: Pixels) -> Pixels:
    weights = coverage.astype(np.float32) / 255
    return cv2.blendLinear(under, over, 1 - weights, weights)
