"""What every plot shares. Matplotlib is imported when one is drawn."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STYLE = {
    "text.parse_math": False,  # a name such as $x$ is text
    "svg.fonttype": "none",  # text stays text, and the viewer finds the fonts
    "svg.hashsalt": "yolocl",  # the same plot gives the same file
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "0.9",
    "legend.frameon": False,
}


@contextmanager
def new_axes(width: float, height: float) -> Iterator[Axes]:
    """Axes on a figure of that many inches. Draw and encode within the block, where no matplotlibrc applies."""
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Glyph .* missing|Matplotlib currently does not support"
        )  # in an SVG's layout
        yield Figure((width, height)).add_subplot()


def encode_plot(axes: Axes, kind: str, **options: Any) -> bytes:
    """A "png" or "svg" file, just large enough for all that is drawn."""
    figure, file = axes.figure.figure, io.BytesIO()
    figure.savefig(file, format=kind, bbox_inches="tight", pad_inches=0.25, **options)
    return file.getvalue()
