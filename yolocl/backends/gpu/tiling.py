"""The shapes that the convolution kernel comes in, and a guess at which is fastest for a stage."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from yolocl.engine import winograd
from yolocl.engine.workspace import MAX_INDEX
from yolocl.plan.stages import Conv
from yolocl.plan.target import round_up
from yolocl.runtime.devices import Device

VECTOR = 4


class GemmTile(NamedTuple):
    pixels: int
    filters: int
    item_pixels: int
    item_filters: int
    depth: int

    @property
    def items(self) -> int:
        return self.pixels // self.item_pixels * (self.filters // self.item_filters)

    @property
    def local_bytes(self) -> int:
        return 2 * self.depth * (self.pixels + 4 + self.filters) * 4


class GemmTiling(NamedTuple):
    tile: GemmTile
    splits: int = 1
    winograd: bool = False

    @property
    def choice(self) -> tuple[int, ...]:
        return *self.tile, self.splits, int(self.winograd)

    @classmethod
    def of(cls, choice: tuple[int, ...]) -> GemmTiling:
        return cls(GemmTile(*choice[:5]), choice[5], bool(choice[6]))


# Each tile's share of the best rate, on a full device, fitted on an H200. Other GPUs measure their own: see
# measuring.py. The last ones are for devices with very small groups.
TILE_SPEEDS = {
    GemmTile(128, 128, 8, 8, 16): 0.88,
    GemmTile(128, 128, 8, 8, 8): 0.85,
    GemmTile(128, 64, 8, 8, 16): 0.92,
    GemmTile(128, 64, 8, 8, 8): 0.88,
    GemmTile(64, 128, 8, 8, 16): 1.0,
    GemmTile(64, 64, 8, 4, 16): 0.99,
    GemmTile(64, 64, 4, 4, 16): 0.75,
    GemmTile(128, 32, 8, 4, 8): 0.8,
    GemmTile(128, 16, 4, 4, 8): 0.5,
    GemmTile(32, 64, 4, 4, 16): 0.72,
    GemmTile(16, 64, 4, 4, 16): 0.6,
    GemmTile(32, 32, 4, 4, 8): 0.6,
    GemmTile(16, 16, 4, 4, 8): 0.15,
    GemmTile(4, 4, 4, 4, 4): 0.01,
}
_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)

# Costs are in the time that one compute unit takes for a multiply-add, at its best rate.
_LAUNCH = 600_000
_TILE_OVERHEAD = 40  # rows of depth that a tile's start and end are worth
_VALUE_MOVED = 35  # a float to or from global memory
_ITEMS_TO_FILL_A_UNIT = 384


class GemmShape(NamedTuple):
    """The GEMMs behind a stage: `groups` of them, with pixels, filters and depth as M, N and K."""

    pixels: int  # of one image
    filters: int  # of one group, as is depth
    depth: int
    groups: int


Cost = Callable[[GemmTiling, GemmShape, int], float]  # for a batch of that many images, in any unit


def known_to_spill(tile: GemmTile, device: Device, half_math: bool) -> bool:
    """Intel's GPUs give a work-item at most 128 registers. Knowing what that rules out saves compiling it."""
    sums = tile.item_pixels * tile.item_filters
    return device.is_intel_gpu and sums > (16 if half_math else 32)  # half math has a second set of sums


def plainest(tiles: list[GemmTile]) -> GemmTile:
    """The largest of those that need the fewest registers, for their sums and for the values that they load."""

    def needs(tile: GemmTile) -> tuple[int, float, int]:
        return tile.item_pixels * tile.item_filters, (tile.pixels + tile.filters) * tile.depth / tile.items, -tile.items

    return min(tiles, key=needs)


def padded_channels(conv: Conv) -> tuple[int, int]:
    """The channels and the filters of one group, in whole vectors."""
    return round_up(conv.depth, VECTOR), round_up(conv.shape.channels // conv.groups, VECTOR)


def winograd_tiles(conv: Conv) -> tuple[int, int]:
    """Tiles across, and in all."""
    across, down = (-(-side // winograd.TILE) for side in (conv.shape.width, conv.shape.height))
    return across, across * down


def gemm_shape(conv: Conv, with_winograd: bool) -> GemmShape:
    channels, filters = padded_channels(conv)
    if with_winograd:
        return GemmShape(winograd_tiles(conv)[1], filters, channels, winograd.POSITIONS)
    return GemmShape(conv.shape.pixels, filters, channels * conv.window.taps, conv.groups)


def rank_tilings(conv: Conv, batch: int, tiles: list[GemmTile], device: Device, cost: Cost) -> list[GemmTiling]:
    room = min(device.largest_buffer, device.memory // 16, MAX_INDEX) // 4  # floats in a scratch buffer
    direct, transformed = gemm_shape(conv, False), gemm_shape(conv, True)
    found = [
        GemmTiling(tile, splits)
        for tile in tiles
        for splits in _SPLITS
        if splits == 1
        or (
            conv.groups == 1
            and splits * 32 <= direct.depth
            and splits * batch * direct.pixels * direct.filters <= min(room, device.compute_units * 2**17)
        )
    ]
    widest = max(transformed.depth, transformed.filters)
    largest = winograd.POSITIONS * max(batch * transformed.pixels * widest, transformed.depth * transformed.filters)
    if winograd.applies(conv) and conv.depth >= 16 and largest <= room:
        found += [GemmTiling(tile, winograd=True) for tile in tiles]
    gemms = {False: direct, True: transformed}
    return sorted(found, key=lambda tiling: cost(tiling, gemms[tiling.winograd], batch))


def work_groups(tiling: GemmTiling, gemm: GemmShape, batch: int) -> int:
    tile = tiling.tile
    return -(-gemm.pixels * batch // tile.pixels) * -(-gemm.filters // tile.filters) * gemm.groups * tiling.splits


def fitted_cost(speeds: Mapping[GemmTile, float], units: int, tiling: GemmTiling, gemm: GemmShape, batch: int) -> float:
    tile, pixels = tiling.tile, gemm.pixels * batch
    per_unit = -(-work_groups(tiling, gemm, batch) // units)
    filled = min(1.0, per_unit * tile.items / _ITEMS_TO_FILL_A_UNIT) ** 0.5
    depth = round_up(-(-gemm.depth // tiling.splits), tile.depth) + _TILE_OVERHEAD
    cost: float = per_unit * tile.pixels * tile.filters * depth / (speeds[tile] * filled)
    moved = _VALUE_MOVED / units
    if tiling.splits > 1:
        cost += _LAUNCH + moved * pixels * gemm.filters * tiling.splits
    if tiling.winograd:
        weights = moved * gemm.groups * gemm.depth * gemm.filters
        cost = max(cost, weights) + 2 * _LAUNCH + 2 * moved * gemm.groups * pixels * (gemm.depth + gemm.filters)
    return cost
