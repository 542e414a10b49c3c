"""Debian's arm64 Python and PoCL under QEMU. It shows wrong code for NEON, but no fault of memory ordering."""

from __future__ import annotations

import shlex
from pathlib import Path

import numpy as np

from platform_checks.tools import FOLDER, CheckFailed, Word, debian, emptied, llvm, pytest_site, run, tests_passed

_PACKAGES = ("python3-numpy", "python3-pyopencl", "pocl-opencl-icd", "python3-platformdirs", "python3-tqdm")
_LAYER_CASES = ("tests/backends/test_conformance.py", "-k", "test_synthetic_case and cpu")
_FMLA = ((0xFFE0FC00, 0x4E20CC00), (0xFFC0F400, 0x4F801000))  # masks and codes: on four floats, by vector and by lane


def check() -> str:
    root, home = debian("arm", "bookworm", "arm64", *_PACKAGES), FOLDER / "arm-home"
    compiled = emptied("arm-home/pocl")  # of this run alone. yolocl's own cache stays
    qemu = debian("qemu", "bookworm", "amd64", "qemu-user-static") / "usr/bin/qemu-aarch64-static"
    libraries = root / "usr/lib/aarch64-linux-gnu"
    _provide_linker(root, libraries, home)
    variables: dict[str, Word] = {
        "COMPILER_PATH": home,
        "OCL_ICD_VENDORS": root / "etc/OpenCL/vendors",
        "OCL_ICD_FILENAMES": "",
        "POCL_CACHE_DIR": compiled,
        "POCL_WORK_GROUP_SPECIALIZATION": "0",
        "PYTHONHOME": root / "usr",
        "PYTHONPATH": pytest_site(),
        "PYTHONPYCACHEPREFIX": home / "bytecode",
        "PYTHONDONTWRITEBYTECODE": "",
        "YOLOCL_HOME": home / "pytest/d/yolocl-home",  # the tests', so that each kernel is compiled once
        "YOLOCL_DEVICE": "",
        "YOLOCL_CONFORMANCE": home / "absent",
        "YOLOCL_TEST_STRICT": "",
    }
    path = f"LD_LIBRARY_PATH={libraries}:{libraries}/blas:{libraries}/lapack"
    python = (qemu, "-cpu", "cortex-a76", "-L", root, "-E", path, root / "usr/bin/python3")
    verified = run(*python, "-m", "yolocl", "verify", "--model", "codes", "--size", "96", variables=variables)
    if not any(map(_multiplies_with_neon, compiled.rglob("*.so"))):
        raise CheckFailed("no kernel has NEON's multiply-adds")
    tested = run(*python, "-m", "pytest", "-q", "-o", f"cache_dir={home}/pytest", *_LAYER_CASES, variables=variables)
    return f"with NEON, verify agrees at {verified.count(' ok ')} stages and {tests_passed(tested)} layer cases pass"


def _multiplies_with_neon(library: Path) -> bool:
    words = np.fromfile(library, "<u4")
    return sum(int((words & mask == code).sum()) for mask, code in _FMLA) >= 24  # a register block of the GEMM


def _provide_linker(root: Path, libraries: Path, folder: Path) -> None:
    """PoCL starts a linker for each kernel, and only this machine's own programs can be started."""
    for link in libraries.iterdir():
        if link.is_symlink() and (target := link.readlink()).is_absolute() and not target.is_relative_to(root):
            link.unlink()
            link.symlink_to(root / target.relative_to("/"))
    tools, searched = llvm(), (libraries, root / "lib/aarch64-linux-gnu", root / "usr/lib/gcc/aarch64-linux-gnu/12")
    words = ["env", f"LD_LIBRARY_PATH={tools}/usr/lib/x86_64-linux-gnu", f"{tools}/usr/bin/ld.lld-19"]
    words += [f"--sysroot={root}", *(f"-L{path}" for path in searched)]
    (folder / "ld").write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    (folder / "ld").chmod(0o755)
