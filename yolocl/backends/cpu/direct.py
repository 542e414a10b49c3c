"""Schedules and tasks for direct convolution, in kernels/cpu/direct.cl."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from yolocl.backends.cpu.machine import CACHE_LINE, Machine
from yolocl.backends.cpu.packing import pack, padded
from yolocl.backends.cpu.tasks import SOURCE, TaskList, epilogue_fields
from yolocl.engine.workspace import window_fields
from yolocl.graph.network import Floats
from yolocl.plan.stages import Conv
from yolocl.plan.target import NARROW_SPAN, round_up
from yolocl.runtime.structs import Fields, Struct

_ARGS = Struct(SOURCE, "DirectArgs")
_RUN = 48  # pixels


class DirectSchedule(NamedTuple):
    bands: int  # of the result's lines
    part: int  # vectors of filters in one item


class _GemmRows(NamedTuple):
    """The rows of the GEMM's left operand: one for each output pixel."""

    input_mode: Literal["IN_PLACE", "IM2COL", "STRIP"]
    channels: int  # of one tap
    depth: int


def schedules(conv: Conv, batch: int, machine: Machine) -> list[DirectSchedule]:
    """Workers divide the larger operand between them. Bands fit the cache, unless the weights would come too often."""
    rows, (filters, height, width) = _rows_of(conv), conv.shape
    vectors, lines = machine.vectors(filters // conv.groups), height // (2 if conv.pooled else 1)
    pixels, panels = height * width, -(-vectors // machine.panel)

    def bands_for(part: int, share: int) -> int:
        held = min(rows.depth, machine.chunk) if rows.input_mode == "IN_PLACE" else rows.depth
        fitting = machine.cache // share // (held + part * machine.vector)
        return min(-(-pixels // max(fitting, 48)), lines)

    by_lines = [DirectSchedule(machine.even_count(bands_for(vectors, share), lines), vectors) for share in (2, 4, 8)]
    parts = [-(-panels // machine.even_count(count * machine.workers, panels)) * machine.panel for count in (1, 2)]
    by_filters = [DirectSchedule(bands_for(part, 1), part) for part in parts]
    by_both = [DirectSchedule(machine.even_count(bands_for(part, 2), lines), part) for part in parts]
    if lines * batch * conv.groups >= 4 * machine.workers and pixels * batch > filters // conv.groups:
        return by_lines + by_filters + by_both
    return (by_filters + by_both if panels >= machine.workers else by_both + by_filters) + by_lines


def add_direct(tasks: TaskList, conv: Conv, schedule: DirectSchedule) -> None:
    machine, workspace, rows, window = tasks.machine, tasks.workspace, _rows_of(conv), conv.window
    (filters, height, width), side = conv.shape, 2 if conv.pooled else 1
    vectors = machine.vectors(filters // conv.groups)
    half = tasks.stores_half(conv.weight_count)
    weights, bias = store_weights(tasks, conv, schedule.part, half)
    band_pixels = -(-height // side // schedule.bands) * side * width
    patch = 0 if conv.output else round_up(band_pixels * schedule.part * machine.vector, CACHE_LINE)
    strip = ((width - 1) * window.stride[1] + window.size[1]) * window.size[0] * rows.channels + 4
    copied = {"IN_PLACE": 0, "IM2COL": band_pixels * rows.depth, "STRIP": strip}[rows.input_mode]
    streamed = rows.depth * schedule.part * machine.vector <= machine.cache // 4 and conv.source.pitch < 2 * rows.depth
    args = {
        "epilogue": epilogue_fields(workspace, conv),
        "source": workspace.tensor_fields(conv.source),
        "window": window_fields(window),
        **rows._asdict(),
        "split": split_fields(conv.groups, vectors, schedule),
        "run": _RUN if streamed else 0,
        "weights": weights,
        "half_weights": half,
        "bias": bias,
        "im2col_at": patch,
    }
    tasks.add({"DIRECT": conv.groups * -(-vectors // schedule.part) * schedule.bands}, _ARGS, args, patch + copied)


def split_fields(groups: int, vectors: int, schedule: DirectSchedule) -> Fields:
    return {"groups": groups, "group_vectors": vectors, "part_vectors": schedule.part, "bands": schedule.bands}


def store_weights(tasks: TaskList, conv: Conv, part: int, half: bool) -> tuple[int, int]:
    """The places of the weights and of the bias."""
    machine, rows = tasks.machine, _rows_of(conv)
    filters = round_up(conv.shape.channels, machine.vector)
    size, group = filters * rows.depth, filters // conv.groups
    bias = np.zeros(filters, np.float32)

    def write(to: Floats) -> None:
        kernel, bias[: conv.shape.channels] = tasks.filters(conv)
        order = (0, 3, 2, 1) if rows.input_mode == "STRIP" else (0, 2, 3, 1)
        matrix = padded(kernel, filters, rows.channels).transpose(order).reshape(filters, -1)
        matrix = padded(matrix, filters, rows.depth)
        for first in range(0, filters, group):
            pack(matrix[first : first + group], to[first * rows.depth :], part, machine)

    return tasks.reserve_weights(size, half, write), tasks.reserve(filters, lambda to: np.copyto(to, bias))


def is_pointwise(conv: Conv) -> bool:
    window = conv.window
    same_size = conv.shape[1:] == conv.source.shape[1:]
    return same_size and (window.size, window.stride, window.before) == ((1, 1), (1, 1), (0, 0))


def _rows_of(conv: Conv) -> _GemmRows:
    channels = round_up(conv.depth, 4)
    if is_pointwise(conv):
        return _GemmRows("IN_PLACE", channels, channels)
    if conv.source.shape.channels <= NARROW_SPAN and conv.window.dilation == 1:
        return _GemmRows("STRIP", conv.depth, round_up(conv.depth * conv.window.taps, 4))
    return _GemmRows("IM2COL", channels, channels * conv.window.taps)
