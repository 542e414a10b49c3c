"""What the kernels and their schedules need to know about a CPU."""

from __future__ import annotations

import os
import platform
from typing import NamedTuple

from yolocl.plan.target import round_up
from yolocl.runtime.context import Context

CACHE_LINE = 16  # floats


class Machine(NamedTuple):
    vector: int  # floats in a register
    registers: int
    workers: int

    @classmethod
    def of(cls, context: Context) -> Machine:
        native = context.device.handle.native_vector_width_float
        vector = 16 if native >= 16 or "avx512" in context.device.name else 8 if native >= 8 else 4
        registers = 32 if vector == 16 or platform.machine().lower() in ("aarch64", "arm64") else 16
        return cls(vector, registers, min(context.compute_units, _usable_cores()))

    @property
    def panel(self) -> int:
        """Vectors of filters that are summed at once. Six rows of them take three quarters of the registers."""
        return self.registers // 8

    @property
    def chunk(self) -> int:
        """The depth of a panel that stays in the L1 cache."""
        return 128 if self.vector == 16 else 256

    @property
    def cache(self) -> int:
        """The floats that a core's L2 cache is taken to hold. OpenCL only tells the size of the last level."""
        return (1024 if self.vector == 16 else 512) * 256

    @property
    def macros(self) -> dict[str, int]:
        return {"VEC": self.vector, "HALF": 0, "PANEL": self.panel, "CHUNK": self.chunk}

    def vectors(self, channels: int) -> int:
        return -(-channels // self.vector)

    def even_count(self, count: int, most: int) -> int:
        """At least `count` items, so many that all workers get the same number, but no more than `most`."""
        return min(round_up(max(count, 1), self.workers), most)


def spread_pitch(span: int) -> int:
    """A pitch that is a multiple of 512 bytes would put a column of pixels into a few of the cache's sets."""
    return span + CACHE_LINE * (span % 128 == 0)


def _usable_cores() -> int:
    """Drivers count all cores, even if this process may only use some."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
