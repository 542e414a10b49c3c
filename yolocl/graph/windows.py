"""The reference for everything that slides a window: convolution, pooling and blurring."""

from __future__ import annotations

from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from yolocl.graph.layers import Shape, Window
from yolocl.graph.network import Floats

_BAND_VALUES = 1 << 22  # a convolution unrolls about this many input values at a time


def patches(x: Floats, window: Window, output: Shape, outside: float) -> Floats:
    """A view [C, kh, kw, oh, ow] of what each tap of each output pixel reads."""
    spans = [(size - 1) * window.dilation + 1 for size in window.size]
    padding = [(0, 0)]
    for axis in (0, 1):
        end = (output[axis + 1] - 1) * window.stride[axis] - window.before[axis] + spans[axis]
        padding.append((window.before[axis], max(0, end - x.shape[axis + 1])))
    padded = np.pad(x, padding, constant_values=outside) if np.any(padding) else x
    view = sliding_window_view(padded, (1, *spans))[:, :: window.stride[0], :: window.stride[1], 0]
    taps = view[:, : output.height, : output.width, :: window.dilation, :: window.dilation]
    return taps.transpose(0, 3, 4, 1, 2)


def convolve(x: Floats, kernel: Floats, window: Window, output: Shape, outside: float = 0.0) -> Floats:
    """`kernel` is [filters, C / groups, kh, kw]."""
    groups = len(x) // kernel.shape[1]
    matrices = kernel.reshape(groups, output.channels // groups, -1)
    view = patches(x, window, output, outside)
    result = np.empty(output, np.float32)
    rows = max(1, _BAND_VALUES // (len(x) * window.taps * output.width))
    for top in range(0, output.height, rows):
        columns = np.ascontiguousarray(view[:, :, :, top : top + rows]).reshape(groups, matrices.shape[2], -1)
        result[:, top : top + rows] = (matrices @ columns).reshape(output.channels, -1, output.width)
    return result


def convolve_locally(x: Floats, kernel: Floats, window: Window, output: Shape) -> Floats:
    """`kernel` is [oh, ow, filters, C, kh, kw]."""
    columns = patches(x, window, output, 0.0).reshape(-1, output.pixels).T
    products = kernel.reshape(output.pixels, output.channels, -1) @ columns[:, :, None]
    return products[:, :, 0].T.reshape(output)


def max_pool(x: Floats, window: Window, output: Shape) -> Floats:
    view = patches(x, window, output, -np.inf)
    return reduce(np.maximum, (view[:, row, column] for row, column in np.ndindex(window.size)))


def mean_pool(x: Floats, window: Window, output: Shape) -> Floats:
    sums = patches(x, window, output, 0.0).sum(axis=(1, 2), dtype=np.float64)
    inside = patches(np.ones_like(x[:1]), window, output, 0.0).sum(axis=(1, 2), dtype=np.float64)
    means: Floats = (sums / inside).astype(np.float32)
    return means


def blur(x: Floats, window: Window, output: Shape) -> Floats:
    line = np.array([0.25, 0.5, 0.25] if window.size == (3, 3) else [0.5, 0.5], np.float32)
    return convolve(x, np.tile(np.outer(line, line), (len(x), 1, 1, 1)), window, output)
