"""Lays weights out in the order in which kernels/cpu/int8/gemm.cl reads them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray


def pack_panels(matrix: NDArray[Any], to: NDArray[Any], part: int, panel: int, vector: int) -> None:
    """[filter, depth, ...] to [part][panel][depth][filter of the panel], where a part has `part` vectors.

    A part's last panels are narrower, by halves. Further axes are kept: `to` is [filters * depth, ...].
    """
    depth, first = matrix.shape[1], 0
    while first < len(matrix):
        end, width = min(first + part * vector, len(matrix)), panel * vector
        while first < end:
            stop = end - (end - first) % width
            panels = matrix[first:stop].reshape(-1, width, *matrix.shape[1:]).swapaxes(1, 2)
            to[first * depth : stop * depth].reshape(panels.shape)[...] = panels
            first, width = stop, width // 2


def operand_type(pack: int) -> type[np.signedinteger[Any]]:
    return np.int8 if pack == 4 else np.int16
