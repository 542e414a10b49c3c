"""The precision-recall plot."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.media.drawing import class_colour
from yolocl.media.images import Pixels, decode_image
from yolocl.media.lettering import font_for
from yolocl.util.plots import encode_plot, new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D
    from matplotlib.text import Text

_MOST_NAMED = 19  # as many as there are colours
_LONGEST_NAME, _LONGEST_TITLE = 24, 80


class Line(NamedTuple):
    class_id: int
    name: str
    ap: float
    recall: NDArray[np.float64]
    precision: NDArray[np.float64]  # which holds up to that recall


def plot_precision_recall(title: str, lines: Sequence[Line]) -> Pixels:
    with new_axes(6.5, 6.5) as axes:
        draw_precision_recall(axes, title, lines)
        return decode_image(encode_plot(axes, "png", dpi=120), "the plot", 3)


def draw_precision_recall(axes: Axes, title: str, lines: Sequence[Line]) -> None:
    """Of many classes, the weakest get colours and names, and the rest are grey."""
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.01), ylim=(0, 1.01))
    _write(axes.title, title[:_LONGEST_TITLE], stand_in="precision and recall")
    ranked = sorted(lines, key=lambda line: -line.ap)
    unnamed, named = ranked[:-_MOST_NAMED], ranked[-_MOST_NAMED:]
    grey = [_draw_curve(axes, line, "0.8") for line in unnamed]
    curves = [_draw_curve(axes, line, f"#{bytes(class_colour(row)[::-1]).hex()}") for row, line in enumerate(named)]
    curves += grey[:1]
    labels = [f"{len(unnamed)} more, no worse"] * len(curves)
    legend = axes.legend(curves, labels, title="AP", alignment="left", loc="upper left", bbox_to_anchor=(1.02, 1))
    for label, line in zip(legend.get_texts(), named, strict=False):
        _write(label, f"{line.ap:.1%}  {line.name[:_LONGEST_NAME]}", stand_in=f"{line.ap:.1%}  class {line.class_id}")


def _draw_curve(axes: Axes, line: Line, colour: str) -> Line2D:
    recall = np.concatenate([[0], line.recall]).repeat(2)[1:]
    return axes.plot(recall, np.append(line.precision.repeat(2), 0), color=colour)[0]


def _write(label: Text, text: str, stand_in: str) -> None:
    """`stand_in` is for a text that no font can draw."""
    from matplotlib import font_manager

    text = "".join(letter if letter.isprintable() else " " for letter in text)
    font = font_for("".join(letter for letter in text if not letter.isascii()))
    label.set_text(text if font else stand_in)
    if font and font.file:
        font_manager.fontManager.addfont(font.file)
        family = font_manager.FontProperties(fname=font.file).get_name()
        label.set_fontfamily([family, "sans-serif"])  # a font for one script may have no digits
