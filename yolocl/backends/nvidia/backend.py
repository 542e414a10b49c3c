"""Sends each convolution to the tensor cores if it fits them, and runs neighbouring stages in one persistent kernel."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import ClassVar

from yolocl.backends.gpu.vendor import VendorBackend
from yolocl.backends.nvidia import stem, trial
from yolocl.backends.nvidia.families import KernelFamily, Mma, TuringMma, Wgmma
from yolocl.backends.nvidia.guests import Guest, bind_stage, can_host, is_light
from yolocl.backends.nvidia.persistent import PersistentLaunch, TiledConv
from yolocl.backends.nvidia.ranking import rank_tilings
from yolocl.backends.nvidia.stage_table import CHUNK, MAX_WINDOW, TensorCoreTiling
from yolocl.engine.steps import Step
from yolocl.engine.workspace import Workspace
from yolocl.errors import DeviceError, YoloclWarning
from yolocl.plan.blocks import Block, BlockFinder, stages_of
from yolocl.plan.precision import FP16, Precision
from yolocl.plan.stages import Conv, Stage
from yolocl.plan.target import NARROW_SPAN, Target
from yolocl.runtime.context import BuildError, Context
from yolocl.runtime.launch import Launch
from yolocl.runtime.tuning_format import KernelConfig

_TURING, _AMPERE, _HOPPER = 75, 80, 90
_MOST_GROUPS = 4  # that are run as one dense convolution, with so many times the products


class MmaBackend(VendorBackend):
    """For sm_80 and later. Convolutions with many groups or very large windows use the portable kernels."""

    name = "nvidia-mma"
    precisions = (FP16,)
    gemm_speedup = 6
    family_type: ClassVar[type[KernelFamily]] = Mma

    def __init__(self, context: Context, precision: Precision) -> None:
        super().__init__(context, precision)
        self.target = Target(CHUNK, reads_narrow=stem.fits, overlaps_stages=True)
        self._family = self.family_type(context)

    @classmethod
    def open(cls, context: Context, precision: Precision) -> MmaBackend:
        """This class, or the newest before it that the device can run."""
        capability = context.device.compute_capability
        if capability < _TURING:
            need = "they need an NVIDIA GPU of compute capability 7.5 or later"
            raise DeviceError(f"The tensor-core kernels do not work on {context.device.name}: {need}")
        if capability < _AMPERE or cls is TuringBackend:
            return TuringBackend(context, precision)
        return (cls if capability == _HOPPER else MmaBackend)(context, precision)

    def on_trial(self) -> AbstractContextManager[None]:
        return trial.on_trial(self) if self.context.compiles else nullcontext()

    def choices(self, conv: Conv, batch: int) -> list[KernelConfig]:
        if conv.source.span == NARROW_SPAN:
            return [(rows,) for rows in stem.rank_tile_rows(conv, batch, self.context.compute_units)]
        if conv.groups > _MOST_GROUPS or max(conv.window.size) > MAX_WINDOW:
            return super().choices(conv, batch)
        ranked = [tiling.choice for tiling in rank_tilings(self._family, conv, batch)]
        plain = conv.groups == 1 and conv.window.dilation == 1
        return ranked if plain else ranked + super().choices(conv, batch)  # one of which a user may have stored

    def on_tensor_cores(self, conv: Conv, batch: int) -> bool:
        return conv.source.span == NARROW_SPAN or _is_tiling(self.choose(conv, batch))

    def convolve(self, conv: Conv, choice: KernelConfig, workspace: Workspace) -> list[Launch]:
        if conv.source.span == NARROW_SPAN:
            return [stem.bind(self._family, conv, choice[0], workspace)]
        if _is_tiling(choice):
            return [self._persistent([TiledConv(conv, TensorCoreTiling(*choice))], workspace)]
        return super().convolve(conv, choice, workspace)

    def from_frames(self, stage: Stage, workspace: Workspace) -> Launch | None:
        if not isinstance(stage, Conv) or stage.source.span != NARROW_SPAN:
            return None
        try:
            return stem.bind(self._family, stage, self.choose(stage, workspace.batch)[0], workspace, from_frames=True)
        except BuildError as error:
            warnings.warn(f"{error}. Resizing in a launch of its own, which is slower.", YoloclWarning, stacklevel=2)
            return None

    def steps(self, stages: Iterable[Stage], workspace: Workspace) -> Iterator[Step]:
        parts = BlockFinder(workspace.plan, self.target.vector).partition(stages, partial(self._block, workspace))
        run: list[TiledConv | Guest] = []
        for part in parts:
            member = self._member(part, workspace) if isinstance(part, Stage) else part
            if isinstance(member, TiledConv | Guest):
                run.append(member)
            else:
                yield from self._joined(run, workspace)
                yield member
                run = []
        yield from self._joined(run, workspace)

    def separate(self, step: Step, workspace: Workspace) -> Iterable[Step]:
        launch = step.launches[0]
        if not isinstance(launch, PersistentLaunch):
            return [step]
        return [part for member in launch.run for part in self._joined([member], workspace)]

    def _block(self, workspace: Workspace, block: Block) -> Guest | Step | None:
        kernels, stages = self._family.guest_kernels(workspace), stages_of(block)
        if is_light(stages, kernels):
            calls = self.bind_block(block, kernels)
            if all(map(can_host, calls)):
                return Guest(stages, calls) if calls else None
        return self.block_step(workspace, block)

    def _member(self, stage: Stage, workspace: Workspace) -> TiledConv | Guest | Step:
        if isinstance(stage, Conv) and _is_tiling(choice := self.choose(stage, workspace.batch)):
            return TiledConv(stage, TensorCoreTiling(*choice))
        kernels = self._family.guest_kernels(workspace)
        calls = bind_stage(stage, kernels) if is_light([stage], kernels) else []
        if calls and all(map(can_host, calls)):
            return Guest([stage], calls)
        return next(self.unfused_steps([stage], workspace))

    def _joined(self, run: list[TiledConv | Guest], workspace: Workspace) -> Iterator[Step]:
        """A lone guest would save no launch."""
        stages = [stage for member in run for stage in member.stages]
        if len(run) == 1 and isinstance(run[0], Guest):
            yield Step(stages, [self._family.guest_kernels(workspace).build(call) for call in run[0].calls])
        elif run:
            yield Step(stages, [self._persistent(run, workspace)])

    def _persistent(self, run: list[TiledConv | Guest], workspace: Workspace) -> PersistentLaunch:
        spare = self._family.spare_tilings() if self.tuning.searching else []  # so that one program serves a search
        return PersistentLaunch(self._family, run, workspace, spare)


class TuringBackend(MmaBackend):
    name = "nvidia-turing"
    family_type = TuringMma


class HopperBackend(MmaBackend):
    name = "nvidia"
    family_type = Wgmma


def _is_tiling(choice: KernelConfig) -> bool:
    """Whether it is for the persistent kernel. The stem's settings are shorter, and the portable kernels' longer."""
    return len(choice) in (3, 4)
