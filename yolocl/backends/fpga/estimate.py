"""An estimate of a network's time on a board, from the trip counts of the kernels' loops. Nothing in it is fitted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

from yolocl.backends.fpga.design import BUS_BYTES, TABLE_SIZE, Design
from yolocl.backends.fpga.resources import Chip, Resources, resources_of, with_tables_that_fit
from yolocl.backends.fpga.schedule import make_schedule
from yolocl.backends.fpga.steps import FpgaStep, GatherStep, HostStep
from yolocl.backends.fpga.sweep import DesignLimitError, Sweep
from yolocl.graph.network import Network

_TILE_LATENCY = 100  # cycles, assumed: mem_read's loop drains before its banks change places
_VEC_SIZES = (4, 8, 16, 32, 64)
_LANE_NUMS = (2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128)


class StepCost(NamedTuple):
    step: FpgaStep
    cycles: int
    bound: str  # what takes longest: "conv", "read", "pool", "write", "weights", "memory", "gather" or "host"


@dataclass(frozen=True)
class Estimate:
    design: Design
    resources: Resources
    steps: list[StepCost]

    @property
    def cycles(self) -> int:
        return sum(cost.cycles for cost in self.steps)

    @property
    def ms(self) -> float:
        return self.cycles / self.resources.chip.clock_mhz / 1e3

    @property
    def fps(self) -> float | None:
        """None if nothing runs on the device."""
        return 1e3 / self.ms if self.cycles else None


def estimate(network: Network, design: Design, chip: Chip) -> Estimate:
    """For one image. It leaves out the host's work, transfers and launches."""
    steps = make_schedule(network, network.outputs, design).steps
    return Estimate(design, resources_of(design, chip), [_cost(step, design, chip) for step in steps])


def explore(network: Network, design: Design, chip: Chip) -> Iterator[Estimate]:
    """Other sizes of the design, up to twice the chip's DSPs. Those too small for the network are left out."""
    sizes = {(design.vec_size, design.lane_num), *((vec, lanes) for vec in _VEC_SIZES for lanes in _LANE_NUMS)}
    for vec_size, lane_num in sorted(size for size in sizes if size[0] <= design.max_window):
        other = with_tables_that_fit(replace(design, vec_size=vec_size, lane_num=lane_num), chip)
        if resources_of(other, chip).dsps <= 2 * chip.dsps:
            try:
                yield estimate(network, other, chip)
            except DesignLimitError:
                continue


def _cost(step: FpgaStep, design: Design, chip: Chip) -> StepCost:
    if isinstance(step, HostStep):
        return StepCost(step, 0, "host")
    bytes_per_cycle, itemsize = chip.bandwidth_mb_s / chip.clock_mhz, design.dtype.itemsize
    if isinstance(step, GatherStep):  # at worst, each value costs a whole word of the bus
        return StepCost(step, ceil(step.output.shape.size * max(1, BUS_BYTES / bytes_per_cycle)), "gather")

    # For each group of filters, the weights load and then the four kernels stream at the pace of the slowest.
    sweep, shape = Sweep(step, design), step.sums.shape
    weights = sweep.steps * design.vec_size * design.lane_num
    loading = design.lane_num + max(weights / design.load_size, weights * itemsize / bytes_per_cycle)
    loading += TABLE_SIZE * step.looks_up
    tiles = [sweep.tile] * (sweep.tiles - 1) + [sweep.last_tile]
    row = sum(max(sweep.fetches, outputs * sweep.steps) + _TILE_LATENCY for outputs in tiles)
    moved = shape.height * sweep.tiles * sweep.fetches * design.vec_size + step.output.shape.pixels * design.lane_num
    streaming = {
        "read" if sweep.fetches > sweep.tile * sweep.steps else "conv": shape.height * row + sweep.fetches,
        "pool": sweep.pool_rows * sweep.pool_columns,
        "write": step.output.shape.pixels * design.lane_num // design.word_size,
        "memory": moved * itemsize / bytes_per_cycle,
    }
    bound = max(streaming, key=streaming.__getitem__)
    cycles = ceil(sweep.groups * (loading + streaming[bound]))
    return StepCost(step, cycles, "weights" if loading > streaming[bound] else bound)
