"""Schedules and tasks for Winograd convolution, in kernels/cpu/winograd.cl."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.backends.cpu.machine import CACHE_LINE, spread_pitch
from yolocl.backends.cpu.packing import pack, padded
from yolocl.backends.cpu.tasks import SOURCE, TaskList, epilogue_fields
from yolocl.backends.cpu.winograd_variants import VARIANTS, WinogradVariant, weight_transform
from yolocl.graph.network import Floats
from yolocl.plan.stages import Conv
from yolocl.plan.target import NARROW_SPAN, round_up
from yolocl.runtime.structs import Fields, Struct

_PLANE = Struct(SOURCE, "Plane")
_STABLE_IN_HALF = ("F2", "F3")  # larger tiles multiply the rounding error of a transformed weight many times


class WinogradSchedule(NamedTuple):
    variant: int  # in VARIANTS
    blocks: int  # of one image's tiles, or 0 to take the whole batch through each step together
    part: int  # vectors of filters that are multiplied together


class WinogradTiling(NamedTuple):
    top: int
    left: int
    across: int
    needed: NDArray[np.bool_]  # [tile, position]

    @property
    def tiles(self) -> int:
        return len(self.needed)


def variants_for(conv: Conv) -> list[WinogradVariant]:
    window = conv.window
    if window.size != (3, 3) or window.dilation != 1 or conv.groups != 1 or conv.depth <= NARROW_SPAN:
        return []
    return [
        variant
        for variant in VARIANTS
        if window.stride == (variant.stride,) * 2 and not (conv.pooled and variant.outputs % 2)
    ]


def tiling_of(conv: Conv, variant: WinogradVariant) -> WinogradTiling:
    (top, down), (left, across) = (variant.cover(size, conv.pooled is None) for size in conv.shape[1:])
    needed = down[:, None, :, None] & across[None, :, None, :]
    return WinogradTiling(top, left, len(across), needed.reshape(-1, variant.positions**2))


def add_winograd(tasks: TaskList, conv: Conv, schedule: WinogradSchedule) -> None:
    variant, depth = VARIANTS[schedule.variant], round_up(conv.depth, 4)
    half = variant.name in _STABLE_IN_HALF and tasks.stores_half(variant.planes**2 * depth * conv.shape.channels)
    weights, bias = _store_weights(tasks, conv, schedule, half)
    fields = {
        "epilogue": epilogue_fields(tasks.workspace, conv),
        "weights": weights,
        "half_weights": half,
        "bias": bias,
    }
    schedule_winograd(tasks, conv, schedule, depth, fields)


def schedule_winograd(tasks: TaskList, conv: Conv, schedule: WinogradSchedule, depth: int, fields: Fields) -> None:
    """The tasks in any number format. `depth` counts words, and `fields` are the format's own arguments."""
    machine, workspace, variant = tasks.machine, tasks.workspace, VARIANTS[schedule.variant]
    tiling, blocks, part = tiling_of(conv, variant), schedule.blocks, schedule.part
    vectors, struct = machine.vectors(conv.shape.channels), _args_struct(tasks.source)
    pitches = (
        spread_pitch(round_up(depth, machine.vector)),
        spread_pitch((part if blocks else vectors) * machine.vector),
    )
    patch = round_up(variant.outputs**2 * pitches[1] * 5 // 4, CACHE_LINE)  # a tile's sums, and in int8 its bytes
    if blocks:
        layout = _Layout(variant, np.ones_like(tiling.needed[:1]), -(-tiling.tiles // blocks))
    else:
        layout = _Layout(variant, tiling.needed, workspace.batch)
    input_firsts, input_places, middle = layout.place(patch if blocks else 0, pitches[0])
    product_firsts, product_places, end = layout.place(middle, pitches[1])
    planes = {"first_input": input_firsts, "first_product": product_firsts, "rows": layout.rows}
    plane_count = variant.planes**2
    tables = {
        "planes": tasks.store_structs(_PLANE.pack_columns(plane_count, planes)),
        "input_places": tasks.store(input_places),
        "product_places": tasks.store(product_places),
    }
    args = {
        **fields,
        "source": workspace.tensor_fields(conv.source),
        "variant": variant.name,
        "stride": variant.stride,
        "top": tiling.top,
        "left": tiling.left,
        "in_top": tiling.top * variant.stride - conv.window.before[0],
        "in_left": tiling.left * variant.stride - conv.window.before[1],
        "across": tiling.across,
        "tiles": tiling.tiles,
        "blocks": blocks,
        "depth": depth,
        "vectors": vectors,
        "part_vectors": part,
        "input_pitch": pitches[0],
        "product_pitch": pitches[1],
        "plane_count": plane_count,
        **tables,
        "zeros": tasks.store(np.zeros(pitches[0])),
    }
    if blocks:
        tasks.add({"WINOGRAD_BLOCKS": blocks}, struct, args, end)
    else:
        items = {
            "WINOGRAD_INPUT": tiling.tiles,
            "WINOGRAD_GEMM": plane_count * -(-vectors // part),
            "WINOGRAD_OUTPUT": tiling.tiles,
        }
        tasks.add(items, struct, args, patch, end)


@cache
def _args_struct(source: str) -> Struct:
    return Struct(source, "WinogradArgs")


class _Layout:
    """The rows of `repeats` copies of some tiles. Each tile has a spare row for the positions that it leaves out."""

    def __init__(self, variant: WinogradVariant, needed: NDArray[np.bool_], repeats: int) -> None:
        line = np.array(variant.plane_of)
        self._planes = (line[:, None] * variant.planes + line).reshape(-1)  # of each position
        self._needed = np.tile(needed, (repeats, 1))
        self._repeats = repeats
        self.rows = np.bincount(self._planes, needed.sum(axis=0)).astype(int)  # of each plane, in one copy

    def place(self, start: int, pitch: int) -> tuple[NDArray[np.int64], NDArray[np.int64], int]:
        """Where each plane starts, where each [tile, position] is, and where all of it ends."""
        # With an odd number of cache lines in each plane, a tile's rows fall into different sets of the cache.
        sizes = (-(-self.rows * self._repeats * pitch // CACHE_LINE) | 1) * CACHE_LINE
        firsts, spare = start + np.cumsum(sizes) - sizes, start + int(sizes.sum())
        places = np.empty(self._needed.shape, np.int64)
        for plane, first in enumerate(firsts):
            needed = self._needed[:, self._planes == plane]
            places[:, self._planes == plane] = first + (needed.cumsum().reshape(needed.shape) - 1) * pitch
        spares = spare + np.arange(len(places))[:, None] * pitch
        return firsts, np.where(self._needed, places, spares), round_up(spare + len(places) * pitch, CACHE_LINE)


def _store_weights(tasks: TaskList, conv: Conv, schedule: WinogradSchedule, half: bool) -> tuple[int, int]:
    """The places of the weights and of the bias."""
    machine, transform = tasks.machine, weight_transform(VARIANTS[schedule.variant])
    depth, filters = round_up(conv.depth, 4), round_up(conv.shape.channels, machine.vector)
    size, bias = len(transform) * filters * depth, np.zeros(filters, np.float32)

    def write(to: Floats) -> None:
        kernel, bias[: conv.shape.channels] = tasks.filters(conv)
        taps = np.empty((filters * depth, 9), np.float32)
        pack(padded(kernel, filters, depth).reshape(filters, depth, 9), taps, schedule.part, machine)
        step = schedule.part * machine.vector * depth if schedule.blocks else len(taps)
        for first in range(0, len(taps), step):
            run = taps[first : first + step]
            planes = to[first * len(transform) :][: len(transform) * len(run)]
            np.matmul(transform, run.T, out=planes.reshape(len(transform), -1))

    return tasks.reserve_weights(size, half, write), tasks.reserve(filters, lambda to: np.copyto(to, bias))
