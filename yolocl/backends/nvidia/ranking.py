"""A guess at the fastest tiling of a stage, for stages that have no tuning result."""

from __future__ import annotations

from yolocl.backends.nvidia.families import L2_BYTES_PER_CYCLE, KernelFamily
from yolocl.backends.nvidia.stage_table import TensorCoreTiling
from yolocl.plan.stages import Conv

_SPLITS = (1, 2, 3, 4, 5, 6, 8, 11, 16)

# In clock cycles of one multiprocessor, as measured on Hopper.
_RESULTS_PER_CYCLE = 12
_JOB = 500
_SPLIT = 1300


def rank_tilings(family: KernelFamily, conv: Conv, batch: int) -> list[TensorCoreTiling]:
    units = family.context.compute_units
    found = [
        tiling
        for pixels, filters in family.tiles
        for splits in _SPLITS
        for patches in range(1 + family.can_load_patches(conv, pixels, filters))
        for tiling in [TensorCoreTiling(pixels, filters, splits, patches)]
        if splits == 1
        or (
            family.can_split(pixels, filters)
            and splits <= tiling.steps(conv)
            and tiling.tiles(conv, batch) * splits <= max(units, 16) * family.groups_per_unit
        )
    ]
    return sorted(found, key=lambda tiling: _cycles(family, conv, tiling, batch))


def _cycles(family: KernelFamily, conv: Conv, tiling: TensorCoreTiling, batch: int) -> float:
    (pixels, filters, splits, _), units = tiling, family.context.compute_units
    ending = _JOB + pixels * filters / _RESULTS_PER_CYCLE
    if splits > 1:
        ending += _SPLIT + 4 * (splits + 1) * pixels * filters / L2_BYTES_PER_CYCLE
    steps, waves = -(-tiling.steps(conv) // splits), tiling.tiles(conv, batch) * splits / units
    # In a batch, the next stage fills the multiprocessors that this one's last wave leaves idle.
    rounds = waves + 0.2 if batch > 1 and waves > 1 else -(-waves // 1)
    step = family.step_cycles(tiling, min(waves, 1))
    return max(rounds * (steps * step + ending), steps * family.step_latency + ending)
