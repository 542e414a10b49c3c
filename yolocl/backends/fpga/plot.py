"""Draws the designs that were explored: estimated speed against DSPs."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from pathlib import Path

from yolocl.backends.fpga.boards import Chip
from yolocl.backends.fpga.estimate import Estimate

_OPENING = '<svg xmlns="http://www.w3.org/2000/svg" class="yolocl" viewBox="0 0 760 480" font-family="sans-serif">'
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 720, 60, 420
_TICKS = 4
_FITS, _TOO_LARGE = "#1565c0", "#9e9e9e"


def exploration_svg(estimates: Sequence[Estimate], chip: Chip, title: str) -> str:
    """Only designs that are faster than every smaller one are labelled."""
    most_dsps, most_fps = 2 * chip.dsps, 1.05 * max((found.fps or 0 for found in estimates), default=0) or 1

    def place(dsps: float, fps: float) -> tuple[int, int]:
        return round(_LEFT + (_RIGHT - _LEFT) * dsps / most_dsps), round(_BOTTOM - (_BOTTOM - _TOP) * fps / most_fps)

    limit, _ = place(chip.dsps, 0)
    parts = [
        _OPENING,
        '<rect width="100%" height="100%" fill="white"/>',
        _text(limit, 24, f"{title}: estimates, not synthesised", size=16),
        _text(
            limit, 44, "Blue fits the chip; grey needs too many DSPs or too much RAM. Labels are VEC_SIZE x LANE_NUM."
        ),
        f'<path d="M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}" fill="none" stroke="black"/>',
        f'<path d="M{limit} {_TOP}V{_BOTTOM}" stroke="#c62828" stroke-dasharray="5"/>',
        _text(limit, _BOTTOM + 42, f"DSPs, of which the chip has {chip.dsps}"),
        _text(_LEFT - 8, _TOP - 16, "FPS", "end"),
    ]
    for share in (tick / _TICKS for tick in range(_TICKS + 1)):
        x, y = place(share * most_dsps, share * most_fps)
        parts.append(_text(x, _BOTTOM + 18, f"{share * most_dsps:.0f}"))
        parts.append(_text(_LEFT - 8, y + 4, f"{share * most_fps:,.1f}", "end"))
    fastest = 0.0
    for found in sorted(estimates, key=lambda found: (found.resources.dsps, found.cycles)):
        x, y = place(found.resources.dsps, fps := found.fps or 0)
        parts.append(f'<circle cx="{x}" cy="{y}" r="4" fill="{_TOO_LARGE if found.resources.excess else _FITS}"/>')
        if fps > fastest + most_fps / 30:
            fastest = fps
            parts.append(_text(x - 6, y - 4, f"{found.design.vec_size}x{found.design.lane_num}", "end", 10))
    return "\n".join([*parts, "</svg>\n"])


def is_exploration_svg(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_OPENING)) == _OPENING.encode()


def _text(x: int, y: int, text: str, anchor: str = "middle", size: int = 12) -> str:
    shown = escape("".join(filter(str.isprintable, text)))
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" font-size="{size}">{shown}</text>'
