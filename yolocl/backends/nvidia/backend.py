"""Sends each convolution to the tensor cores if it fits them, and runs neighbours in one persistent kernel."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby
from typing import ClassVar

from yolocl.backends.gpu import self_test
from yolocl.backends.gpu.vendor import VendorBackend
from yolocl.backends.nvidia import stem
from yolocl.backends.nvidia.families import KernelFamily, Mma, TuringMma, Wgmma
from yolocl.backends.nvidia.persistent import PersistentLaunch
from yolocl.backends.nvidia.ranking import rank_tilings
from yolocl.backends.nvidia.stage_table import CHUNK, MAX_WINDOW, TensorCoreTiling
from yolocl.engine.steps import Step
from yolocl.engine.workspace import Workspace
from yolocl.errors import DeviceError, YoloclWarning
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
        self.target = Target(CHUNK, reads_narrow=stem.fits)
        self._family = self.family_type(context)

    @classmethod
    def open(cls, context: Context, precision: Precision) -> MmaBackend:
        """This class, or the newest before it that the device can run."""
        capability = context.device.compute_capability
        kind = cls if capability == _HOPPER else MmaBackend
        if capability < _AMPERE or cls is TuringBackend:
            kind = TuringBackend
        if context.compiles and (fault := _tensor_core_fault(context, kind)):
            raise DeviceError(f"The tensor-core kernels do not work on {context.device.name}: {fault}")
        return kind(context, precision)

    def choices(self, conv: Conv, batch: int) -> list[KernelConfig]:
        if conv.source.span == NARROW_SPAN:
            return [(rows,) for rows in stem.rank_tile_rows(conv, batch, self.context.compute_units)]
        if conv.groups > _MOST_GROUPS or max(conv.window.size) > MAX_WINDOW:
            return super().choices(conv, batch)
        ranked: list[KernelConfig] = [tuple(tiling) for tiling in rank_tilings(self._family, conv, batch)]
        plain = conv.groups == 1 and conv.window.dilation == 1
        return ranked if plain else ranked + super().choices(conv, batch)  # one of which a user may have stored

    def on_tensor_cores(self, conv: Conv, batch: int) -> bool:
        return conv.source.span == NARROW_SPAN or _is_tiling(self.choose(conv, batch))

    def convolve(self, conv: Conv, choice: KernelConfig, workspace: Workspace) -> list[Launch]:
        if conv.source.span == NARROW_SPAN:
            return [stem.bind(self._family, conv, choice[0], workspace)]
        if _is_tiling(choice):
            return [PersistentLaunch(self._family, [(conv, TensorCoreTiling(*choice))], workspace)]
        return super().convolve(conv, choice, workspace)

    def from_frames(self, stage: Stage, workspace: Workspace) -> Launch | None:
        if not isinstance(stage, Conv) or stage.source.span != NARROW_SPAN:
            return None
        try:
            return stem.bind(self._family, stage, self.choose(stage, workspace.batch)[0], workspace, from_frames=True)
        except BuildError as error:
            warnings.warn(f"{error}. Resizing in a launch of its own, which is slower.", YoloclWarning, stacklevel=2)
            return None

    def unfused_steps(self, stages: list[Stage], workspace: Workspace) -> Iterator[Step]:
        chosen = {stage: self.choose(stage, workspace.batch) for stage in stages if isinstance(stage, Conv)}
        tilings = {conv: TensorCoreTiling(*choice) for conv, choice in chosen.items() if _is_tiling(choice)}
        for persistent, group in groupby(stages, tilings.__contains__):
            members = list(group)
            if persistent:
                run = [(conv, tilings[conv]) for conv in members if isinstance(conv, Conv)]
                yield Step(members, [PersistentLaunch(self._family, run, workspace)])
            else:
                yield from super().unfused_steps(members, workspace)

    def separate(self, step: Step, workspace: Workspace) -> Iterable[Step]:
        persistent = isinstance(step.launches[0], PersistentLaunch)
        return super().unfused_steps(step.stages, workspace) if persistent else [step]


class TuringBackend(MmaBackend):
    name = "nvidia-turing"
    family_type = TuringMma


class HopperBackend(MmaBackend):
    name = "nvidia"
    family_type = Wgmma


@cache
def _tensor_core_fault(context: Context, kind: type[MmaBackend]) -> str | None:
    if context.device.compute_capability < _TURING:
        return "they need an NVIDIA GPU of compute capability 7.5 or later"
    # A kernel that fails can spoil its context, so the test has one of its own.
    return self_test.self_test(kind(Context(context.device, context.device.handle), FP16))


def _is_tiling(choice: KernelConfig) -> bool:
    """Whether it is for the persistent kernel. The stem's settings are shorter, and the portable kernels' longer."""
    return len(choice) == len(TensorCoreTiling._fields)
