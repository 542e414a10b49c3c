"""Ranks the ways to run a convolution, by an estimate of their cycles, summed over all cores.

A choice is (DIRECT, bands, part) or (variant, blocks, part): see DirectSchedule and WinogradSchedule.
"""

from __future__ import annotations

from math import hypot

from yolocl.backends.cpu import direct, winograd
from yolocl.backends.cpu.machine import Machine
from yolocl.backends.cpu.winograd_variants import VARIANTS, WinogradVariant
from yolocl.plan.stages import Conv
from yolocl.plan.target import round_up
from yolocl.runtime.tuning_format import KernelConfig

DIRECT = -1

# Fitted to timings of the stock models' layers.
_MULTIPLY_ADD = 0.53  # cycles for one vector
_COPY = 3
_TRANSFORM_IN_CACHE, _TRANSFORM_BEYOND_CACHE, _TRANSFORM_SHARED = 5, 8, 12  # cycles for one vector, by where it goes
_BARRIER = 3000  # cycles of each worker
_TOTAL_BANDWIDTH = 10  # floats from memory in a cycle
_L3_CACHE = 1 << 22  # floats
_REREAD = 0.04  # cycles lost for a weight that comes from the L3 cache again

_TILES_IN_BLOCK = (6, 12, 18, 24, 42)
_BLOCK_FILTERS, _SHARED_FILTERS = 64, 512  # in a part
_MAX_SHARED = 1 << 28  # floats of scratch memory
_SCHEDULES_OF_VARIANT = 4  # that are worth timing
_CUTOFF = 1.6  # a choice whose estimate is this many times the best one is dropped


def rank_choices(conv: Conv, batch: int, machine: Machine) -> list[KernelConfig]:
    costs: dict[KernelConfig, float] = {}
    for variant in winograd.variants_for(conv):
        found = winograd_costs(conv, variant, batch, machine, conv.depth)
        costs |= {choice: found[choice] for choice in sorted(found, key=found.__getitem__)[:_SCHEDULES_OF_VARIANT]}
    cost = _direct_cost(conv, batch, machine)
    costs |= {(DIRECT, *schedule): cost for schedule in direct.schedules(conv, batch, machine)}
    limit = _CUTOFF * min(costs.values())
    return [choice for choice in sorted(costs, key=costs.__getitem__) if costs[choice] <= limit]


def _direct_cost(conv: Conv, batch: int, machine: Machine) -> float:
    depth, pixels = conv.depth * conv.window.taps, batch * conv.shape.pixels
    arithmetic = pixels * depth * machine.vectors(conv.shape.channels) * _MULTIPLY_ADD
    memory = depth * conv.shape.channels / bandwidth(machine)
    return hypot(arithmetic, memory) + pixels * machine.vectors(depth) * _COPY


def winograd_costs(
    conv: Conv, variant: WinogradVariant, batch: int, machine: Machine, depth: int, multiply_add: float = _MULTIPLY_ADD
) -> dict[KernelConfig, float]:
    """`depth` counts words. Arithmetic and the stream of weights overlap, but not wholly."""
    tiling, workers, index = winograd.tiling_of(conv, variant), machine.workers, VARIANTS.index(variant)
    tiles, positions, planes = tiling.tiles, variant.positions**2, variant.planes**2
    vectors = machine.vectors(conv.shape.channels)
    weights = planes * depth * vectors * machine.vector
    transformed = batch * tiles * positions * (machine.vectors(depth) + vectors)

    def arithmetic(rows: float) -> float:
        """Of all planes with so many rows each. Below four, the rows go one by one and wait for their sums."""
        return planes * depth * vectors * multiply_add * (rows + 0.5 if rows >= 4 else rows * 8 / machine.panel)

    costs: dict[KernelConfig, float] = {}
    part = min(vectors, machine.vectors(_BLOCK_FILTERS))
    for limit in _TILES_IN_BLOCK:
        blocks = machine.even_count(-(-tiles // limit), tiles)
        items, held = batch * blocks, tiles / blocks * positions * (depth + part * machine.vector)
        memory = weights * (min(items, workers) if weights < _L3_CACHE else items) / bandwidth(machine)
        gemm = hypot(items * arithmetic(tiles / blocks * positions / planes), memory)
        gemm += items * weights * _REREAD * (weights + held > machine.cache)
        cost = gemm + transformed * (_TRANSFORM_IN_CACHE if held < machine.cache * 0.75 else _TRANSFORM_BEYOND_CACHE)
        costs[index, blocks, part] = cost * round_up(items, workers) / items

    parts = max(-(-vectors // machine.vectors(_SHARED_FILTERS)), -(-8 * workers // planes))
    part = min(round_up(-(-vectors // parts), machine.panel), vectors)
    gemm = hypot(arithmetic(batch * int(tiling.needed.sum()) / planes), weights / bandwidth(machine))
    if (scratch := transformed * machine.vector) < _MAX_SHARED:
        spilled = max(scratch - _L3_CACHE, 0) * 2 / bandwidth(machine)
        costs[index, 0, part] = gemm + transformed * _TRANSFORM_SHARED + spilled + 2 * _BARRIER * workers
    return costs


def bandwidth(machine: Machine) -> float:
    """Of one core. The newer ones, which have AVX-512, are taken to get more."""
    return min(1.5 if machine.vector == 16 else 1, _TOTAL_BANDWIDTH / machine.workers)
