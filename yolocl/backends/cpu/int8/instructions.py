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

    @property
    def twin(self) -> InstructionSet:
        """The same layouts and schedules in plain OpenCL C, which any processor runs."""
        return self._replace(macro="PLAIN", features=())

    def panel(self, machine: Machine) -> int:
        return 2 if self.tiles else machine.panel

    def macros(self, machine: Machine) -> dict[str, int | str]:
        own = {name.upper(): getattr(self, name) for name in ("pack", "winograd", "offset", "tiles")}
        return {"INSTRUCTIONS": self.macro, "PANEL": self.panel(machine), **own}


PLAIN = InstructionSet("plain", (), "PLAIN", 0, 2, 2.5)

# The fastest first.
INSTRUCTION_SETS = {
    entry.name: entry
    for entry in (
        InstructionSet("amx", ("amx_int8", "avx512bw"), "AMX", 16, 4, 0.1, winograd=False, tiles=True),
        InstructionSet("avx512-vnni", ("avx512_vnni", "avx512bw"), "VNNI", 16, 4, 0.55, offset=128),
        InstructionSet("avx-vnni", ("avx_vnni", "avx2"), "VNNI", 8, 4, 0.55, offset=128),
        InstructionSet("avx512", ("avx512bw",), "AVX", 16, 2, 1.05),
        InstructionSet("avx2", ("avx2",), "AVX", 8, 2, 0.7),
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
