"""Print that means nothing, as ink."""

from __future__ import annotations

import functools
import string

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .chance import Chance, Pixels

_LINE = 36  # pixels
_PAGE_SIDE, _PAGES = 768, 32
_ALPHABETS = (
    *[string.ascii_lowercase + "eeaatt" + " " * 7] * 3,
    string.ascii_uppercase + "    ",
    "0123456789 ",
    "Il1HMNU ",
)


def line_of_text(chance: Chance, text: str) -> Pixels:
    """In one of OpenCV's fonts, or Pillow's."""
    line: Pixels = np.zeros((_LINE, _LINE * len(text)), np.uint8)
    if chance.happens(0.4):
        picture = Image.fromarray(line)
        ImageDraw.Draw(picture).text((2, -2), text, fill=255, font=_pillow_font())
        line = np.array(picture)
    else:
        cv2.putText(line, text, (2, 28), chance.pick((0, 2, 3, 4)), 1.05, (255,), chance.whole(1, 3), cv2.LINE_AA)
    if chance.happens(0.4):
        line = cv2.dilate(line, np.ones((chance.whole(1, 2), chance.whole(2, 3)), np.uint8))
    left, _, width, _ = cv2.boundingRect(line)
    return line[:, : left + width + 2]


def block_of_text(chance: Chance, width: int, height: int) -> Pixels:
    """A piece of a page, at any size of print."""
    zoom = chance.scale(max(0.2, max(width, height) / _PAGE_SIDE), max(3.0, max(width, height) / _PAGE_SIDE))
    across, down = (int(np.clip(side / zoom, 1, _PAGE_SIDE)) for side in (width * chance.scale(0.8, 1.6), height))
    return cv2.resize(chance.crop(_page(chance.whole(1, _PAGES)), across, down), (width, height))


@functools.cache
def _pillow_font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(32)


@functools.cache
def _page(number: int) -> Pixels:
    chance = Chance(number)
    page = np.zeros((_PAGE_SIDE, _PAGE_SIDE), np.uint8)
    height = chance.pick((14, 20, 36))
    pitch, alphabet, ruled = round(height * chance.uniform(1, 1.5)), chance.pick(_ALPHABETS), chance.happens(0.25)
    for top in range(0, _PAGE_SIDE - height, pitch):
        length = 2 * _PAGE_SIDE // height
        line = (
            _ideographs(chance, length // 2) if number % 6 == 0 else line_of_text(chance, chance.text(alphabet, length))
        )
        line = cv2.resize(line, (line.shape[1] * height // _LINE + 1, height), interpolation=cv2.INTER_AREA)
        width = min(line.shape[1], chance.whole(_PAGE_SIDE // 2, 2 * _PAGE_SIDE), _PAGE_SIDE)
        page[top : top + height, :width] = line[:, :width]
        if ruled:
            page[top : top + chance.pick((1, 1, 2, 6))] = 255
    return page


def _ideographs(chance: Chance, count: int) -> Pixels:
    """Square signs of a few strokes, which look more like a QR code than Latin letters do."""
    line = np.zeros((_LINE, _LINE * count), np.uint8)
    for left in range(0, line.shape[1], _LINE):
        for x0, y0, x1, y1 in chance.integers(3, _LINE - 3, (chance.whole(4, 9), 4)).tolist():
            end = chance.pick(((x1, y0), (x0, y1), (x1, y1)))
            chance.pick((cv2.line, cv2.line, cv2.rectangle))(line, (left + x0, y0), (left + end[0], end[1]), (255,), 2)
    return line
