"""Compiles the GPU kernels with LLVM, as AMD's driver does, for GCN 5 and RDNA 2, 3 and 4. Nothing is run."""

from __future__ import annotations

import re
import tempfile
from functools import partial
from pathlib import Path

from platform_checks.programs import Program, compile_all, programs_for
from platform_checks.tools import CheckFailed, Word, conda_forge, llvm, overlaid, run
from yolocl.backends.gpu.int8.dot import Dot

_TARGETS = {"gfx906": "SDOT4", "gfx1030": "SDOT4", "gfx1100": "SUDOT4", "gfx1200": "SUDOT4"}  # and their dot products
_INSTRUCTIONS = {"amd/conv.cl": "v_wmma_f32", "gpu/int8/conv.cl": "v_dot4"}


def check() -> str:
    total = tiles = 0
    for target, dot in _TARGETS.items():
        programs, command = programs_for(target, Dot(dot)), clang(target)
        tiles += compile_all(programs, target, partial(_scratch_of, command))
        total += len(programs)
    return f"{total} programs compile for {', '.join(_TARGETS)}, and none of the {tiles} tiles uses scratch memory"


def clang(target: str) -> list[Word]:
    bitcode = conda_forge("rocm", "--no-deps", "rocm-device-libs=6.4") / "lib/amdgcn/bitcode"
    options = ("-x", "cl", "-cl-std=CL1.2", "-target", "amdgcn-amd-amdhsa", f"-mcpu={target}", "-O3", "-w")
    return [*overlaid(llvm()), "/usr/bin/clang-19", *options, f"--rocm-device-lib-path={bitcode}"]


def _scratch_of(command: list[Word], program: Program) -> int:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "program.cl").write_text(program.text)
        assembly = run(*command, *program.options, "-S", "-o", "-", "program.cl", folder=Path(folder))
    sizes = re.findall(r"\.private_segment_fixed_size: (\d+)", assembly)
    if not sizes or _INSTRUCTIONS.get(program.file, "") not in assembly:
        raise CheckFailed("the assembly lacks a kernel, or the instruction that it rests on")
    return max(map(int, sizes))
