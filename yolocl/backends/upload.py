"""Brings a batch from the host into the network's input tensor."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from yolocl.backends.interface import Batch, Frame
from yolocl.backends.simple import SimpleKernels
from yolocl.graph.resize import Placement
from yolocl.plan.target import round_up
from yolocl.runtime.launch import Launch
from yolocl.runtime.transfer import Staging

_FRAME = np.dtype([("start", "<u4"), ("sizes", "<i4", 6), ("steps", "<f4", 2), ("unused", "<i4", 3)])
_DATA_ARGUMENT = 2


class Upload:
    """A batch on the device, as the host gave it. It stays there, so the network can run on it again."""

    def __init__(self, kernels: SimpleKernels, copies: cl.CommandQueue) -> None:
        self.kernels = kernels
        self.images = 0
        self._staging = Staging(kernels.workspace.context, copies)
        self._reader: Launch | None = None

    def send(self, batch: Batch) -> None:
        pieces: list[NDArray[Any]]
        if isinstance(batch, np.ndarray):
            pieces, self._reader = [batch], self._from_planes
        else:
            pieces, self._reader = [_frame_table(batch), *(frame.pixels for frame in batch)], self._resize
        self.images = len(batch)
        self._staging.send(pieces)
        self._reader.kernel.set(_DATA_ARGUMENT, self._staging.buffer)

    def enqueue(self, queue: cl.CommandQueue) -> None:
        """Fill the input tensor."""
        assert self._reader is not None
        self._reader.enqueue(queue, self.images, self._staging.arrival)

    @cached_property
    def _from_planes(self) -> Launch:
        tensor = self.kernels.workspace.plan.input
        return self.kernels.bind("transfer", "from_planes", self.kernels.items(tensor, tensor.span // 4), tensor)

    @cached_property
    def _resize(self) -> Launch:
        tensor = self.kernels.workspace.plan.input
        macros = {"VEC": 4, "CHANNELS": tensor.shape.channels}
        return self.kernels.bind("resize", "resize", self.kernels.items(tensor, 1), tensor, macros=macros)


def _frame_table(frames: Sequence[Frame]) -> NDArray[Any]:
    return _table_for(tuple([(frame.pixels.shape, frame.placement) for frame in frames]))


@lru_cache(maxsize=16)
def _table_for(frames: tuple[tuple[tuple[int, ...], Placement], ...]) -> NDArray[Any]:
    """The resize kernel's Frame structs."""
    table = np.zeros(len(frames), _FRAME)
    start = table.nbytes
    for index, ((height, width, channels), to) in enumerate(frames):
        start = round_up(start, Staging.ALIGNMENT)
        steps = [
            np.float32(n - 1) / np.float32(m - 1) if m > 1 else 0 for n, m in ((width, to.width), (height, to.height))
        ]
        table[index] = start, (width, height, to.left, to.top, to.width, to.height), steps, 0
        start += height * width * channels
    return table
