"""Copies between host and device, through pinned memory where the device has memory of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from yolocl.runtime.context import Context

Write = Callable[[NDArray[Any], NDArray[Any]], None]  # to, from

_CHUNK = 1 << 20  # bytes: the device fetches one chunk while the host writes the next


def pinned_bytes(context: Context, queue: cl.CommandQueue, size: int) -> NDArray[np.uint8]:
    """Host memory that the device can reach directly."""
    if context.device.shares_host_memory:
        return np.empty(size, np.uint8)
    buffer = context.allocate(size, cl.mem_flags.ALLOC_HOST_PTR)
    map_buffer: Any = cl.enqueue_map_buffer  # its type stub is wrong
    access = cl.map_flags.READ | cl.map_flags.WRITE
    array: NDArray[np.uint8] = map_buffer(queue, buffer, access, 0, (size,), np.uint8)[0]
    return array


class Staging:
    """A device buffer that grows to fit what is sent. Send again only once the last contents have been used."""

    ALIGNMENT = 64  # of each piece

    def __init__(self, context: Context, queue: cl.CommandQueue) -> None:
        self._context, self._queue = context, queue
        self._pinned: NDArray[np.uint8] | None = None
        self.buffer = context.allocate(0)
        self.arrival: list[cl.Event] | None = None  # what a kernel that reads the buffer must wait for

    def send(self, pieces: Sequence[NDArray[Any]], write: Write = np.copyto) -> None:
        """Place contiguous arrays one after another. They may be changed as soon as this returns.

        `write` copies a piece into pinned memory. A device that shares the host's memory takes the pieces as they are.
        """
        starts, end = [], 0
        for piece in pieces:
            starts.append(-(-end // self.ALIGNMENT) * self.ALIGNMENT)
            end = starts[-1] + piece.nbytes
        if self.buffer.size < end:
            self.buffer, self._pinned = self._context.allocate(end), None
        if self._context.device.shares_host_memory:
            cl.wait_for_events([self._copy(piece, start) for piece, start in zip(pieces, starts, strict=True)])
            return
        if self._pinned is None:
            self._pinned = pinned_bytes(self._context, self._queue, self.buffer.size)
        self.arrival, sent = [], 0  # dropping a copy's event would wait for the copy, so all are kept
        for piece, start in zip(pieces, starts, strict=True):
            write(np.ndarray(piece.shape, piece.dtype, self._pinned.data, start), piece)
            written = start + piece.nbytes
            if written - sent >= _CHUNK or written == end:
                self.arrival.append(self._copy(self._pinned[sent:written], sent))
                self._queue.flush()
                sent = written

    def _copy(self, data: NDArray[Any], start: int) -> cl.Event:
        return cl.enqueue_copy(self._queue, self.buffer, data, dst_offset=start, is_blocking=False)
