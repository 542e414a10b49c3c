"""Copies between host and device, through pinned memory where the device has memory of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from yolocl.runtime.context import Context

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

    def send(self, pieces: Sequence[NDArray[Any]]) -> None:
        """Place contiguous arrays one after another. They may be changed as soon as this returns."""
        placed, end = [], 0
        for piece in pieces:
            start = -(-end // self.ALIGNMENT) * self.ALIGNMENT
            placed.append((start, piece.reshape(-1).view(np.uint8)))
            end = start + piece.nbytes
        if self.buffer.size < end:
            self.buffer, self._pinned = self._context.allocate(end), None
        if self._context.device.shares_host_memory:
            copies = [self._copy(data, start) for start, data in placed]
            cl.wait_for_events(copies)
        else:
            self._send_pinned(placed, end)

    def _send_pinned(self, placed: list[tuple[int, NDArray[np.uint8]]], end: int) -> None:
        if self._pinned is None:
            self._pinned = pinned_bytes(self._context, self._queue, self.buffer.size)
        # Dropping a copy's event waits for the copy, so all are kept.
        self.arrival, sent = [], 0
        for start, data in placed:
            for at in range(0, len(data), _CHUNK):
                chunk = data[at : at + _CHUNK]
                written = start + at + len(chunk)
                self._pinned[start + at : written] = chunk
                if written - sent >= _CHUNK or written == end:
                    self.arrival.append(self._copy(self._pinned[sent:written], sent))
                    self._queue.flush()
                    sent = written

    def _copy(self, data: NDArray[np.uint8], start: int) -> cl.Event:
        return cl.enqueue_copy(self._queue, self.buffer, data, dst_offset=start, is_blocking=False)
