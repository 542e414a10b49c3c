"""Weights and tables, in the order in which the kernels read them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolocl.backends.fpga.steps import Gather
from yolocl.backends.fpga.sweep import Sweep
from yolocl.graph.network import Network, Weights
from yolocl.plan.stages import Tensor
from yolocl.quantization.roles import filters_of
from yolocl.quantization.scales import Quantization


def pack_filters(
    sweep: Sweep, network: Network, weights: Weights, quantization: Quantization | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The `conv` kernel's weights, [group, column, row, channel, lane], and its Finish structs."""
    step, design = sweep.step, sweep.design
    layer, count = network.layers[step.layer], step.sums.shape.channels
    kernel: NDArray[Any]
    finish: list[Any]
    if not step.weighted:
        kernel, finish = np.ones((count, 1, 1, 1)), [0, 1, 1, 0] if design.int8 else [0, 1]
    elif quantization:
        kernel, *finish = quantization.filters(layer, step.sums)
    else:
        kernel, bias = filters_of(layer, step.sums, weights)
        finish = [bias, step.sums.slope]

    _, depth, rows, columns = kernel.shape
    packed = np.zeros((sweep.groups, columns, rows, sweep.vecs * design.vec_size, design.lane_num), design.dtype)
    for index, first in enumerate(sweep.first_channels.tolist()):
        group, lane = divmod(index, design.lane_num)
        start = first - sweep.bands[group] * design.vec_size
        packed[group, :, :, start : start + depth, lane] = kernel[index].T
    finishes = np.zeros((sweep.groups * design.lane_num, len(finish)), np.int32 if design.int8 else np.float32)
    for field, values in enumerate(finish):
        finishes[:count, field] = values
    return packed, finishes


def gather_table(step: Gather) -> NDArray[np.int32]:
    return np.ascontiguousarray(step.arrange(_places(step.source)).transpose(1, 2, 0), np.int32)


def _places(tensor: Tensor) -> NDArray[Any]:
    """Where in the arena each of the [C, H, W] values is."""
    channels, height, width = tensor.shape
    pixels = tensor.offset + tensor.pitch * np.arange(height * width).reshape(height, width)
    return np.asarray(pixels + np.arange(channels)[:, None, None])
