"""Weights and tables, in the order in which the kernels read them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolocl.backends.fpga.design import SOURCE
from yolocl.backends.fpga.steps import GatherStep
from yolocl.backends.fpga.sweep import Sweep
from yolocl.graph.network import Network, Weights
from yolocl.plan.stages import Tensor
from yolocl.quantization.roles import filters_of
from yolocl.quantization.scales import Quantization
from yolocl.runtime.structs import Struct


def pack_filters(
    sweep: Sweep, network: Network, weights: Weights, quantization: Quantization | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The `conv` kernel's weights, [group, column, row, channel, lane], and its Epilogue structs."""
    step, design = sweep.step, sweep.design
    layer, count = network.layers[step.layer], step.sums.shape.channels
    kernel: NDArray[Any]
    columns: dict[str, Any]  # of the epilogues: a value for all filters, or one for each
    if not step.weighted:
        kernel = np.ones((count, 1, 1, 1))
        columns = {"bias": 0, "gain": 1, "negative_gain": 1, "shift": 0} if design.int8 else {"bias": 0, "slope": 1}
    elif quantization:
        columns = quantization.filters(layer, step.sums)._asdict()
        kernel = columns.pop("kernel")
    else:
        kernel, bias = filters_of(layer, step.sums, weights)
        columns = {"bias": bias, "slope": step.sums.slope}

    _, depth, height, width = kernel.shape
    packed = np.zeros((sweep.groups, width, height, sweep.vecs * design.vec_size, design.lane_num), design.dtype)
    for index, first in enumerate(sweep.first_channels.tolist()):
        group, lane = divmod(index, design.lane_num)
        start = first - sweep.bands[group] * design.vec_size
        packed[group, :, :, start : start + depth, lane] = kernel[index].T
    epilogue = Struct(SOURCE, "Int8Epilogue" if design.int8 else "FloatEpilogue")
    spare_lanes = sweep.groups * design.lane_num - count
    return packed, np.pad(epilogue.pack_columns(count, columns), (0, spare_lanes * epilogue.size))


def pack_tables(sweep: Sweep, network: Network, quantization: Quantization) -> NDArray[np.int8]:
    """[group, entry, lane]. A pass that looks nothing up reads none of it."""
    step, lanes = sweep.step, sweep.design.lane_num
    if not step.looks_up:
        return np.zeros(lanes, np.int8)
    tables = quantization.table(network.layers[step.layer], step.sums)
    return np.pad(tables, ((0, -len(tables) % lanes), (0, 0))).reshape(sweep.groups, lanes, -1).swapaxes(1, 2)


def gather_table(step: GatherStep) -> NDArray[np.int32]:
    return np.ascontiguousarray(step.arrange(_places(step.source)).transpose(1, 2, 0), np.int32)


def _places(tensor: Tensor) -> NDArray[Any]:
    """Where in the arena each of the [C, H, W] values is."""
    channels, height, width = tensor.shape
    pixels = tensor.offset + tensor.pitch * np.arange(height * width).reshape(height, width)
    return np.asarray(pixels + np.arange(channels)[:, None, None])
