"""Turns runs of stages into lists of tasks for one kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import ClassVar, NamedTuple
from weakref import WeakKeyDictionary

from yolocl.backends.cpu import direct, winograd
from yolocl.backends.cpu.choices import DIRECT, rank_choices
from yolocl.backends.cpu.depthwise import add_depthwise
from yolocl.backends.cpu.fusion import DepthwiseFuser
from yolocl.backends.cpu.machine import Machine, spread_pitch
from yolocl.backends.cpu.tasks import SOURCE, TaskList
from yolocl.engine.kernel_backend import KernelBackend
from yolocl.engine.steps import Step
from yolocl.engine.workspace import Workspace, window_fields
from yolocl.plan.precision import FP16, FP32, Precision
from yolocl.plan.stages import Conv, Depthwise, Reduce, Stage
from yolocl.plan.target import Target
from yolocl.runtime.context import Context
from yolocl.runtime.launch import Kernel, Launch
from yolocl.runtime.structs import Struct
from yolocl.runtime.tuning_format import KernelConfig

_POOL_ARGS = Struct(SOURCE, "PoolArgs")
_FULL_LIST = 1 << 26  # words of data after which a new list starts, so that no buffer grows too large for a device
_LAUNCH_FLOPS = 2e9  # for each worker: some milliseconds, after which workers that have lost their cores come back


class _TaskRange(NamedTuple):
    """Stages that run as one, and the range of their tasks."""

    stages: list[Stage]
    start: int
    stop: int


class CpuBackend(KernelBackend):
    name = "cpu"
    precisions: ClassVar[tuple[Precision, ...]] = (FP32, FP16)
    group_size = 1

    def __init__(self, context: Context, precision: Precision, machine: Machine | None = None) -> None:
        """Any `machine` gives correct results on any device. By default it describes this one."""
        super().__init__(context, precision)
        self.machine = machine or Machine.of(context)
        self.target = Target(self.machine.vector, spread_pitch, reads_narrow=lambda conv: True)
        self._parts: WeakKeyDictionary[Kernel, Callable[[], list[Step]]] = WeakKeyDictionary()

    @property
    def storage(self) -> Precision:
        return FP32

    def choices(self, conv: Conv, batch: int) -> list[KernelConfig]:
        return rank_choices(conv, batch, self.machine)

    def convolve(self, conv: Conv, choice: KernelConfig, workspace: Workspace) -> list[Launch]:
        tasks = self._task_list(conv, workspace)
        self._add_conv(tasks, conv, choice)
        return [tasks.upload()(0, len(tasks.tasks))]

    def steps(self, stages: Iterable[Stage], workspace: Workspace) -> Iterator[Step]:
        waiting, fuser = list(stages), DepthwiseFuser(workspace.plan)
        while waiting:
            if self._program_for(waiting[0]):
                step = self._run_of_tasks(waiting, fuser, workspace)
            else:
                step = Step(waiting[:1], [self.common(workspace).launch(waiting[0])])
            del waiting[: len(step.stages)]
            yield step

    def separate(self, step: Step, workspace: Workspace) -> Iterable[Step]:
        parts = self._parts.get(step.launches[0].kernel)
        return parts() if parts else [step]

    def _run_of_tasks(self, stages: list[Stage], fuser: DepthwiseFuser, workspace: Workspace) -> Step:
        """As many of the first stages as one list can take."""
        tasks, taken = self._task_list(stages[0], workspace), 0
        parts: list[_TaskRange] = []
        full = min(_FULL_LIST, self.context.device.largest_buffer // 16)
        while taken < len(stages) and self._program_for(stages[taken]) == tasks.source and tasks.size < full:
            fused, start = stages[taken : taken + fuser.count(stages[taken : taken + 3])], len(tasks.tasks)
            self._add(tasks, fused)
            parts.append(_TaskRange(fused, start, len(tasks.tasks)))
            taken += len(fused)
        bind = tasks.upload()
        launches = [bind(start, stop) for start, stop in self._launch_ranges(parts, workspace.batch)]
        self._parts[launches[0].kernel] = lambda: [Step(fused, [bind(start, stop)]) for fused, start, stop in parts]
        return Step(stages[:taken], launches)

    def _launch_ranges(self, parts: list[_TaskRange], batch: int) -> Iterator[tuple[int, int]]:
        start = flops = 0
        for part in parts:
            flops += batch * sum(stage.flops for stage in part.stages)
            if flops >= _LAUNCH_FLOPS * self.machine.workers or part is parts[-1]:
                yield start, part.stop
                start, flops = part.stop, 0

    def _add(self, tasks: TaskList, fused: Sequence[Stage]) -> None:
        match fused:
            case [Conv() as conv]:
                self._add_conv(tasks, conv, self.choose(conv, tasks.workspace.batch))
            case [Reduce() as pool]:
                _add_pool(tasks, pool)
            case _:
                add_depthwise(tasks, fused)

    def _add_conv(self, tasks: TaskList, conv: Conv, choice: KernelConfig) -> None:
        if choice[0] == DIRECT:
            direct.add_direct(tasks, conv, direct.DirectSchedule(*choice[1:]))
        else:
            winograd.add_winograd(tasks, conv, winograd.WinogradSchedule(*choice))

    def _program_for(self, stage: Stage) -> str | None:
        """The source of the program that has this stage as a task, if any has."""
        is_task = isinstance(stage, Conv | Depthwise) or (isinstance(stage, Reduce) and stage.kind == "max")
        return SOURCE if is_task else None

    def _task_list(self, first: Stage, workspace: Workspace) -> TaskList:
        return TaskList(workspace, self.machine, FP16 if self.precision == FP16 else FP32)


def _add_pool(tasks: TaskList, pool: Reduce) -> None:
    source, output = map(tasks.workspace.tensor_fields, (pool.source, pool.output))
    args = {"source": source, "output": output, "window": window_fields(pool.window)}
    tasks.add({"POOL": pool.output.shape.height}, _POOL_ARGS, args, pool.source.shape.width * pool.output.span)
