"""Ink that is no code, but could be taken for one."""

from __future__ import annotations

import cv2
import numpy as np

from .chance import Chance, Pixels
from .lettering import block_of_text, line_of_text


def pattern(chance: Chance, width: int, height: int) -> Pixels:
    kinds = (block_of_text, block_of_text, _headline, _stripes, _stripes, _grid, _tiles, _strokes, _frames)
    return chance.pick(kinds)(chance, width, height)


def _rhythm(chance: Chance, length: int, period: float) -> Pixels:
    """Bars of one width, evenly or almost evenly spaced: a fence, a blind or a radiator."""
    count = int(length / period) + 3
    starts = (np.arange(count) - chance.random() + chance.normal(0, chance.pick((0, 0, 0.03, 0.08)), count)) * period
    row, thickness = np.zeros(4 * length, np.uint8), period * chance.uniform(0.1, 0.85)
    fading = chance.pick((0, 0, 120))
    for start in starts.tolist():
        row[max(0, round(4 * start)) : max(0, round(4 * (start + thickness)))] = 255 - int(fading * chance.random())
    return np.asarray(row.reshape(length, 4).mean(axis=1), np.uint8)


def _stripes(chance: Chance, width: int, height: int) -> Pixels:
    ink = np.tile(_rhythm(chance, width, chance.scale(3, max(6, width / 5))), (height, 1))
    for _ in range(chance.pick((0, 0, 1, 2))):  # rails
        top = chance.whole(0, height)
        ink[top : top + chance.whole(1, 2 + height // 12)] = chance.pick((0, 255))
    return ink


def _grid(chance: Chance, width: int, height: int) -> Pixels:
    """Lines, windows or a chessboard."""
    period = chance.scale(4, max(8, width / 4))
    across = _rhythm(chance, width, period)[np.newaxis]
    down = _rhythm(chance, height, period * chance.scale(0.6, 1.7))[:, np.newaxis]
    ink: Pixels = chance.pick((np.maximum, np.minimum, np.bitwise_xor))(across, down)
    return ink


def _tiles(chance: Chance, width: int, height: int) -> Pixels:
    """A mosaic, a crossword, or a wall of lit and dark windows."""
    step = chance.whole(6, max(7, width // 6))
    shape = height // step + 1, width // step + 1
    cells = chance.random(shape) if chance.happens(0.5) else chance.random(shape) < chance.uniform(0.1, 0.35)
    ink = (255 * cells).astype(np.uint8).repeat(step, axis=0).repeat(step, axis=1)[:height, :width].copy()
    joint = chance.pick((0, 255))
    for offset in range(chance.whole(1, 1 + step // 4)):
        ink[offset::step] = ink[:, offset::step] = joint
    return ink


def _strokes(chance: Chance, width: int, height: int) -> Pixels:
    """Spokes, stalks or twigs."""
    ink = np.zeros((height, width), np.uint8)
    ends = chance.random((chance.whole(10, 70), 2, 2))
    if chance.happens(0.4):
        ends[:, 0] = chance.random(2)
    elif chance.happens(0.6):
        ends[:, 1] = ends[:, 0] + chance.normal((0, 0.6), (0.07, 0.2), (len(ends), 2))
    for start, end in (ends * (width, height)).astype(int).tolist():
        cv2.line(ink, start, end, (chance.whole(100, 255),), chance.whole(1, 1 + width // 100))
    return ink


def _frames(chance: Chance, width: int, height: int) -> Pixels:
    """Icons, buttons and targets."""
    ink = np.zeros((height, width), np.uint8)
    for _ in range(chance.whole(1, 10)):
        x, y, round_ = chance.whole(0, width), chance.whole(0, height), chance.happens(0.5)
        radius = chance.uniform(0.1, 0.4) * min(width, height)
        for ring in range(chance.whole(1, 4)):
            reach, shade = int(radius * 0.68**ring), (255 * (1 - ring % 2),)
            if round_:
                cv2.circle(ink, (x, y), reach, shade, -1)
            else:
                cv2.rectangle(ink, (x - reach, y - reach), (x + reach, y + reach), shade, -1)
    return ink


def _headline(chance: Chance, width: int, height: int) -> Pixels:
    """Tall letters, whose stems are like bars."""
    text = chance.text("ABDEFHIIKLLMNPRTUWdhillmnu0114789", chance.whole(2, 14))
    return cv2.resize(line_of_text(chance, text), (width, height))
