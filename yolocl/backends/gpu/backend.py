"""Chooses the portable kernel for each stage or block of stages."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import ClassVar

from yolocl.backends.gpu.depthwise import bind_depthwise, bind_excitation
from yolocl.backends.gpu.gemm import GemmBinder
from yolocl.backends.gpu.grouped import GROUPED, bind_grouped, with_grouped
from yolocl.backends.gpu.large_pool import bind_large_pool, is_large
from yolocl.backends.gpu.layer_kernels import LayerKernels
from yolocl.backends.gpu.measuring import rates_for
from yolocl.backends.gpu.rates import Rates
from yolocl.backends.gpu.separable import bind_separable
from yolocl.backends.gpu.tiling import (
    TILE_SPEEDS,
    VECTOR,
    GemmTiling,
    fitted_cost,
    known_to_spill,
    plainest,
    rank_tilings,
)
from yolocl.engine.calls import Call
from yolocl.engine.kernel_backend import KernelBackend
from yolocl.engine.steps import Step
from yolocl.engine.workspace import Workspace
from yolocl.plan.blocks import ActivatedSum, Block, BlockFinder, Separable, stages_of
from yolocl.plan.precision import FP16, FP32, Precision
from yolocl.plan.stages import Conv, Depthwise, Reduce, Stage
from yolocl.plan.target import Target
from yolocl.runtime.context import Context
from yolocl.runtime.launch import GroupTooLarge, Launch
from yolocl.runtime.tuning import has_shipped_tuning
from yolocl.runtime.tuning_format import KernelConfig, TuningKey


class GpuBackend(KernelBackend):
    name = "gpu"
    precisions: ClassVar[tuple[Precision, ...]] = (FP32, FP16)
    converts_yuv = True
    gemm_speedup: ClassVar[float] = 1  # of its dense convolutions, over the portable kernels

    def __init__(self, context: Context, precision: Precision) -> None:
        super().__init__(context, precision)
        device = context.device
        self.target = Target(VECTOR)
        # A CPU that offers half arithmetic mostly emulates it.
        self.half_math = precision == FP16 and device.kind == "gpu" and device.has("cl_khr_fp16")
        if self.name == GpuBackend.name and precision == FP16 and not self.half_math:  # the arithmetic is the same
            self.tuning.borrow_shipped(f"{self.name} {FP32}")
        self.group_size = min(128 if device.largest_group >= 1024 else 64, device.largest_group)
        self.specialised = device.kind == "gpu"  # see kernels/gpu/layer.cl
        self.tiles = [
            t for t in TILE_SPEEDS if t.items <= device.largest_group and t.local_bytes <= device.local_memory
        ]
        # These rank last, so that only a tuning result chooses one.
        self.spilling = {tile for tile in self.tiles if known_to_spill(tile, device, self.half_math)}
        self._unknown_gpu = device.kind == "gpu" and not has_shipped_tuning(device.family)

    @cached_property
    def rates(self) -> Rates | None:
        """As measured on this device, now if need be. With None, the fitted ones apply."""
        if not self._unknown_gpu or self.device.is_software or not self.context.compiles:
            return None
        usable = [tile for tile in self.tiles if tile not in self.spilling]
        return rates_for(self.context, self.precision, usable, self.binder)

    def choices(self, conv: Conv, batch: int) -> list[KernelConfig]:
        ranked = sorted(self._rank(conv, batch), key=lambda tiling: tiling.tile in self.spilling)
        return with_grouped(conv, [tiling.choice for tiling in ranked])

    def _rank(self, conv: Conv, batch: int) -> list[GemmTiling]:
        cost = self.rates.cost if self.rates else partial(fitted_cost, TILE_SPEEDS, self.device.compute_units)
        return rank_tilings(conv, batch, self.tiles, self.device, cost)

    def binder(self, conv: Conv, tiling: GemmTiling, workspace: Workspace) -> GemmBinder:
        return GemmBinder(conv, tiling, workspace, self.group_size, self.half_math)

    def convolve(self, conv: Conv, choice: KernelConfig, workspace: Workspace) -> list[Launch]:
        """Only the built kernel can tell whether its tile suits the device. If not, the next best takes over."""
        if choice == GROUPED:
            return self.layer_kernels(workspace).fitted(partial(bind_grouped, conv))
        tiling = GemmTiling.of(choice)
        binder = self.binder(conv, tiling, workspace)
        tuned = choice == self.tuning.get(TuningKey.of(conv, workspace.batch))
        if self._unknown_gpu and not tuned and tiling.tile not in self.spilling and binder.spills(plainest(self.tiles)):
            self.spilling.add(tiling.tile)
        else:
            try:
                return binder.launches()
            except GroupTooLarge:
                self.tiles = [tile for tile in self.tiles if tile != tiling.tile]
        return self.convolve(conv, self.choices(conv, workspace.batch)[0], workspace)

    def steps(self, stages: Iterable[Stage], workspace: Workspace) -> Iterator[Step]:
        finder, unfused = BlockFinder(workspace.plan, self.target.vector), list[Stage]()
        for part in finder.partition(stages, partial(self.block_step, workspace)):
            if isinstance(part, Step):
                yield from self.unfused_steps(unfused, workspace)
                yield part
                unfused = []
            else:
                unfused.append(part)
        yield from self.unfused_steps(unfused, workspace)

    def block_step(self, workspace: Workspace, block: Block) -> Step | None:
        kernels = self.layer_kernels(workspace) if isinstance(block, Separable) else self._depthwise_kernels(workspace)
        launches = kernels.fitted(partial(self.bind_block, block))
        return Step(stages_of(block), launches) if launches else None

    def unfused_steps(self, stages: list[Stage], workspace: Workspace) -> Iterator[Step]:
        """For neighbouring stages that are in no block."""
        for stage in stages:
            if isinstance(stage, Depthwise):
                yield Step([stage], self._depthwise_kernels(workspace).fitted(partial(bind_depthwise, stage)))
            elif isinstance(stage, Reduce) and is_large(stage, workspace):
                yield Step([stage], self.layer_kernels(workspace).fitted(partial(bind_large_pool, stage)))
            else:
                yield from super().steps([stage], workspace)

    def layer_kernels(self, workspace: Workspace) -> LayerKernels:
        return LayerKernels(workspace, min(2 * self.group_size, self.device.largest_group), self.specialised)

    def _depthwise_kernels(self, workspace: Workspace) -> LayerKernels:
        """A work-item holds a whole column in registers, so only small groups share a compute unit evenly."""
        return LayerKernels(workspace, self.group_size, self.specialised)

    def bind_block(self, block: Block, kernels: LayerKernels) -> list[Call]:
        """Nothing, if its stages had better run apart."""
        if isinstance(block, ActivatedSum):
            return [kernels.common.add(block.add, block.activation.output, block.activation.activation)]
        if isinstance(block, Separable):
            return bind_separable(block, kernels, self.gemm_speedup)
        return bind_excitation(block, kernels)
