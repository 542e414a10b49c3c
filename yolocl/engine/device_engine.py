"""Runs a network on an OpenCL device: upload, resize, the backend's steps, decode."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from yolocl.engine.decoding import OVERFLOWED, CandidateList, bind_decoder
from yolocl.engine.interface import Batch, Pending, StepTime
from yolocl.engine.steps import Step, StepBuilder, device_times
from yolocl.engine.upload import Upload
from yolocl.engine.workspace import Workspace
from yolocl.errors import ModelError
from yolocl.graph.network import Floats, Network, Weights
from yolocl.plan.planner import Plan, make_plan
from yolocl.plan.precision import Precision, overflow_error
from yolocl.plan.stages import Tensor
from yolocl.runtime.context import device_errors
from yolocl.runtime.forks import check_process, keep_after_fork
from yolocl.runtime.launch import Launch, LaunchSeries
from yolocl.util.progress import ticking_bar

Builder = TypeVar("Builder", bound=StepBuilder)

_PROFILE_ROUNDS = 15


@dataclass(eq=False)
class _Slot:
    """What one batch in flight needs for itself. The arena is shared, since the queue runs in order."""

    upload: Upload
    candidates: CandidateList


@contextmanager
def _finite_weights(precision: Precision) -> Iterator[None]:
    """A weight that overflowed while it was folded or packed would silently turn every result into NaN."""
    try:
        with np.errstate(over="raise"):
            yield
    except FloatingPointError as error:
        raise ModelError(f"This model has weights too large for {precision}. {precision.overflow_advice}") from error


class DeviceEngine(Generic[Builder]):
    def __init__(
        self,
        backend: Builder,
        network: Network,
        weights: Weights,
        wanted: Sequence[int],
        batch: int,
        plan: Plan | None = None,
    ) -> None:
        self.backend, self.network, self.wanted = backend, network, wanted
        self._device = backend.context.device
        self._lock = threading.Lock()
        self._free_slots: list[_Slot] = []
        self._readers: dict[Tensor, tuple[Launch, cl.Buffer]] = {}
        self.plan = plan or make_plan(network, weights, wanted, backend.target)
        keep_after_fork(self)
        with device_errors(self._device):
            self.queue, self._copies = backend.context.new_queue(), backend.context.new_queue()
            self.workspace = Workspace(backend.context, self.queue, self.plan, batch, backend.storage)
            self._kernels = backend.common(self.workspace)
            self.steps = self._build_steps()
        launches = [launch for step in self.steps for launch in step.launches]
        self._network = LaunchSeries(launches, self.queue, self._device)
        first_step = sum(len(step.launches) for step in self.steps[:1])
        self._after_first_step = LaunchSeries(launches[first_step:], self.queue, self._device)

    def _build_steps(self) -> list[Step]:
        steps = []
        stages = self.plan.stages
        with ticking_bar("Compiling", len(stages), "stage") as advance, _finite_weights(self.backend.precision):
            for step in self.backend.steps(stages, self.workspace):
                steps.append(step)
                advance(len(step.stages))
        return steps

    def build_ends(self) -> None:
        """Builds the kernels before and after the network, to learn now whether the device can."""
        with self._exclusive():
            Upload(self._kernels, self._copies).readers()
            self._reader(self.plan.outputs[self.wanted[0]])
            if self.network.heads:
                _ = self._decoder

    def separate_steps(self) -> list[Step]:
        return [part for step in self.steps for part in self.backend.separate(step, self.workspace)]

    def send(self, batch: Batch) -> None:
        """Only fills the input tensor, for a caller that runs the steps itself."""
        with self._exclusive():
            slot = self._take_slot()
            with slot.upload.running(batch, self.queue):
                self.queue.finish()
            self._free_slots.append(slot)

    def forward(self, batch: Batch) -> list[Floats]:
        with self._exclusive():
            slot = self._take_slot()
            with slot.upload.running(batch, self.queue):
                self._network.enqueue(len(batch))
                outputs = self.read([self.plan.outputs[layer] for layer in self.wanted], len(batch))
            self._free_slots.append(slot)
        return outputs

    def submit(self, batch: Batch, thresh: float) -> Pending:
        def start() -> None:
            opening = self._from_frames if slot.upload.holds_frames else None
            slot.upload.enqueue(self.queue, opening)
            (self._after_first_step if opening else self._network).enqueue(slot.upload.images)
            slot.candidates.enqueue(self._decoder, slot.upload.images, thresh)

        def finish() -> NDArray[Any]:
            check_process()
            with device_errors(self._device):
                while (found := slot.candidates.collect()) is None:
                    with self._lock:
                        start()
            self._free_slots.append(slot)
            if len(found) and found["class_id"].min() == OVERFLOWED:
                raise overflow_error(self.backend.precision)
            return found

        with self._exclusive():
            slot = self._take_slot()
        with device_errors(self._device):
            slot.upload.send(batch)  # outside the lock, so that several batches are copied at once
            with self._lock:
                start()
        return finish

    def network_call(self, batch: Batch) -> Callable[[], None]:
        self.forward(batch)

        def call() -> None:
            self._network.enqueue(len(batch))
            self.queue.finish()

        return call

    def profile(self, batch: Batch) -> list[StepTime]:
        """By the device's clock."""
        self.forward(batch)
        with device_errors(self._device):
            steps = self.separate_steps()
            times = device_times(self.workspace, [step.launches for step in steps], _PROFILE_ROUNDS)
        return [
            StepTime(step.label, ms, self.workspace.batch * sum(stage.flops for stage in step.stages), step.stages)
            for step, ms in zip(steps, times, strict=True)
        ]

    def read(self, tensors: Sequence[Tensor], images: int) -> list[Floats]:
        """Wait for tensors, and fetch them as NCHW arrays."""
        arrays = [np.empty((images, *tensor.shape), np.float32) for tensor in tensors]
        copies = []
        for tensor, array in zip(tensors, arrays, strict=True):
            launch, nchw = self._reader(tensor)
            launch.enqueue(self.queue, images)
            copies.append(cl.enqueue_copy(self.queue, array, nchw, is_blocking=False))
        self.queue.finish()
        return arrays

    def _reader(self, tensor: Tensor) -> tuple[Launch, cl.Buffer]:
        if tensor not in self._readers:
            nchw = self.workspace.scratch("nchw", 4 * tensor.shape.size * self.workspace.batch)
            items = self._kernels.items(tensor, tensor.span // 4)
            self._readers[tensor] = self._kernels.bind("transfer", "to_nchw", items, tensor, nchw), nchw
        return self._readers[tensor]

    @cached_property
    def _from_frames(self) -> Launch | None:
        """Resizing and the first step in one launch. The input tensor is then never written."""
        plan = self.plan
        readers = [stage for stage in plan.stages if plan.input in stage.reads]
        if not readers or readers != self.steps[0].stages or plan.input in plan.outputs.values():
            return None
        return self.backend.from_frames(readers[0], self.workspace)

    @cached_property
    def _decoder(self) -> Launch:
        return bind_decoder(self._kernels, self.network, self.plan.outputs)

    def _take_slot(self) -> _Slot:
        if self._free_slots:
            return self._free_slots.pop()
        slot = _Slot(Upload(self._kernels, self._copies), CandidateList(self._kernels))
        keep_after_fork(slot)
        return slot

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        check_process()
        with self._lock, device_errors(self._device):
            yield
