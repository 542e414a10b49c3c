"""The parameters that are fixed when the circuit is compiled."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from yolocl.errors import InputError
from yolocl.util import arguments

SOURCE = "fpga/pipeline.cl"
# A binary takes hours to make and outlives releases, so the host drives each version of the kernels' arguments and
# layouts. The second adds the tables to `conv`.
INTERFACES = (1, 2)
SIZES = ("vec_size", "lane_num", "max_window", "max_width", "channel_depth")
TABLE_SIZE = 256
PRECISIONS = ("fp32", "int8")
POOL_SIZE = 3  # the largest window of one pass
MIN_POOL_WIDTH = 16  # gives a line buffer's write the time to land before the next row reads it

BUS_BYTES = 64  # of Intel's memory interface
_MAX_WINDOW = 1 << 16  # any more int8 products could overflow a sum


def check_precision(precision: str) -> str:
    if precision not in PRECISIONS:
        raise InputError(f"The fpga backend has no precision {precision!r}. It offers {', '.join(PRECISIONS)}.")
    return precision


@dataclass(frozen=True)
class Design:
    precision: str
    vec_size: int
    lane_num: int
    max_window: int  # values in one filter, with its channels rounded up to `vec_size`
    max_width: int  # of a feature map that is pooled
    channel_depth: int
    tables: bool = False  # whether each lane has a table for activations such as mish. Only int8 can

    def __post_init__(self) -> None:
        check_precision(self.precision)
        if arguments.whole_number("VEC_SIZE", self.vec_size, 1, 64).bit_count() != 1:
            raise InputError(f"VEC_SIZE must be a power of two, not {self.vec_size}")
        arguments.whole_number("LANE_NUM", self.lane_num, 1, 128)
        arguments.whole_number("max_window", self.max_window, self.vec_size, _MAX_WINDOW)
        arguments.whole_number("max_width", self.max_width, MIN_POOL_WIDTH, 1 << 13)
        arguments.whole_number("channel_depth", self.channel_depth, 0, 1 << 18)

    def __str__(self) -> str:
        return f"{self.vec_size} x {self.lane_num} in {self.precision}"

    @property
    def int8(self) -> bool:
        return self.precision == "int8"

    @property
    def interface(self) -> int:
        return INTERFACES[self.tables]

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.int8 if self.int8 else np.float32)

    @property
    def max_steps(self) -> int:
        return self.max_window // self.vec_size

    @property
    def word_size(self) -> int:
        return math.gcd(self.vec_size, self.lane_num)

    @property
    def load_size(self) -> int:
        return math.gcd(self.vec_size * self.lane_num, BUS_BYTES // self.dtype.itemsize)

    @property
    def table_banks(self) -> int:
        """One for each lane, and a power of two, as Intel's compiler requires."""
        return self.tables << (self.lane_num - 1).bit_length()

    @property
    def identity(self) -> list[int]:
        """What the `identify` kernel writes."""
        return [self.interface, self.int8, self.vec_size, self.lane_num, self.max_steps, self.max_width]

    @property
    def macros(self) -> dict[str, int]:
        names = ("int8", "vec_size", "lane_num", "word_size", "load_size", "max_steps", "max_width", "channel_depth")
        own = {name.upper(): int(getattr(self, name)) for name in names}
        return {"INTERFACE": self.interface, **own, "MIN_WIDTH": MIN_POOL_WIDTH, "TABLE_BANKS": self.table_banks}
