"""The precision-recall plot."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.media.drawing import Colour, class_colour
from yolocl.media.images import Pixels
from yolocl.media.lettering import font_for, opencv_font
from yolocl.util.opencv import opencv

_WIDTH, _HEIGHT = 1040, 760
_LEFT, _TOP, _SIDE = 80, 80, 600  # the square in which both axes run from 0 to 1
_TEXT, _ROW = 22, 30  # the heights of lettering, and of a row of the legend
_MOST_NAMED = 19  # as many as there are colours
_LONGEST_NAME = 24
_INK, _GRID, _UNNAMED = (40, 40, 40), (232, 232, 232), (200, 200, 200)


class Line(NamedTuple):
    class_id: int
    name: str
    ap: float
    recall: NDArray[np.float64]
    precision: NDArray[np.float64]  # which holds up to that recall


def plot_precision_recall(title: str, lines: Sequence[Line]) -> Pixels:
    """Of many classes, the weakest get colours and names, and the rest are grey."""
    canvas = np.full((_HEIGHT, _WIDTH, 3), 255, np.uint8)
    _draw_axes(canvas)
    _write(canvas, title[:80], _LEFT, 14, stand_in="precision and recall")
    ranked = sorted(lines, key=lambda line: -line.ap)
    unnamed, named = ranked[:-_MOST_NAMED], ranked[-_MOST_NAMED:]
    for line in unnamed:
        _draw_curve(canvas, line, _UNNAMED)
    left = _LEFT + _SIDE + 30
    for row, line in enumerate(named):
        top, colour = _TOP + row * _ROW, class_colour(row)
        _draw_curve(canvas, line, colour)
        canvas[top + 9 : top + 14, left : left + 20] = colour
        _write(canvas, f"{line.ap:.1%}", left + 28, top)
        _write(canvas, line.name[:_LONGEST_NAME], left + 96, top, stand_in=f"class {line.class_id}")
    if unnamed:
        _write(canvas, f"in grey: {len(unnamed)} more, no worse", left, _TOP + _MOST_NAMED * _ROW)
    return canvas


def _draw_axes(canvas: Pixels) -> None:
    for step in range(11):
        offset = _SIDE * step // 10
        canvas[_TOP + offset, _LEFT : _LEFT + _SIDE] = canvas[_TOP : _TOP + _SIDE, _LEFT + offset] = _GRID
        if step % 2 == 0:
            _write(canvas, f"{step / 10:.1f}", _LEFT + offset - 11, _TOP + _SIDE + 6)
            _write(canvas, f"{step / 10:.1f}", _LEFT - 34, _TOP + _SIDE - offset - _TEXT // 2)
    _write(canvas, "precision", _LEFT - 34, _TOP - 34)
    _write(canvas, "recall", _LEFT + _SIDE // 2 - 20, _TOP + _SIDE + 34)
    _write(canvas, "AP", _LEFT + _SIDE + 58, _TOP - 34)


def _draw_curve(canvas: Pixels, line: Line, colour: Colour) -> None:
    recall = np.concatenate([[0], line.recall]).repeat(2)[1:]
    precision = np.append(line.precision.repeat(2), 0)
    corners = np.column_stack([_LEFT + recall * _SIDE, _TOP + (1 - precision) * _SIDE])
    opencv().polylines(canvas, [corners.round().astype(np.int32)], False, colour, 2)


def _write(canvas: Pixels, text: str, left: int, top: int, stand_in: str = "") -> None:
    """`stand_in` is for a text that no font can draw."""
    font = font_for(text) if text.isprintable() else None
    mask = font(text, _TEXT) if font else opencv_font(stand_in, _TEXT)
    area = canvas[top : top + _TEXT, left : left + mask.shape[1]]
    coverage = mask[:, : area.shape[1], np.newaxis] / 255
    area[:] = (coverage * _INK + (1 - coverage) * area).round()
