"""What was measured on a GPU, and the time that it predicts for a convolution. All times are in milliseconds."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from yolocl.backends.gpu.tiling import GemmShape, GemmTile, GemmTiling, work_groups
from yolocl.plan.target import round_up

LOADS = (1, 2, 3, 4, 5, 6, 8, 12, 16)  # work-groups for each unit, at which a tile is timed
_FULL = LOADS.index(4)  # from here on, the time grows about evenly


class TileRates(NamedTuple):
    """Each has a time for each of LOADS."""

    row: tuple[float, ...]  # of one row of the GEMM's depth
    ends: tuple[float, ...]  # of starting the tiles and writing them

    def time(self, load: int, depth: int) -> float:
        above = next((index for index, known in enumerate(LOADS) if known >= load), None)
        low, high = (_FULL, -1) if above is None else (above - 1, above)
        lower, upper = (self.ends[index] + depth * self.row[index] for index in (low, high))
        return upper + (upper - lower) * (load - LOADS[high]) / (LOADS[high] - LOADS[low])


class PassRates(NamedTuple):
    """Of kernels that are bound by memory."""

    launch: float  # with next to no work
    value: float

    def time(self, values: int) -> float:
        return self.launch + values * self.value


class Rates(NamedTuple):
    units: int  # work-groups that run side by side. Intel's GPUs report 8 or 16 compute units for each
    tiles: Mapping[GemmTile, TileRates]  # without those that spill, or for which there was no time
    reduction: PassRates  # split-K's, by the partials that it adds
    transforms: PassRates  # Winograd's two, by the values that its GEMMs read and write
    winograd_gemm: float  # the time of those GEMMs, which are always in float, over what `tiles` predicts

    def cost(self, tiling: GemmTiling, gemm: GemmShape, batch: int) -> float:
        if tiling.tile not in self.tiles:
            return math.inf
        time, pixels = self.gemm_time(tiling, gemm, batch), batch * gemm.pixels
        if tiling.splits > 1:
            time += self.reduction.time(tiling.splits * pixels * gemm.filters)
        if tiling.winograd:
            reading_weights = self.reduction.value * gemm.groups * gemm.depth * gemm.filters
            transforms = self.transforms.time(gemm.groups * pixels * (gemm.depth + gemm.filters))
            time = max(self.winograd_gemm * time, reading_weights) + transforms
        return time

    def gemm_time(self, tiling: GemmTiling, gemm: GemmShape, batch: int) -> float:
        load = -(-work_groups(tiling, gemm, batch) // self.units)
        return self.tiles[tiling.tile].time(load, round_up(-(-gemm.depth // tiling.splits), tiling.tile.depth))

    def to_json(self) -> dict[str, Any]:
        tiles = [{"tile": tile, **rates._asdict()} for tile, rates in self.tiles.items()]
        passes = {"reduction": self.reduction._asdict(), "transforms": self.transforms._asdict()}
        return {"units": self.units, "tiles": tiles, **passes, "winograd_gemm": self.winograd_gemm}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Rates:
        """Raises KeyError, TypeError, ValueError or OverflowError if a field is missing or wrong."""
        tiles = {
            GemmTile(*map(int, entry["tile"])): TileRates(_curve(entry["row"]), _curve(entry["ends"]))
            for entry in fields["tiles"]
        }
        reduction, transforms = (
            PassRates(_time(fields[name]["launch"]), _time(fields[name]["value"]))
            for name in ("reduction", "transforms")
        )
        if int(fields["units"]) < 1 or not tiles:
            raise ValueError("it has no units or no tiles")
        return cls(int(fields["units"]), tiles, reduction, transforms, _time(fields["winograd_gemm"]))


def _curve(values: list[Any]) -> tuple[float, ...]:
    if len(values) != len(LOADS):
        raise ValueError(f"{values} is not {len(LOADS)} times")
    return tuple(map(_time, values))


def _time(value: Any) -> float:
    if not 0 <= value < math.inf:
        raise ValueError(f"{value} is not a time")
    return float(value)
