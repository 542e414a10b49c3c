"""The base of the backends that compile kernels for a plan's stages, on a GPU or a CPU."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

from yolocl.engine.common_kernels import CommonKernels
from yolocl.engine.device_engine import DeviceEngine
from yolocl.engine.interface import Engine
from yolocl.engine.steps import Step
from yolocl.engine.workspace import Workspace, check_room
from yolocl.graph.network import Network, Weights
from yolocl.plan.planner import make_plan
from yolocl.plan.precision import Precision
from yolocl.plan.stages import Conv, Stage
from yolocl.plan.target import Target
from yolocl.quantization.scales import Quantization
from yolocl.runtime.context import Context
from yolocl.runtime.launch import Launch
from yolocl.runtime.tuning import Tuning
from yolocl.runtime.tuning_format import KernelConfig, TuningKey


class KernelBackend(ABC):
    """A family of convolution kernels on one device. The other stages use the common kernels, unless overridden."""

    name: ClassVar[str]
    precisions: ClassVar[tuple[Precision, ...]]
    converts_yuv: ClassVar[bool] = False  # whether it does that faster than the host would
    target: Target
    group_size: int  # of the common kernels: 1 gives each work-item a row

    def __init__(self, context: Context, precision: Precision) -> None:
        self.context, self.precision = context, precision
        self.device = device = context.device
        limit = f" {context.compute_units} threads" if context.compute_units < device.compute_units else ""
        self.tuning = Tuning(device.name + limit, device.family + limit, f"{self.name} {precision}")

    @classmethod
    def open(cls, context: Context, precision: Precision) -> KernelBackend:
        """As the registry opens it. A family that has variants chooses here, and may run its self-test."""
        return cls(context, precision)

    @property
    def storage(self) -> Precision:
        """Of the arena's elements, which is what the common kernels work on."""
        return self.precision

    def accept(self, network: Network, batch: int) -> None:
        check_room(make_plan(network, {}, network.outputs, self.target), self.device, batch, self.storage)

    def engine(
        self, network: Network, weights: Weights, wanted: Sequence[int], batch: int, quantization: Quantization | None
    ) -> Engine:
        return DeviceEngine(self, network, weights, wanted, batch)

    @abstractmethod
    def choices(self, conv: Conv, batch: int) -> list[KernelConfig]:
        """The kernel settings that can run this stage, the likeliest to be fastest first."""

    @abstractmethod
    def convolve(self, conv: Conv, choice: KernelConfig, workspace: Workspace) -> list[Launch]:
        """Upload the stage's weights and bind its kernels."""

    def steps(self, stages: Iterable[Stage], workspace: Workspace) -> Iterator[Step]:
        """Steps that together run `stages`, in order. It must also work for any single stage."""
        for stage in stages:
            if isinstance(stage, Conv):
                yield Step([stage], self.convolve(stage, self.choose(stage, workspace.batch), workspace))
            else:
                yield Step([stage], [self.common(workspace).launch(stage)])

    def from_frames(self, stage: Stage, workspace: Workspace) -> Launch | None:
        """The first stage fused with resizing, if the backend has that. Its third argument is the upload."""
        return None

    def separate(self, step: Step, workspace: Workspace) -> Iterable[Step]:
        """The step in the smallest parts that use the same kernels, for `verify` and profiles."""
        return [step]

    def common(self, workspace: Workspace) -> CommonKernels:
        return CommonKernels(workspace, self.target.vector, self.group_size)

    def choose(self, conv: Conv, batch: int) -> KernelConfig:
        choices = self.choices(conv, batch)
        tuned = self.tuning.get(TuningKey.of(conv, batch))
        return tuned if tuned is not None and tuned in choices else choices[0]
