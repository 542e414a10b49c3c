"""The pipeline's kernels on a device, each with a queue of its own, since they must run at the same time."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from yolocl.backends.fpga.design import Design
from yolocl.runtime.context import Context
from yolocl.runtime.launch import Kernel

Call = Mapping[str, Sequence[Any]]  # the arguments of each kernel that is to run

# Channels belong to the chip, not to a model: two passes at once would take each other's values.
CHIP = threading.RLock()

_KERNELS = ("mem_read", "conv", "max_pool", "mem_write", "gather", "identify")


class Circuit:
    def __init__(self, context: Context, program: cl.Program, design: Design) -> None:
        self.context, self.design = context, design
        self.queue = context.new_queue()  # for copies
        self._kernels = {name: (Kernel(program, name), context.new_queue()) for name in _KERNELS}

    def run(self, call: Call) -> None:
        """Start the kernels together, and wait for all of them."""
        waiting = [self._kernels[name] for name in call]
        with CHIP:
            for (kernel, _), arguments in zip(waiting, call.values(), strict=True):
                for index, argument in enumerate(arguments):
                    kernel.set(index, argument)
            try:
                _start(waiting)
            except KeyboardInterrupt:  # the kernels that have started would wait for the others for ever
                _start(waiting)
                raise
            finally:
                if not waiting:
                    self._wait(call)

    def identity(self) -> list[int]:
        found = np.zeros(len(self.design.identity), np.int32)
        buffer = self.context.upload(found)
        self.run({"identify": [buffer]})
        cl.enqueue_copy(self.queue, found, buffer)
        return [int(value) for value in found]

    def _wait(self, call: Call) -> None:
        queues = [self._kernels[name][1] for name in call]
        for queue in queues:
            queue.flush()
        for queue in queues:
            queue.finish()


def _start(waiting: list[tuple[Kernel, cl.CommandQueue]]) -> None:
    while waiting:
        kernel, queue = waiting.pop(0)
        cl.enqueue_nd_range_kernel(queue, kernel.handle, (1,), (1,))
