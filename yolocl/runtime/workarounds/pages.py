"""Asks Linux for huge pages behind a CPU's large buffers. Streaming through small ones misses the TLB every 4 KiB."""

from __future__ import annotations

import ctypes
import sys
from typing import Any

import numpy as np
import pyopencl as cl

_HUGE_PAGE = 2 << 20
_MADV_HUGEPAGE = 14


def prefer_huge_pages(queue: cl.CommandQueue, buffer: cl.Buffer) -> None:
    """It only has an effect before the buffer is first written. A refusal does no harm."""
    if sys.platform == "linux" and buffer.size >= 2 * _HUGE_PAGE and queue.device.type == cl.device_type.CPU:
        map_buffer: Any = cl.enqueue_map_buffer  # its type stub is wrong
        array, _ = map_buffer(queue, buffer, cl.map_flags.WRITE, 0, (buffer.size,), np.uint8)
        with array.base:
            skipped = -array.ctypes.data % _HUGE_PAGE
            start, size = ctypes.c_void_p(array.ctypes.data + skipped), ctypes.c_size_t(buffer.size - skipped)
            ctypes.CDLL(None).madvise(start, size, _MADV_HUGEPAGE)
