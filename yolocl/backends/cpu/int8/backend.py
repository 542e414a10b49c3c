"""The cpu backend in int8. Layers that stay in float32 run as they do in that precision."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from yolocl.backends.cpu.backend import CpuBackend
from yolocl.backends.cpu.choices import DIRECT, winograd_costs
from yolocl.backends.cpu.direct import DirectSchedule
from yolocl.backends.cpu.int8 import depthwise, direct, winograd
from yolocl.backends.cpu.int8.instructions import SOURCE, InstructionSet, may_use_tiles
from yolocl.backends.cpu.int8.moves import add_move
from yolocl.backends.cpu.int8.selection import VARIABLE, candidates, first_working
from yolocl.backends.cpu.machine import Machine
from yolocl.backends.cpu.tasks import TaskList
from yolocl.backends.cpu.winograd import WinogradSchedule
from yolocl.backends.cpu.winograd_variants import VARIANTS
from yolocl.engine.device_engine import DeviceEngine
from yolocl.engine.workspace import Workspace
from yolocl.errors import DeviceError
from yolocl.graph.network import Network, Weights
from yolocl.plan.precision import INT8, Precision
from yolocl.plan.stages import Conv, Stage, Unary
from yolocl.quantization.planner import make_int8_plan
from yolocl.quantization.scales import Quantization
from yolocl.quantization.stages import Int8Conv, Int8Depthwise, is_int8
from yolocl.runtime.context import Context
from yolocl.runtime.tuning_format import KernelConfig

_SCHEDULES_OF_KIND = 4  # that are worth timing


class Int8CpuBackend(CpuBackend):
    precisions = (INT8,)

    def __init__(self, context: Context, instructions: InstructionSet | None = None) -> None:
        """Given `instructions` are used untested. By default the first engine tests those that the processor claims."""
        super().__init__(context, INT8)
        self._untested = [] if instructions else candidates(context)
        self._use(instructions or self._untested[0])

    @classmethod
    def open(cls, context: Context, precision: Precision) -> Int8CpuBackend:
        return cls(context)

    def _use(self, instructions: InstructionSet) -> None:
        self.instructions, self.machine = instructions, Machine.of(self.context)
        if vector := instructions.vector:
            self.machine = self.machine._replace(vector=vector, registers=16 if vector == 8 else 32)
        self.target = replace(self.target, vector=self.machine.vector)

    def engine(
        self, network: Network, weights: Weights, wanted: Sequence[int], batch: int, quantization: Quantization | None
    ) -> DeviceEngine[Int8CpuBackend]:
        assert quantization
        if self._untested:
            self._use(first_working(self.device, self._untested))
            self._untested = []
        if self.instructions.macro == "AMX" and not may_use_tiles():
            raise DeviceError(f"The system does not let this process use AMX. Set {VARIABLE}=avx512-vnni.")
        plan = make_int8_plan(network, weights, wanted, self.target, quantization)
        return DeviceEngine(self, network, weights, wanted, batch, plan)

    def choices(self, conv: Conv, batch: int) -> list[KernelConfig]:
        if not isinstance(conv, Int8Conv):
            return super().choices(conv, batch)
        machine, instructions = self.machine, self.instructions
        if isinstance(conv, Int8Depthwise):
            schedules = depthwise.depthwise_costs(conv, batch, machine)
        else:
            schedules = direct.direct_costs(conv, batch, machine, instructions)
        kinds: list[dict[KernelConfig, float]] = [{(DIRECT, *schedule): cost for schedule, cost in schedules.items()}]
        for variant in winograd.variants_for(conv) if instructions.winograd else ():
            kinds.append(winograd_costs(conv, variant, batch, machine, winograd.depth_of(conv), instructions.cycles))
        best = [
            (kind[choice], choice)
            for kind in kinds
            for choice in sorted(kind, key=kind.__getitem__)[:_SCHEDULES_OF_KIND]
        ]
        return [choice for _, choice in sorted(best, key=lambda pair: pair[0])]

    def _add(self, tasks: TaskList, fused: Sequence[Stage]) -> None:
        if isinstance(fused[0], Unary) and is_int8(fused[0]):
            add_move(tasks, fused[0])
        else:
            super()._add(tasks, fused)

    def _add_conv(self, tasks: TaskList, conv: Conv, choice: KernelConfig) -> None:
        if not isinstance(conv, Int8Conv):
            return super()._add_conv(tasks, conv, choice)
        filters = conv.integers()
        if isinstance(conv, Int8Depthwise):
            return depthwise.add_depthwise(tasks, conv, filters, DirectSchedule(*choice[1:]), self.instructions)
        if choice[0] != DIRECT and not winograd.is_exact(VARIANTS[choice[0]], filters):
            others = self.choices(conv, tasks.workspace.batch)
            choice = next(
                other for other in others if other[0] == DIRECT or winograd.is_exact(VARIANTS[other[0]], filters)
            )
        if choice[0] == DIRECT:
            return direct.add_direct(tasks, conv, filters, DirectSchedule(*choice[1:]), self.instructions)
        return winograd.add_winograd(
            tasks, conv, filters, WinogradSchedule(*choice), self.instructions.panel(self.machine)
        )

    def _program_for(self, stage: Stage) -> str | None:
        return SOURCE if is_int8(stage) else super()._program_for(stage)

    def _task_list(self, first: Stage, workspace: Workspace) -> TaskList:
        if not is_int8(first):
            return super()._task_list(first, workspace)
        return TaskList(workspace, self.machine, INT8, SOURCE, self.instructions.macros(self.machine))
