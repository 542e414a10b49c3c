"""Turns a layer's trained values into the plain filters that a stage convolves with."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from yolocl.graph.layers import Window
from yolocl.graph.network import BATCH_NORM_EPSILON, Floats, Parameters


class Filters(NamedTuple):
    """Weights with batch norm folded in."""

    kernel: Floats  # [filters, channels / groups, kh, kw]
    bias: Floats


def fold(kernel: Floats, parameters: Parameters) -> Filters:
    """Fold the layer's batch norm, if any, into `kernel`, which is [filters, channels, kh, kw]."""
    norm = parameters.norm
    if norm is None:
        return Filters(kernel, parameters.bias)
    gain = norm.scale / np.sqrt(norm.variance.astype(np.float64) + BATCH_NORM_EPSILON)
    bias = parameters.bias - norm.mean * gain
    return Filters(kernel * gain.astype(np.float32).reshape(-1, 1, 1, 1), bias.astype(np.float32))


def binarize(filters: Filters) -> Filters:
    """XNOR filters for an input of 0 or 2 in place of -1 or 1, in which zero padding stands for -1."""
    magnitude = np.abs(filters.kernel).mean(axis=(1, 2, 3), keepdims=True, dtype=np.float64)
    kernel = np.where(filters.kernel > 0, magnitude, -magnitude)
    return Filters(kernel.astype(np.float32), (filters.bias - kernel.sum(axis=(1, 2, 3))).astype(np.float32))


def aligned_groups(groups: int, channels: int, filters: int, vector: int) -> int:
    """The most groups into which these can be merged so that each has whole vectors of channels and filters."""
    fitting = (n for n in range(groups, 1, -1) if groups % n == 0)
    return next((n for n in fitting if channels % (n * vector) == 0 and filters % (n * vector) == 0), 1)


def merge_groups(filters: Filters, merged: int) -> Filters:
    """Join each run of `merged` groups into one, with a block-diagonal kernel. `filters.kernel` is [groups, ...]."""
    groups, count, depth, height, width = filters.kernel.shape
    if merged == 1:
        return Filters(filters.kernel.reshape(-1, depth, height, width), filters.bias)
    kernel = np.zeros((groups, count, merged, depth, height, width), np.float32)
    every = np.arange(groups)
    kernel[every, :, every % merged] = filters.kernel
    return Filters(kernel.reshape(groups * count, merged * depth, height, width), filters.bias)


def blur(window: Window, channels: int) -> Filters:
    line = np.array([1, 2, 1] if window.size[0] == 3 else [1, 1], np.float32)
    kernel = np.outer(line, line) / line.sum() ** 2
    return Filters(np.tile(kernel, (channels, 1, 1, 1)), np.zeros(channels, np.float32))
