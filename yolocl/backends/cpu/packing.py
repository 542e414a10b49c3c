"""Lays weights out in the order in which kernels/cpu/gemm.cl reads them."""

from __future__ import annotations

import numpy as np

from yolocl.backends.cpu.machine import Machine
from yolocl.graph.network import Floats


def padded(array: Floats, *shape: int) -> Floats:
    """`array` with zeros added to its first axes."""
    if array.shape[: len(shape)] == shape:
        return array
    result = np.zeros((*shape, *array.shape[len(shape) :]), np.float32)
    result[tuple(slice(size) for size in array.shape)] = array
    return result


def pack(matrix: Floats, to: Floats, part: int, machine: Machine) -> None:
    """[filter, depth, ...] to [part][chunk][panel][depth][filter of the panel], where a part has `part` vectors.

    Further axes are kept: `to` is [filters * depth, ...].
    """
    start, width = 0, machine.panel * machine.vector
    for first in range(0, len(matrix), part * machine.vector):
        filters = matrix[first : first + part * machine.vector]
        whole = len(filters) // width * width
        for depth in range(0, matrix.shape[1], machine.chunk):
            chunk = filters[:, depth : depth + machine.chunk]
            for panels in (chunk[:whole].reshape(-1, width, *chunk.shape[1:]), chunk[None, whole:]):
                ordered = panels.swapaxes(1, 2)
                stop = start + ordered.shape[0] * ordered.shape[1] * ordered.shape[2]
                to[start:stop].reshape(ordered.shape)[...] = ordered
                start = stop
