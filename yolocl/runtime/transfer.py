"""Copies between host and device, through pinned memory where the device has memory of its own."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from yolocl.runtime.context import Context
from yolocl.runtime.pins import pins_of
from yolocl.util.opencv import opencv
from yolocl.util.resources import cores_for_this_call, usable_cores

Write = Callable[[NDArray[Any], NDArray[Any]], None]  # to, from

_SHARE = 4 << 20  # bytes: about the least copying that is worth handing to another thread
_MOST_THREADS = 8  # which fill a card's bus
_MANY_PIECES = 6
_PADDING = np.zeros((1, 64), np.uint8)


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

    @staticmethod
    def offsets(sizes: Iterable[int]) -> list[int]:
        """Where pieces of these sizes start, each on a cache line, and then where they end."""
        return list(itertools.accumulate((size + -size % _PADDING.size for size in sizes), initial=0))

    def __init__(self, context: Context, queue: cl.CommandQueue) -> None:
        self._context, self._queue = context, queue
        self._pinned: NDArray[np.uint8] | None = None
        self.buffer = context.allocate(0)
        self.arrival: list[cl.Event] | None = None  # what a kernel that reads the buffer must wait for

    def send(self, pieces: Sequence[NDArray[Any]], write: Write | None = None, reserve: int = 0) -> None:
        """Place contiguous arrays at their `offsets`. They may be changed as soon as this returns, but see `pins_of`.

        `write` changes a piece on its way into pinned memory. A device that shares the host's memory takes it as it is.
        If the buffer has to grow, it grows to at least `reserve` bytes, since pinning memory is slow.
        """
        starts = self.offsets(piece.nbytes for piece in pieces)
        if self.buffer.size < starts[-1]:
            self.buffer, self._pinned = self._context.allocate(max(starts[-1], reserve)), None
        if self._context.device.shares_host_memory:
            cl.wait_for_events([self._copy(piece, start) for piece, start in zip(pieces, starts, strict=False)])
            return
        pins = None if write else pins_of(pieces[1:])
        in_place = pins and pins.send(self._context, self._queue, self.buffer, pieces[1:], starts[1:])
        if in_place:  # the first then follows them in the queue, and its arrival stands for all
            pieces, starts = pieces[:1], starts[:2]
        if self._pinned is None or len(self._pinned) < starts[-1]:
            self._pinned = pinned_bytes(self._context, self._queue, starts[-1] if in_place else self.buffer.size)
        pinned = self._pinned

        def send_run(run: range) -> cl.Event:
            part = pinned[starts[run.start] : starts[run.stop]]
            if write or len(run) < _MANY_PIECES:
                for index in run:
                    piece = pieces[index]
                    (write or np.copyto)(np.ndarray(piece.shape, piece.dtype, pinned.data, starts[index]), piece)
            else:
                _concatenate(pieces[run.start : run.stop], part)
            arrival = self._copy(part, starts[run.start])
            self._queue.flush()
            return arrival

        # The device fetches each run as soon as it is written. Dropping a copy's event would wait for the copy.
        count = max(1, min(starts[-1] // _SHARE, len(pieces) // 2, _MOST_THREADS, cores_for_this_call()))
        runs = [range(len(pieces) * n // count, len(pieces) * (n + 1) // count) for n in range(count)]
        self.arrival = list(_copiers().map(send_run, runs)) if count > 1 else [send_run(runs[0])]

    def _copy(self, data: NDArray[Any], start: int) -> cl.Event:
        return cl.enqueue_copy(self._queue, self.buffer, data, dst_offset=start, is_blocking=False)


def _concatenate(pieces: Sequence[NDArray[Any]], to: NDArray[np.uint8]) -> None:
    """Each at its offset, in one call. NumPy would take Python's lock again after every piece."""
    rows = []
    for piece in pieces:
        rows.append(piece.reshape(1, -1).view(np.uint8))
        if gap := -piece.nbytes % _PADDING.size:
            rows.append(_PADDING[:, :gap])
    opencv().hconcat(rows, to.reshape(1, -1))


@cache
def _copiers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(usable_cores())
