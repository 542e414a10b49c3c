"""The variants of Winograd's algorithm for three taps. See also kernels/cpu/winograd_variants.cl."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.graph.network import Floats

_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)


class WinogradVariant(NamedTuple):
    """One dimension of a variant. A position is a transformed input, and a plane is a transformed weight."""

    name: str  # in the kernel's enum
    outputs: int
    stride: int

    @property
    def planes(self) -> int:
        return self.outputs + 2

    @property
    def plane_of(self) -> list[int]:
        """For each position. With stride 2, all odd inputs meet the middle tap."""
        return [*range(self.planes), *[self.planes - 1] * (self.outputs - 1) * (self.stride - 1)]

    @property
    def positions(self) -> int:
        return len(self.plane_of)

    def cover(self, size: int, may_shift: bool) -> tuple[int, NDArray[np.bool_]]:
        """Where the first tile starts, and for each tile the positions that matter to `size` outputs.

        The point 0 only reaches a tile's first output, and infinity only its last. So a tile that overhangs the map
        can do without one of them, and it pays to let both ends overhang.
        """
        tiles = -(-size // self.outputs)
        start = -1 if may_shift and tiles * self.outputs - size >= 2 else 0
        outputs = start + np.arange(tiles * self.outputs).reshape(tiles, -1)
        inside = (outputs >= 0) & (outputs < size)
        finite = np.ones((tiles, self.outputs + 1 - self.stride), bool)
        return start, np.hstack([inside[:, :1], finite, inside[:, -1:], *[inside] * (self.stride - 1)])


# Tuning files hold places in this list, so add only at its end.
VARIANTS = (
    WinogradVariant("F2", 2, 1),
    WinogradVariant("F3", 3, 1),
    WinogradVariant("F4", 4, 1),
    WinogradVariant("F6", 6, 1),
    WinogradVariant("F4_STRIDED", 4, 2),
)


@cache
def weight_transform(variant: WinogradVariant) -> Floats:
    """[planes squared, 9]"""
    taps = 4 - variant.stride
    points = np.array(_POINTS[: variant.outputs + taps - 2], np.float64)
    scales = [np.prod(np.delete(point - points, index)) for index, point in enumerate(points)]
    line = np.vstack([np.vander(points, taps, increasing=True) / np.array(scales)[:, None], np.eye(taps)[-1]])
    if variant.stride == 2:
        line = np.vstack([np.insert(line, 1, 0, axis=1), [0, 1, 0]])
    return np.kron(line, line).astype(np.float32)
