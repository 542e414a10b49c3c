"""Sends each convolution to the tensor cores if it fits them, and joins neighbouring ones into one launch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import ClassVar

from yolocl.backends.gpu.backend import GpuBackend
from yolocl.backends.nvidia import stem
from yolocl.backends.nvidia.families import Family, Mma, Wgmma
from yolocl.backends.nvidia.persistent import PersistentLaunch
from yolocl.backends.nvidia.ranking import rank_tilings
from yolocl.backends.nvidia.stage_table import CHUNK, LARGEST_WINDOW, Tiling
from yolocl.engine.kernel_backend import Step
from yolocl.engine.workspace import Workspace
from yolocl.plan.stages import Conv, Stage
from yolocl.plan.target import NARROW_SPAN, Target
from yolocl.runtime.context import Context
from yolocl.runtime.launch import Launch
from yolocl.runtime.tuning import Choice


class MmaBackend(GpuBackend):
    """For sm_80 and later. Grouped and dilated convolutions, and very large windows, use the portable kernels."""

    name = "nvidia-mma"
    precisions = ("fp16",)
    family_type: ClassVar[type[Family]] = Mma

    def __init__(self, context: Context, precision: str) -> None:
        super().__init__(context, precision)
        self.target = Target(CHUNK, reads_narrow=stem.fits)
        self._family = self.family_type(context)

    def choices(self, conv: Conv, batch: int) -> list[Choice]:
        if conv.source.span == NARROW_SPAN:
            return [(rows,) for rows in stem.rank_tile_rows(conv, batch, self.context.compute_units)]
        if _joins_a_run(conv):
            return [tuple(tiling) for tiling in rank_tilings(self._family, conv, batch)]
        return super().choices(conv, batch)

    def convolve(self, conv: Conv, choice: Choice, workspace: Workspace) -> list[Launch]:
        if conv.source.span == NARROW_SPAN:
            return [stem.bind(conv, choice[0], workspace)]
        if _joins_a_run(conv):
            return [PersistentLaunch(self._family, [(conv, Tiling(*choice))], workspace)]
        return super().convolve(conv, choice, workspace)

    def from_frames(self, stage: Stage, workspace: Workspace) -> Launch | None:
        if not isinstance(stage, Conv) or stage.source.span != NARROW_SPAN:
            return None
        return stem.bind(stage, self.choose(stage, workspace.batch)[0], workspace, from_frames=True)

    def steps(self, stages: Iterable[Stage], workspace: Workspace) -> Iterator[Step]:
        for joined, group in groupby(stages, _joins_a_run):
            members = list(group)
            if joined:
                run = [
                    (conv, Tiling(*self.choose(conv, workspace.batch))) for conv in members if isinstance(conv, Conv)
                ]
                yield Step(members, [PersistentLaunch(self._family, run, workspace)])
            else:
                yield from super().steps(members, workspace)

    def separate(self, step: Step, workspace: Workspace) -> Iterable[Step]:
        return [step] if len(step.stages) == 1 else super().steps(step.stages, workspace)


class HopperBackend(MmaBackend):
    name = "nvidia"
    family_type = Wgmma


def _joins_a_run(stage: Stage) -> bool:
    if not isinstance(stage, Conv) or stage.source.span == NARROW_SPAN:
        return False
    return stage.groups == 1 and stage.window.dilation == 1 and max(stage.window.size) <= LARGEST_WINDOW
