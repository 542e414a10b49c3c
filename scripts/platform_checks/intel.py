"""Compiles the GPU kernels with the compiler of Intel's driver, for Iris Xe and Arc. Nothing is run."""

from __future__ import annotations

import re
import tempfile
from functools import partial
from pathlib import Path

from platform_checks.programs import Program, compile_all, programs_for
from platform_checks.tools import CheckFailed, debian, overlaid, run
from yolocl.backends.gpu.int8.dot import Dot

_TARGETS = ("tgllp", "dg2")
_DOT = Dot("KHRONOS", ("-cl-std=CL3.0",))
# Debian 12's compiler has int8's instruction, but not yet under Khronos's name. It adds to dot4's `sum` itself.
_PRELUDE = """
int __builtin_IB_dp4a_ss(int, int, int) __attribute__((const));
#define dot_4x8packed_ss_int(a, b) (__builtin_IB_dp4a_ss(sum, a, b) - sum)
"""


def check() -> str:
    root = debian("intel", "bookworm", "amd64", "intel-opencl-icd")
    programs = programs_for("Intel Graphics", _DOT, "cl_intel_required_subgroup_size")
    tiles = sum(compile_all(programs, target, partial(_scratch_of, root, target)) for target in _TARGETS)
    total = len(programs) * len(_TARGETS)
    return f"{total} programs compile for {' and '.join(_TARGETS)}, and none of the {tiles} tiles spills"


def _scratch_of(root: Path, target: str, program: Program) -> int:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "program.cl").write_text(_PRELUDE + program.text)
        options: tuple[str, ...] = ("-device", target, "--format", "zebin", "-output", "built", "-output_no_suffix")
        options += ("-options", " ".join(program.options)) if program.options else ()
        run(*overlaid(root), "/usr/bin/ocloc", "compile", "-file", "program.cl", *options, folder=Path(folder))
        binary = b"".join(path.read_bytes() for path in Path(folder).glob("built*"))
    if b"simd_size:" not in binary:  # the binary describes its kernels in YAML
        raise CheckFailed("the binary describes no kernel")
    return sum(map(int, re.findall(rb"usage: +(?:single|private|spill_fill)_space\s+size: +(\d+)", binary)))
