"""The tile in which a separable block runs, and a guess at whether that beats running its stages apart.

Times are in clock cycles of one compute unit. The constants are counted from the kernel's instructions and from the
latencies of a large desktop GPU. They are not fitted to measurements.
"""

from __future__ import annotations

from functools import cache
from itertools import product
from typing import NamedTuple

from yolocl.backends.gpu.layer_kernels import RUNS, LayerKernels, vectors_of
from yolocl.backends.gpu.tiling import VECTOR
from yolocl.graph.layers import Shape, Window
from yolocl.plan.blocks import Separable, stages_of
from yolocl.plan.stages import Depthwise, Stage, Tensor
from yolocl.plan.target import round_up

_HEIGHTS = (1, 2, 4, 8, 12, 16)
_WIDTHS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 13, 16, 20, 32)
_SLICES = (1, 2, 4, 8, 16)

_LANES = 128  # instructions of work-items in a cycle
_WARP = 32  # work-items that run in step
_RESIDENT_GROUPS = 3
_BYTES_PER_CYCLE = 14  # of global memory
_WEIGHT_BYTES_PER_CYCLE = 40  # from the last cache

# Instructions of one work-item, and the cycles that it waits for its loads.
_LOAD = 16  # a vector
_PRODUCTS = 100  # four pixels by four filters by four channels
_INDEXING = 60
_LATENCY = 300


class SeparableTile(NamedTuple):
    height: int
    width: int
    run: int
    slices: int

    def count(self, shape: Shape) -> int:
        return -(-shape.height // self.height) * -(-shape.width // self.width)


class BlockShape(NamedTuple):
    window: Window
    inputs: int  # vectors, as are the others. It is 0 without an expansion
    channels: int
    filters: int

    @classmethod
    def of(cls, block: Separable) -> BlockShape:
        inputs = vectors_of(block.expansion.source) if block.expansion else 0
        filters = block.projection.writes[0].span // VECTOR
        return cls(block.depthwise.window, inputs, vectors_of(block.depthwise.output), filters)

    def patch_pixels(self, tile: SeparableTile) -> int:
        (height, width), (down, across) = self.window.size, self.window.stride
        return ((tile.height - 1) * down + height) * ((tile.width - 1) * across + width)

    def local_vectors(self, tile: SeparableTile) -> int:
        pixels = tile.height * tile.width
        return pixels * (self.channels | 1) + max(
            self.patch_pixels(tile) * self.channels, tile.slices * pixels * self.filters
        )


def choose_tile(block: Separable, kernels: LayerKernels, gemm_speedup: float) -> SeparableTile | None:
    """None if no tile fits, or if the block would be faster in parts.

    `gemm_speedup` is how much faster than the portable kernels the backend runs a 1x1 convolution by itself.
    """
    apart = [_cycles_alone(stage, kernels, gemm_speedup) for stage in stages_of(block)]
    rivals = [sum(apart)]
    if block.expansion:
        rivals.append(apart[0] + _best(block._replace(expansion=None), kernels)[0])
    cycles, tile = _best(block, kernels)
    return tile if cycles < min(rivals) else None


def _best(block: Separable, kernels: LayerKernels) -> tuple[float, SeparableTile | None]:
    workspace, stages = kernels.workspace, stages_of(block)
    resident = min(kernels.groups_per_unit, _RESIDENT_GROUPS)
    device = workspace.context.compute_units, resident, kernels.group_size, kernels.local_vectors
    cycles, tile = _search(BlockShape.of(block), block.projection.shape, workspace.batch, *device)
    moved = _cycles_to_move([*stages[0].reads, *stages[-1].reads[1:], *stages[-1].writes], kernels)
    return kernels.start_cycles + max(cycles, moved), tile


@cache
def _search(
    shape: BlockShape, result: Shape, batch: int, units: int, resident: int, group_size: int, room: int
) -> tuple[float, SeparableTile | None]:
    tiles = [
        tile
        for height, width, run, slices in product(_HEIGHTS, _WIDTHS, RUNS, _SLICES)
        if height % run == 0 and height < 2 * result.height and width <= result.width and slices <= shape.channels
        if shape.local_vectors(tile := SeparableTile(height, width, run, slices)) <= room and shape.window.dilation == 1
    ]
    costs = (
        (_cycles(shape, tile, -(-batch * tile.count(result) // units), resident, group_size), tile) for tile in tiles
    )
    return min(costs, default=(float("inf"), None))


def _cycles(shape: BlockShape, tile: SeparableTile, groups: int, resident: int, group_size: int) -> float:
    """For one compute unit to run `groups`, of which `resident` run at once."""
    window, inputs, channels, filters = shape
    pixels, patch, steps = tile.height * tile.width, shape.patch_pixels(tile), -(-channels // tile.slices)
    loads = ((tile.run - 1) * window.stride[0] + window.size[0]) * window.size[1] + window.taps
    phases = [  # work-items, the instructions of each, and the times that each waits
        (-(-patch // 4) * channels, inputs * _PRODUCTS + 2 * _INDEXING, -(-inputs // 2))
        if inputs
        else (patch * channels, _LOAD, 0.25),
        (pixels // tile.run * channels, loads * _LOAD, 1),
        (tile.slices * -(-pixels // 4) * filters, steps * _PRODUCTS, -(-steps // 2)),
        (pixels * filters, tile.slices * _LOAD, 1),
    ]
    work = sum(round_up(items, _WARP) * (instructions + _INDEXING) for items, instructions, _ in phases) / _LANES
    alone = sum(-(-items // group_size) * (waits * _LATENCY + instructions) for items, instructions, waits in phases)
    weights = 4 * VECTOR * channels * (VECTOR * (inputs + filters) + window.taps) / _WEIGHT_BYTES_PER_CYCLE
    return groups * max(work, weights) + -(-groups // resident) * alone


def _cycles_alone(stage: Stage, kernels: LayerKernels, gemm_speedup: float) -> float:
    workspace = kernels.workspace
    arithmetic = workspace.batch * stage.flops / (_LANES * workspace.context.compute_units)  # at half the peak
    speedup = 1 if isinstance(stage, Depthwise) else gemm_speedup
    return (
        kernels.start_cycles
        + 4 * _LATENCY
        + arithmetic / speedup
        + _cycles_to_move([*stage.reads, *stage.writes], kernels)
    )


def _cycles_to_move(tensors: list[Tensor], kernels: LayerKernels) -> float:
    workspace = kernels.workspace
    size = workspace.batch * workspace.precision.itemsize * sum(tensor.shape.size for tensor in tensors)
    return size / (_BYTES_PER_CYCLE * workspace.context.compute_units)
