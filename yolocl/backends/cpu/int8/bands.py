"""What direct and depthwise convolution share: how a band of the input is staged, and how many bands there are."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.backends.cpu.direct import DirectSchedule
from yolocl.plan.stages import Conv

_ITEM = 600  # cycles


class BandLayout(NamedTuple):
    """As in kernels/cpu/int8/direct.cl."""

    row_width: int
    phases: int
    halo: int

    @classmethod
    def of(cls, conv: Conv) -> BandLayout:
        window, left = conv.window, conv.window.before[1]
        reach = [(size - 1) * window.dilation + 1 for size in window.size]
        needed = (conv.shape.width - 1) * window.stride[1] + reach[1]
        row_width = max(-(-max(left + conv.source.shape.width, needed - left) // window.stride[1]), conv.shape.width)
        return cls(row_width, min(window.stride[0], reach[0]), (reach[0] - 1) // window.stride[0])

    def rows(self, conv: Conv, lines: int) -> int:
        return (lines - 1) * self.row_width + conv.shape.width


def line_offsets(conv: Conv, phase_size: int, line_size: int) -> NDArray[np.int64]:
    """Of a window's lines from its start."""
    line, phase = np.divmod(np.arange(conv.window.size[0]) * conv.window.dilation, conv.window.stride[0])
    return np.asarray(phase * phase_size + line * line_size)


def tallest_band(conv: Conv, bands: int) -> int:
    side = 2 if conv.pooled else 1
    return -(-conv.shape.height // side // bands) * side


def schedule_costs(
    conv: Conv, copies: int, vectors: int, parts: Iterable[int], workers: int, cycles: Callable[[int, int, int], float]
) -> dict[DirectSchedule, float]:
    """Cycles, summed over all cores, for so many `copies` of the work: the images times the groups.

    `cycles` are those of one item, given its lines, its part, and how many of its worker's items have that part.
    """
    most = conv.shape.height // (2 if conv.pooled else 1)
    counts = {min(count << power, most) for power in range(10) for count in (1, workers, 3 * workers)}
    costs = {}
    for part in sorted({min(part, vectors) for part in parts}, reverse=True):
        for bands in sorted(counts):
            turns, tallest = -(-copies * bands * -(-vectors // part) // workers), tallest_band(conv, bands)
            share = 1 if turns == 1 else conv.shape.height / bands / tallest
            item = cycles(tallest, part, min(turns, bands)) * share + _ITEM
            costs[DirectSchedule(bands, part)] = item * turns * workers
    return costs
