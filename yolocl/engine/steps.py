"""Steps, which are what a backend makes of a plan's stages, and their time on the device."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple, Protocol

from yolocl.engine.common_kernels import CommonKernels
from yolocl.engine.workspace import Workspace
from yolocl.plan.precision import Precision
from yolocl.plan.stages import Stage
from yolocl.plan.target import Target
from yolocl.runtime.context import Context
from yolocl.runtime.launch import Launch


class Step(NamedTuple):
    """The launches that carry out one stage, or several that a backend runs together."""

    stages: list[Stage]
    launches: list[Launch]

    @property
    def label(self) -> str:
        return f"{self.stages[0].layer}: {', '.join(stage.label for stage in self.stages)}"


class StepBuilder(Protocol):
    """What `DeviceEngine` asks of its backend. `KernelBackend` describes each method."""

    context: Context
    precision: Precision
    target: Target

    @property
    def storage(self) -> Precision: ...

    def steps(self, stages: Iterable[Stage], workspace: Workspace) -> Iterable[Step]: ...

    def from_frames(self, stage: Stage, workspace: Workspace) -> Launch | None: ...

    def separate(self, step: Step, workspace: Workspace) -> Iterable[Step]: ...

    def common(self, workspace: Workspace) -> CommonKernels: ...


def device_times(workspace: Workspace, runs: Sequence[Sequence[Launch]], rounds: int) -> list[float]:
    """The median milliseconds that the device spends in each run of launches. All runs take turns."""
    queue = workspace.context.new_queue(timed=True)
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(rounds):
        events = [[launch.enqueue(queue, workspace.batch) for launch in run] for run in runs]
        queue.finish()
        for found, run_events in zip(times, events, strict=True):
            found.append(sum(event.profile.end - event.profile.start for event in run_events) / 1e6)
    return [median(found) for found in times]
