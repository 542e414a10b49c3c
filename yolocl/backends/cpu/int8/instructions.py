"""The sets of integer instructions that the kernels can use, and which of them this processor claims to have."""

from __future__ import annotations

import ctypes
import re
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from yolocl.backends.cpu.machine import Machine
from yolocl.util.opencv import opencv

SOURCE = "cpu/int8/tasks.cl"

_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA = 158, 0x1023, 18
_OPENCV_FEATURES = {"avx2": 11, "avx512bw": 14, "avx512_vnni": 25, "asimddp": 101}  # its CV_CPU_ numbers


class InstructionSet(NamedTuple):
    name: str
    features: tuple[str, ...]  # as Linux names them
    macro: str  # of kernels/cpu/int8/instructions.cl
    vector: int  # 32-bit lanes in a register, or 0 for any number
    pack: int  # values that a lane multiplies in direct convolution
    cycles: float  # for the dot products of one vector
    winograd: bool = True  # with it, shorts need fewer instructions than bytes without it
    offset: int = 0  # that makes the input's bytes unsigned
    tiles: bool = False
    pairs: bool = False  # whether it also has bytes, for weights of which no pair can saturate a short

    @property
    def twin(self) -> InstructionSet:
        """The same layouts and schedules in plain OpenCL C, which any processor runs."""
        return self._replace(macro="PLAIN", features=())

    @property
    def in_pairs(self) -> InstructionSet:
        """Three instructions take four bytes, where two take two shorts."""
        return self._replace(pack=4, cycles=self.cycles * 1.5)

    def panel(self, machine: Machine) -> int:
        return 2 if self.tiles else 4 if self.pairs else machine.panel

    def macros(self, machine: Machine) -> dict[str, int | str]:
        own = {name.upper(): getattr(self, name) for name in ("pack", "winograd", "offset", "tiles", "pairs")}
        return {"INSTRUCTIONS": self.macro, "PANEL": self.panel(machine), **own}


PLAIN = InstructionSet("plain", (), "PLAIN", 0, 2, 2.5)

# The fastest first.
INSTRUCTION_SETS = {
    entry.name: entry
    for entry in (
        InstructionSet("amx", ("amx_int8", "avx512vbmi"), "AMX", 16, 4, 0.1, winograd=False, tiles=True),
        InstructionSet("avx512-vnni", ("avx512_vnni", "avx512bw"), "VNNI", 16, 4, 0.55, offset=128),
        InstructionSet("avx-vnni", ("avx_vnni", "avx2"), "VNNI", 8, 4, 0.55, offset=128),
        InstructionSet("avx512", ("avx512bw",), "AVX", 16, 2, 1.05, offset=128, pairs=True),
        InstructionSet("avx2", ("avx2",), "AVX", 8, 2, 0.7, offset=128, pairs=True),
        InstructionSet("neon-dot", ("asimddp",), "NEON_DOT", 4, 4, 0.55, winograd=False),
        PLAIN,
    )
}


@cache
def processor_features() -> frozenset[str]:
    """Outside Linux they come from OpenCV, which knows neither AMX nor AVX-VNNI."""
    if sys.platform == "linux":
        listed = re.search(r"^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
        return frozenset(listed[1].split() if listed else ())
    return frozenset(name for name, number in _OPENCV_FEATURES.items() if opencv().checkHardwareSupport(number))


@cache
def may_use_tiles() -> bool:
    """Linux lets a process use AMX once it has asked."""
    return sys.platform == "linux" and not ctypes.CDLL(None).syscall(_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA)
