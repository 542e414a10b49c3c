"""OpenCL drivers: those that pip installed, and what to install when there is none."""

from __future__ import annotations

import os
import platform
import shutil
import site
import sys
import sysconfig
from pathlib import Path

# Below the folder into which pip puts a wheel's data files.
_INTEL_RUNTIME = "Library/bin/intelocl64.dll" if sys.platform == "win32" else "lib/libintelocl.so"
_FPGA_EMULATOR = "Library/bin/intelocl64_emu.dll" if sys.platform == "win32" else "lib/libintelocl_emu.so"

FPGA_HINT = "In a clone, `scripts/fpga ARGS` sets up Intel's emulator. docs/fpga.md says how to register a board."

_POCL_COMMANDS = {
    "apt-get": "sudo apt-get install pocl-opencl-icd",
    "dnf": "sudo dnf install pocl",
    "pacman": "sudo pacman -S pocl",
    "zypper": "sudo zypper install pocl",
}
_CPU_EXTRA = 'pip install intel-opencl-rt intel-cmplr-lib-rt "pyopencl>=2026.1.5"'
_VENDORS_KEY = r"HKLM\SOFTWARE\Khronos\OpenCL\Vendors"


def register_pip_runtimes() -> None:
    """Shows the `cpu` and `fpga` extras' runtimes to the OpenCL loader, beside the system's drivers.

    The wheel's own .icd file holds a placeholder path. The loader reads its settings once, at the first
    `get_platforms()`, so this must come before that.
    """
    if Path(os.environ.get("OCL_ICD_VENDORS", "")).suffix in (".icd", ".so"):
        return  # the user asked for one driver alone
    emulator = _intel_runtime(_FPGA_EMULATOR)
    if emulator and _has_avx2():  # left to guess, that release gets exp wrong on CPUs that it does not know
        os.environ.setdefault("CL_CONFIG_CPU_TARGET_ARCH", "core-avx2")
    for library in filter(None, (_intel_runtime(), emulator)):
        _append_to_variable("OCL_ICD_FILENAMES", library)
        if sys.platform == "win32":
            _append_to_variable("PATH", library.parent)  # for the DLLs that it loads


def install_hint() -> str:
    """One line that says how to get an OpenCL driver on this system."""
    if sys.platform == "darwin":
        return "macOS has OpenCL built in, but a virtual machine may lack it; then install PoCL from conda-forge."
    library = _intel_runtime()
    if sys.platform == "linux" and library and " " in str(library.resolve()):  # it cuts its own path at the space
        return f"Intel's runtime cannot work from {library.parent}: install it in a folder whose path has no space."
    if sys.platform == "win32" and library:
        return (
            "Intel's runtime is installed, but Windows hides it from a process that runs as administrator. Use an "
            f'ordinary prompt, or register it once: reg add {_VENDORS_KEY} /v "{library}" /t REG_DWORD /d 0'
        )
    ways = []
    if sys.platform != "win32":
        commands = (command for manager, command in _POCL_COMMANDS.items() if shutil.which(manager))
        ways.append(next((f"run `{command}`" for command in commands), "install your system's PoCL package"))
    if platform.machine().lower() in ("x86_64", "amd64") and sys.platform in ("linux", "win32"):
        ways.append(f"run `{_CPU_EXTRA}`")
    for_cpu = f"For the CPU, {' or '.join(ways)}. " if ways else ""
    return for_cpu + gpu_hint()


def gpu_hint() -> str:
    if sys.platform == "linux" and "microsoft" in platform.release().lower():
        return (
            "WSL has no OpenCL for NVIDIA's GPUs: to use one, run yolocl on Windows itself. "
            "For an Intel GPU, install intel-opencl-icd."
        )
    return "For a GPU, install its maker's driver with OpenCL."


def _has_avx2() -> bool:
    listing = Path("/proc/cpuinfo")
    return not listing.exists() or b"avx2" in listing.read_bytes()


def _intel_runtime(library: str = _INTEL_RUNTIME) -> Path | None:
    candidates = (Path(root, library) for root in (sysconfig.get_path("data"), site.getuserbase()))
    return next(filter(os.path.isfile, candidates), None)


def _append_to_variable(name: str, path: Path) -> None:
    entries = [entry for entry in os.environ.get(name, "").split(os.pathsep) if entry]
    if str(path) not in entries:
        os.environ[name] = os.pathsep.join([*entries, str(path)])
