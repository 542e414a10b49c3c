"""The plots: precision against recall, and F1 against the threshold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.evaluation.f1 import F1Curve
from yolocl.evaluation.scores import Scores
from yolocl.media.drawing import class_colour
from yolocl.media.images import Pixels, decode_image
from yolocl.media.lettering import font_for
from yolocl.util.plots import encode_plot, new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D
    from matplotlib.text import Text

_MOST_NAMED = 19  # as many as there are colours
_MOST_GREY, _MOST_STEPS = 80, 200  # these bound the size of an SVG
_LONGEST_NAME, _LONGEST_TITLE = 24, 80


class ClassCurves(NamedTuple):
    class_id: int
    name: str
    ap: float
    recall: NDArray[np.float64]
    precision: NDArray[np.float64]  # which holds up to that recall
    f1: F1Curve | None = None


def class_curves(scores: Scores, names: Sequence[str]) -> list[ClassCurves]:
    labelled = ((i, scores.classes[i]) for i in scores.labelled)
    return [ClassCurves(i, names[i], one.ap, *one.curve, one.f1) for i, one in labelled]


def plot_precision_recall(title: str, classes: Sequence[ClassCurves]) -> Pixels:
    with new_axes(6.5, 6.5) as axes:
        draw_precision_recall(axes, title, classes)
        return decode_image(encode_plot(axes, "png", dpi=120), "the plot", 3)


def svg_plots(classes: Sequence[ClassCurves], overall: F1Curve) -> tuple[bytes, bytes]:
    """Precision and recall, and F1. A class has the same colour in both."""
    with new_axes(4.6, 4.6) as first, new_axes(4.6, 4.6) as second:
        draw_precision_recall(first, "", classes, viewer_has_fonts=True)
        _draw_f1(second, classes, overall)
        bare = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        return encode_plot(first, "svg", metadata=bare), encode_plot(second, "svg", metadata=bare)


def draw_precision_recall(
    axes: Axes, title: str, classes: Sequence[ClassCurves], *, viewer_has_fonts: bool = False
) -> None:
    """Of many classes, the weakest get colours and names, and the rest are grey."""
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.01), ylim=(0, 1.01))
    _write(axes.title, _one_line(title, _LONGEST_TITLE), stand_in="precision and recall")
    unnamed, named = _ranked(classes)
    grey = [_draw_curve(axes, one, "0.8") for one in unnamed]
    curves = [_draw_curve(axes, one, _colour(row)) for row, one in enumerate(named)] + grey[:1]
    legend = _legend(axes, "AP", curves, f"{len(classes) - len(named)} more, no worse")
    for label, one in zip(legend, named, strict=False):
        text = f"{one.ap:.1%}  {_one_line(one.name, _LONGEST_NAME)}"
        if viewer_has_fonts:
            label.set_text(text)
        else:
            _write(label, text, stand_in=f"{one.ap:.1%}  class {one.class_id}")


def _draw_f1(axes: Axes, classes: Sequence[ClassCurves], overall: F1Curve) -> None:
    axes.set(xlabel="confidence threshold", ylabel="F1", xlim=(0, 1.01), ylim=(0, 1.01))
    unnamed, named = ([(one.name, one.f1) for one in part if one.f1] for part in _ranked(classes))
    for _, f1 in unnamed:
        axes.plot(f1.thresh, f1.f1, color="0.8")
    curves = []
    for row, (_, f1) in enumerate(named := [*named, ("all classes", overall)]):
        colour, width = ("black", 2.5) if f1 is overall else (_colour(row), 1.5)
        curves += axes.plot(f1.thresh, f1.f1, color=colour, linewidth=width)
        if f1.best_thresh is not None and f1.best_f1:
            axes.plot(f1.best_thresh, f1.best_f1, "o", color=colour, clip_on=False)
    for label, (name, f1) in zip(_legend(axes, "best F1", curves, "all"), named, strict=True):
        label.set_text(f"{f1.best_f1:.1%}  {_one_line(name, _LONGEST_NAME)}")


def _ranked(classes: Sequence[ClassCurves]) -> tuple[list[ClassCurves], list[ClassCurves]]:
    """An even sample of the grey ones, and the named ones."""
    ranked = sorted(classes, key=lambda one: -one.ap)
    return ranked[: -_MOST_NAMED : 1 + len(ranked) // (_MOST_GREY + 1)], ranked[-_MOST_NAMED:]


def _legend(axes: Axes, title: str, curves: Sequence[Line2D], text: str) -> list[Text]:
    """Its texts are set afterwards, since a legend leaves out a label that starts with an underscore."""
    labels = [text] * len(curves)
    return axes.legend(curves, labels, title=title, alignment="left", loc="upper left", bbox_to_anchor=(1.02, 1)).texts


def _colour(row: int) -> str:
    return f"#{bytes(class_colour(row)[::-1]).hex()}"


def _draw_curve(axes: Axes, one: ClassCurves, colour: str) -> Line2D:
    kept = np.unique(np.linspace(0, len(one.recall) - 1, min(len(one.recall), _MOST_STEPS)).round().astype(int))
    recall = np.concatenate([[0], one.recall[kept]]).repeat(2)[1:]
    return axes.plot(recall, np.append(one.precision[kept].repeat(2), 0), color=colour)[0]


def _one_line(text: str, longest: int) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text[:longest])


def _write(label: Text, text: str, stand_in: str) -> None:
    """`stand_in` is for a text that no font can draw."""
    from matplotlib import font_manager

    font = font_for("".join(letter for letter in text if not letter.isascii()))
    label.set_text(text if font else stand_in)
    if font and font.file:
        font_manager.fontManager.addfont(font.file)
        family = font_manager.FontProperties(fname=font.file).get_name()
        label.set_fontfamily([family, "sans-serif"])  # a font for one script may have no digits
