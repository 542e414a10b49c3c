"""Lets a card fetch arrays from where they lie, which spares the host a copy into pinned memory.

Pinning takes about as long as that copy. So it pays only for memory that holds one array after another.
"""

from __future__ import annotations

import threading
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyopencl as cl
from numpy.typing import NDArray

from yolocl.errors import DeviceError, YoloclWarning
from yolocl.runtime.context import Context
from yolocl.runtime.workarounds.dispatch import pin_memory, write_without_event


class Pins:
    """Arrays at different addresses must share no page. Release it before their memory is freed."""

    def __init__(self, context: Context) -> None:
        self._context: Context | None = context
        self._held: dict[int, tuple[int, cl.Buffer]] = {}  # by address, with the size
        self._queues: set[cl.CommandQueue] = set()
        self._lock = threading.Lock()

    @classmethod
    def if_possible(cls, context: Context) -> Pins | None:
        return cls(context) if context.device.has("cl_nv_create_buffer") else None

    def send(
        self, context: Context, queue: cl.CommandQueue, to: cl.Buffer, pieces: Sequence[NDArray[Any]], starts: list[int]
    ) -> bool:
        """Enqueues the copies, or returns False and leaves them all to the caller."""
        spans = [(piece.ctypes.data, piece.nbytes) for piece in pieces]
        with self._lock:
            if context is not self._context or not all(self._pin(context, *span) for span in spans):
                return False
            self._queues.add(queue)
            for span, start in zip(spans, starts, strict=False):
                if status := write_without_event(queue, to, start, *span):
                    raise DeviceError(f"{context.device.name} failed: an upload gave the status {status}")
        return True

    def release(self) -> None:
        with self._lock:
            self._context = None
            for queue in self._queues:
                with suppress(cl.Error):  # the batch's own wait reports it
                    queue.finish()
            self._held.clear()

    def _pin(self, context: Context, address: int, size: int) -> bool:
        if address in self._held and self._held[address][0] >= size:
            return True
        self._held.pop(address, None)
        if buffer := pin_memory(context.handle, address, size):
            self._held[address] = size, buffer
            return True
        self._context = None
        message = f"{context.device.name} cannot pin more of the host's memory. Copying pictures, which is slower"
        warnings.warn(message, YoloclWarning, stacklevel=1)
        return False


def pins_of(pieces: Sequence[NDArray[Any]]) -> Pins | None:
    """Those that all share. An array whose base has `pins` promises to stay unchanged until the device has used it."""
    found = {getattr(piece.base, "pins", None) for piece in pieces}
    return found.pop() if len(found) == 1 else None
