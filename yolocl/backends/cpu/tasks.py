"""Lists of tasks for the kernel in kernels/cpu/tasks.cl, and the buffer with their weights and arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from yolocl.backends.cpu.machine import CACHE_LINE, Machine
from yolocl.engine.workspace import MAX_INDEX, Workspace
from yolocl.errors import DeviceError
from yolocl.graph.folding import Filters
from yolocl.graph.network import Floats
from yolocl.plan.activations import FUSED_ACTIVATIONS
from yolocl.plan.precision import FP16, Precision
from yolocl.plan.stages import Conv, Depthwise
from yolocl.plan.target import round_up
from yolocl.runtime.launch import Kernel, Launch
from yolocl.runtime.sources import Macros
from yolocl.runtime.structs import Fields, Struct
from yolocl.runtime.workarounds.pages import prefer_huge_pages

SOURCE = "cpu/tasks.cl"

_OPTIONS = ("-cl-denorms-are-zero",)  # a denormal operand costs some CPUs a hundred cycles


class TaskList:
    """Tasks that share one buffer of data. Places and sizes count words of four bytes."""

    def __init__(
        self,
        workspace: Workspace,
        machine: Machine,
        precision: Precision,
        source: str = SOURCE,
        macros: Macros | None = None,
    ) -> None:
        """`source` is the program that runs them, and `macros` are those that it needs beside the machine's."""
        self.source, self._macros = source, {**machine.macros, **(macros or {})}
        self.workspace, self.machine, self.precision = workspace, machine, precision
        self.tasks: list[Fields] = []
        self.size = 0
        self._writers: list[tuple[slice, Callable[[Floats], object]]] = []
        self._own = self._shared = 0

    def reserve(self, size: int, write: Callable[[Floats], object]) -> int:
        """Room for weights. `write` later puts them straight into the device's memory, so they are never held twice."""
        start = self.size
        self._writers.append((slice(start, start + size), write))
        self.size += round_up(size, CACHE_LINE)
        return start

    def filters(self, stage: Conv | Depthwise) -> Filters:
        """In fp16 the kernel is rounded to half, however it is then stored."""
        kernel, bias = stage.filters()
        return Filters(kernel.astype(self.precision.dtype, copy=False).astype(np.float32, copy=False), bias)

    def stores_half(self, weights: int) -> bool:
        """Widening costs a little, so it is only for weights that are too many for the cache."""
        return self.precision == FP16 and weights > self.machine.cache

    def reserve_weights(self, size: int, half: bool, write: Callable[[Floats], object]) -> int:
        """Like `reserve`, for a GEMM's weights."""

        def write_half(to: Floats) -> None:
            write(wide := np.empty(size, np.float32))
            to.view(np.float16)[:] = wide

        return self.reserve(size // 2, write_half) if half else self.reserve(size, write)

    def store(self, array: NDArray[Any]) -> int:
        words = (array.astype(np.float32) if array.dtype.kind == "f" else array.astype(np.int32)).reshape(-1)
        return self.reserve(words.size, lambda to: np.copyto(to.view(words.dtype), words))

    def store_structs(self, structs: NDArray[np.uint8]) -> int:
        return self.store(structs.view(np.int32))

    def add(self, items: dict[str, int], struct: Struct, args: Fields, own: int, shared: int = 0) -> None:
        """A task of each kind, with so many items. They have the same arguments, and
        need `own` scratch memory for each worker and `shared` for all.
        """
        if max(own, shared, self.size) > MAX_INDEX:
            raise DeviceError("A layer of this network is too large for the CPU kernels. Use a smaller batch or size.")
        place = self.store_structs(struct.pack_array([args]))
        self.tasks += [{"kind": kind, "args": place, "items": count} for kind, count in items.items()]
        self._own, self._shared = max(self._own, own), max(self._shared, shared)

    def upload(self) -> Callable[[int, int], Launch]:
        """Write the data, and return a function that binds the kernel to the tasks from `start` to `stop`."""
        workspace, workers = self.workspace, self.machine.workers
        device = workspace.context.device
        macros = {**self._macros, "INTEL_RUNTIME": device.kind == "cpu" and "Intel" in device.platform}
        program = workspace.context.program(self.source, macros, _OPTIONS)
        task = Struct(self.source, "Task")
        table, data = self.store_structs(task.pack_array(self.tasks)), self._write()
        widened = self.machine.chunk * self.machine.panel * self.machine.vector
        own, shared = round_up(self._own, 1024) + widened, round_up(self._shared, 1024)
        scratch = workspace.scratch("tasks", 4 * (shared + workers * own))

        def bind(start: int, stop: int) -> Launch:
            stride = round_up(stop - start, 2 * CACHE_LINE)
            counters = workspace.zeros(4 * (2 + workers) * stride)
            numbers = stride, table + start * task.size // 4, stop - start, shared, own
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
        self._writers.clear()  # they refer to this list, and a cycle would keep the device's memory past `close`
        queue.finish()
        return buffer


def activation_fields(activation: str) -> Fields:
    function, slope = FUSED_ACTIVATIONS[activation]
    return {"function": function.upper(), "slope": slope}


def epilogue_fields(workspace: Workspace, conv: Conv) -> Fields:
    return {**workspace.epilogue_fields(conv), "activation": activation_fields(conv.activation)}
