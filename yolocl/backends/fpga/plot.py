"""Draws the designs that were explored: estimated speed against DSPs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from yolocl.backends.fpga.estimate import Estimate
from yolocl.backends.fpga.resources import Chip
from yolocl.util.plots import encode_plot, new_axes

_CREATOR = "yolocl info --plot"
_OPENING_IN_0_1 = b'<svg xmlns="http://www.w3.org/2000/svg" class="yolocl" viewBox="0 0 760 480"'
_HEADER_BYTES = 2048
_KINDS = (("fits", "fits the chip", "#1565c0"), ("too-large", "needs too many DSPs or too much RAM", "#9e9e9e"))


def exploration_svg(estimates: Sequence[Estimate], chip: Chip, title: str) -> str:
    """Only designs that are faster than every smaller one are labelled."""
    most_fps = 1.08 * max((found.fps or 0 for found in estimates), default=0) or 1
    with new_axes(9, 5.5) as axes:
        axes.set_title(f"{''.join(filter(str.isprintable, title))}: estimates, not synthesised")
        axes.set(xlabel="DSPs", ylabel="FPS", xlim=(0, 2.04 * chip.dsps), ylim=(0, most_fps))
        for too_large, (name, meaning, colour) in enumerate(_KINDS):
            chosen = [found for found in estimates if bool(found.resources.excess) == too_large]
            dsps, rates = [found.resources.dsps for found in chosen], [found.fps or 0 for found in chosen]
            axes.plot(dsps, rates, "o", color=colour, label=meaning, gid=name)
        axes.axvline(chip.dsps, color="#c62828", linestyle="--", label=f"the chip's {chip.dsps} DSPs")
        fastest = 0.0
        for found in sorted(estimates, key=lambda found: (found.resources.dsps, found.cycles)):
            if (fps := found.fps or 0) > fastest + most_fps / 30:
                fastest, sizes = fps, f"{found.design.vec_size}x{found.design.lane_num}"
                axes.annotate(
                    sizes, (found.resources.dsps, fps), (-4, 3), textcoords="offset points", ha="right", size=8
                )
        axes.legend(title="Labels are VEC_SIZE x LANE_NUM", loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=3)
        return encode_plot(axes, "svg", metadata={"Creator": _CREATOR, "Date": None}).decode()


def is_exploration_svg(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    return f"<dc:title>{_CREATOR}</dc:title>".encode() in header or header.startswith(_OPENING_IN_0_1)
