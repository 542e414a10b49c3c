"""What every backend offers the engine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar, NamedTuple

from yolocl.engine.common_kernels import SimpleKernels
from yolocl.engine.workspace import Workspace
from yolocl.plan.stages import Conv, Stage
from yolocl.plan.target import Target
from yolocl.runtime.context import Context
from yolocl.runtime.launch import Launch
from yolocl.runtime.tuning import Choice, Tuning


class Step(NamedTuple):
    """The launches that carry out one stage, or several that a backend has joined."""

    stages: list[Stage]
    launches: list[Launch]


class Backend(ABC):
    """A family of convolution kernels on one device. The other stages use the simple kernels, unless overridden."""

    name: ClassVar[str]
    precisions: ClassVar[tuple[str, ...]]
    target: Target
    group_size: int  # of the simple kernels: 1 gives each work-item a row

    def __init__(self, context: Context, precision: str) -> None:
        self.context, self.precision = context, precision
        device = context.device
        limit = f" {context.compute_units} threads" if context.compute_units < device.compute_units else ""
        self.tuning = Tuning(device.name + limit, device.family + limit, f"{self.name} {precision}")

    @abstractmethod
    def choices(self, conv: Conv, batch: int) -> list[Choice]:
        """The kernel settings that can run this stage, the likeliest to be fastest first."""

    @abstractmethod
    def convolve(self, conv: Conv, choice: Choice, workspace: Workspace) -> list[Launch]:
        """Upload the stage's weights and bind its kernels."""

    def steps(self, stages: Iterable[Stage], workspace: Workspace) -> Iterator[Step]:
        """Steps that together run `stages`, in order. It must also work for any single stage."""
        for stage in stages:
            if isinstance(stage, Conv):
                yield Step([stage], self.convolve(stage, self.choose(stage, workspace.batch), workspace))
            else:
                yield Step([stage], [self.simple(workspace).launch(stage)])

    def from_frames(self, stage: Stage, workspace: Workspace) -> Launch | None:
        """The first stage joined with resizing, if the backend has that. Its third argument is the upload."""
        return None

    def separate(self, step: Step, workspace: Workspace) -> Iterable[Step]:
        """The step in the smallest parts that use the same kernels, for `verify` and profiles."""
        return [step]

    def simple(self, workspace: Workspace) -> SimpleKernels:
        return SimpleKernels(workspace, self.target.vector, self.group_size)

    def choose(self, conv: Conv, batch: int) -> Choice:
        choices = self.choices(conv, batch)
        tuned = self.tuning.get(tuning_key(conv, batch))
        return tuned if tuned is not None and tuned in choices else choices[0]


def tuning_key(conv: Conv, batch: int) -> str:
    groups = f" groups {conv.groups}" if conv.groups > 1 else ""
    return f"{conv.label}{groups} batch {batch}"
