"""Real QR codes and barcodes, as ink without a quiet zone."""

from __future__ import annotations

import string
from typing import NamedTuple

import barcode
import cv2
import numpy as np
import segno

from .chance import Chance, Pixels
from .lettering import line_of_text

_CAPITALS = string.ascii_uppercase + string.digits
# The letters and the range of lengths of each kind. Most barcodes in the world are EAN-13 or UPC-A.
_BARCODES = (
    *[("ean13", string.digits, 12, 12)] * 4,
    ("upca", string.digits, 11, 11),
    ("ean8", string.digits, 7, 7),
    ("code128", _CAPITALS, 4, 14),
    ("code128", string.digits, 8, 24),
    ("code39", _CAPITALS, 3, 9),
    ("itf", string.digits, 8, 14),
)


class Symbol(NamedTuple):
    ink: Pixels
    caption: int = 0  # rows at the bottom that are outside the box


def qr_code(chance: Chance, side: float) -> Symbol:
    """`side` is about how many pixels it will get: a small code holds little."""
    text = chance.text(string.ascii_letters + "/:.", int(chance.scale(4, np.clip(side - 16, 12, 260))))
    code = segno.make_qr(text, error=chance.pick("LLMMQH"), mask=chance.whole(0, 7))
    step = max(3, round(side / len(code.matrix)))
    module = np.full((step, step), 255, np.uint8)
    ink: Pixels = np.kron(np.array(code.matrix, np.uint8), module)
    if step > 4 and chance.happens(0.12):
        ink = _as_dots(ink, step)
    elif chance.happens(0.1):  # rounded corners
        ink = cv2.medianBlur(ink, step | 1)
    if chance.happens(0.15):
        _add_logo(chance, ink)
    return Symbol(_spread(chance, ink, step))


def bar_code(chance: Chance, width: float) -> Symbol:
    kind, letters, shortest, longest = chance.pick(_BARCODES)
    text = chance.text(letters, chance.whole(shortest, longest))
    modules = np.array([module != "0" for module in barcode.get(kind, text).build()[0].strip("0")], np.uint8)
    step = max(2, round(width / len(modules)))
    row = (255 * modules).repeat(step)
    height = round(len(row) * chance.uniform(max(0.16, 16 / width), 0.8))
    bars = _spread(chance, np.tile(row, (height, 1)), step)
    if chance.happens(0.15):
        return Symbol(bars)
    caption = round(len(row) * chance.uniform(0.07, 0.13))
    ink = np.vstack([bars, np.zeros((caption, len(row)), np.uint8)])
    if kind in ("ean13", "upca", "ean8"):  # the guard bars reach down between the digits
        middle, guard = len(row) // 2, 3 * step
        for columns in (np.s_[:guard], np.s_[middle - guard // 2 : middle + guard // 2], np.s_[-guard:]):
            ink[height : height + caption // 2, columns] = row[columns]
        half = len(text) // 2
        _add_caption(chance, ink[height:, guard + step : middle - guard], text[:half])
        _add_caption(chance, ink[height:, middle + guard : -guard - step], text[-half:])
    else:
        margin = round(len(row) * chance.uniform(0.02, 0.25))
        _add_caption(chance, ink[height:, margin:-margin], text)
    return Symbol(ink, caption)


def _add_caption(chance: Chance, area: Pixels, text: str) -> None:
    area[:] = cv2.resize(line_of_text(chance, text), area.shape[::-1], interpolation=cv2.INTER_AREA)


def _as_dots(ink: Pixels, step: int) -> Pixels:
    """Round modules, but for the three finder patterns."""
    dot = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (step, step))
    keep, finder = np.tile(dot, (len(ink) // step,) * 2), 7 * step
    keep[:finder, :finder] = keep[:finder, -finder:] = keep[-finder:, :finder] = 1
    dotted: Pixels = ink * keep
    return dotted


def _add_logo(chance: Chance, ink: Pixels) -> None:
    middle, radius = len(ink) // 2, round(len(ink) * chance.uniform(0.08, 0.15))
    area = ink[middle - radius : middle + radius, middle - radius : middle + radius]
    area[:] = chance.pick((0, 0, 160))
    cv2.circle(area, (radius, radius), radius * 3 // 4, (chance.whole(60, 255),), chance.pick((-1, 1 + radius // 4)))


def _spread(chance: Chance, ink: Pixels, step: int) -> Pixels:
    """Too much ink, or too little; overexposure looks the same."""
    if step < 3 or chance.happens(0.6):
        return ink
    reach = chance.whole(2, 1 + max(1, step // 3))
    return chance.pick((cv2.erode, cv2.dilate))(ink, np.ones((reach, reach), np.uint8))
