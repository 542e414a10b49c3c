"""Lists of tasks for the kernel in kernels/cpu/tasks.cl, and the buffer with their weights and settings."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from yolocl.backends.cpu.machine import CACHE_LINE, Machine
from yolocl.engine.workspace import LARGEST_INDEX, Workspace
from yolocl.errors import DeviceError
from yolocl.graph.network import Floats
from yolocl.plan.stages import SLOPES, Conv
from yolocl.plan.target import round_up
from yolocl.runtime.launch import Kernel, Launch
from yolocl.runtime.workarounds.pages import prefer_huge_pages

Fields = Sequence["int | float | Fields"]  # a struct of the kernel

_CURVES = {"mish": 1, "swish": 2, "logistic": 3}
_OPTIONS = ("-cl-denorms-are-zero",)  # a denormal operand costs some CPUs a hundred cycles


class Kind(IntEnum):
    DIRECT = 0
    WINOGRAD_BLOCKS = 1
    WINOGRAD_INPUT = 2
    WINOGRAD_PRODUCT = 3
    WINOGRAD_OUTPUT = 4
    DEPTHWISE = 5
    POOL = 6


class Task(NamedTuple):
    kind: Kind
    settings: int  # where its struct is in the data
    items: int


class TaskList:
    """Tasks that share one buffer of data. Places and sizes count words of four bytes."""

    def __init__(self, workspace: Workspace, machine: Machine) -> None:
        self.workspace, self.machine = workspace, machine
        self.tasks: list[Task] = []
        self.size = 0
        self._writers: list[tuple[slice, Callable[[Floats], object]]] = []
        self._own = self._shared = 0

    def reserve(self, size: int, write: Callable[[Floats], object]) -> int:
        """Room for weights. `write` later puts them straight into the device's memory, so they are never held twice."""
        start = self.size
        self._writers.append((slice(start, start + size), write))
        self.size += round_up(size, CACHE_LINE)
        return start

    def store(self, array: NDArray[Any]) -> int:
        words = (array.astype(np.float32) if array.dtype.kind == "f" else array.astype(np.int32)).reshape(-1)
        return self.reserve(words.size, lambda to: np.copyto(to.view(words.dtype), words))

    def add(self, items: dict[Kind, int], settings: Fields, own: int, shared: int = 0) -> None:
        """Tasks with the same settings, which need `own` scratch memory for each worker and `shared` for all."""
        if max(own, shared, self.size) > LARGEST_INDEX:
            raise DeviceError("A layer of this network is too large for the CPU kernels. Use a smaller batch or size.")
        place = self.store(np.array(list(_words(settings))))
        self.tasks += [Task(kind, place, count) for kind, count in items.items()]
        self._own, self._shared = max(self._own, own), max(self._shared, shared)

    def upload(self) -> Callable[[int, int], Launch]:
        """Write the data, and return a function that binds the kernel to the tasks from `start` to `stop`."""
        workspace, workers = self.workspace, self.machine.workers
        device = workspace.context.device
        macros = {**self.machine.macros, "INTEL_RUNTIME": device.kind == "cpu" and "Intel" in device.platform}
        program = workspace.context.program("cpu/tasks.cl", macros, _OPTIONS)
        table, data = self.store(np.array(self.tasks)), self._write()
        own, shared = round_up(self._own, 1024), round_up(self._shared, 1024)
        scratch = workspace.scratch("tasks", 4 * (shared + workers * own))

        def bind(start: int, stop: int) -> Launch:
            stride = round_up(stop - start, 2 * CACHE_LINE)
            counters = workspace.zeros(4 * (2 + workers) * stride)
            numbers = stride, table + start * len(Task._fields), stop - start, shared, own
            kernel = Kernel(program, "run_tasks", workspace.arena, data, scratch, counters, *numbers)
            return Launch(kernel, lambda images: (workers, images), (1, 1))

        return bind

    def _write(self) -> cl.Buffer:
        queue, buffer = self.workspace.queue, self.workspace.context.allocate(4 * self.size)
        prefer_huge_pages(queue, buffer)
        map_buffer: Any = cl.enqueue_map_buffer  # its type stub is wrong
        words, _ = map_buffer(queue, buffer, cl.map_flags.WRITE, 0, (self.size,), np.float32)
        with words.base:
            for place, write in self._writers:
                write(words[place])
        queue.finish()
        return buffer


def activation_fields(activation: str) -> Fields:
    """The kernel's Activation struct."""
    return _CURVES.get(activation, 0), SLOPES.get(activation, 1.0)


def result_fields(workspace: Workspace, conv: Conv) -> Fields:
    """The kernel's Result struct."""
    tensors = [workspace.fields(tensor) for tensor in (conv.output, conv.pooled, conv.upsampled, conv.residual)]
    return tensors, conv.shape.height, conv.shape.width, activation_fields(conv.activation)


def _words(fields: Fields) -> Iterator[int]:
    for field in fields:
        if isinstance(field, float):
            yield int(np.float32(field).view(np.int32))
        elif isinstance(field, int):
            yield field
        else:
            yield from _words(field)
