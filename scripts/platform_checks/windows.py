"""Windows's Python and Intel's Windows runtime under Wine, set up by scripts\\run.cmd from wheels fetched here."""

from __future__ import annotations

import configparser
import shutil
from pathlib import Path

from packaging.requirements import Requirement

from platform_checks.sample import DETECT, boxes_in
from platform_checks.tools import (
    ROOT,
    Word,
    conda_forge,
    debian,
    emptied,
    overlaid,
    pip,
    prepared,
    pytest_site,
    run,
    tests_passed,
)

_WINE, _SERVER = "/usr/lib/wine/wine64", "/usr/lib/wine/wineserver64"
_COPIED = ("yolocl", "kernels", "cfg", "samples", "weights", "scripts", "tests")
_TOP_FILES = ("setup.cfg", "pyproject.toml", "README.md", "LICENSE")
_MARKERS = {"sys_platform": "win32", "platform_system": "Windows", "os_name": "nt", "python_version": "3.11"}
# pip follows this machine's markers, so what only Windows needs is named too.
_MORE_WHEELS = ("intel-opencl-rt", "intel-cmplr-lib-rt", "colorama", "tzdata", "setuptools", "wheel")
_TESTS = (
    "tests/outputs/test_logs.py",
    "tests/media/test_video_reader.py",
    "tests/media/test_video_writer.py",
    "tests/cli/test_main.py",
    "tests/cli/test_detect.py",
    "tests/cli/test_detect_video.py",
    "tests/cli/test_replacing.py",
    "tests/cli/test_resuming.py",
)


def check() -> str:
    wine, pytest = _Wine(), pytest_site()
    clone = wine.folder / "clone"
    for name in _COPIED:
        shutil.copytree(ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in _TOP_FILES:
        shutil.copy(ROOT / name, clone)
    try:
        wine.start()
        wine.run("winecfg", "-v", "win10")
        # Wine counts as an administrator, to whom only a registered runtime shows. The set-up will put it there.
        runtime = _windows_path(clone / ".venv/Library/bin/intelocl64.dll")
        wine.run("reg", "add", r"HKLM\SOFTWARE\Khronos\OpenCL\Vendors", "/v", runtime, "/t", "REG_DWORD", "/d", "0")
        boxes = boxes_in(wine.run("cmd", "/c", r"scripts\run.cmd", *DETECT, folder=clone))
        python = clone / ".venv/Scripts/python.exe"
        wine.variables["PYTHONPATH"] = _windows_path(pytest)
        passed = tests_passed(
            wine.run(python, "-m", "pytest", "-q", "-k", "not onnx and not notebook", *_TESTS, folder=clone)
        )
    finally:
        wine.stop()
    return f"under Wine, scripts\\run.cmd sets up and finds the {boxes} boxes, and {passed} tests pass"


class _Wine:
    def __init__(self) -> None:
        self.root, self.folder = debian("wine", "bookworm", "amd64", "wine", "wine64"), emptied("windows-home")
        self._mark_zlib_as_built_in()
        python = conda_forge("windows-python", "--platform", "win-64", "python=3.11")
        shutil.rmtree(python / "lib", ignore_errors=True)  # for Linux, and to Wine the same folder as Lib
        self.variables: dict[str, Word] = {
            "WINEPREFIX": self.folder / "prefix",
            "WINEDEBUG": "-all",
            # NumPy needs conda's C runtime. The desktop would keep open the pipes of the process that starts it.
            "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml,winemenubuilder.exe,winedbg.exe,explorer.exe=",
            "LC_ALL": "C.UTF-8",
            "CL_CONFIG_CPU_TARGET_ARCH": "core-avx2",  # the same code on every machine, and one that Wine 8 knows
            "PYTHON": _windows_path(python / "python.exe"),
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": _windows_path(_wheels()),
            "PIP_COMPILE": "0",
            **dict.fromkeys(("PIP_CONSTRAINT", "PYTHONPATH", "PYTHONPYCACHEPREFIX", "PYTHONDONTWRITEBYTECODE"), ""),
            **dict.fromkeys(("YOLOCL_VENV", "YOLOCL_HOME", "YOLOCL_DEVICE", "YOLOCL_TEST_STRICT"), ""),
        }

    def start(self) -> None:
        """One server for all commands, so that none meets a server which is closing. It must hold none of our pipes."""
        (self.folder / "prefix").mkdir()
        boot = f"({_SERVER} --persistent=600 && {_WINE} wineboot --init) >boot.log 2>&1 || ! cat boot.log"
        self._start("sh", "-c", boot, folder=self.folder)

    def run(self, *command: Word, folder: Path = ROOT) -> str:
        return self._start(_WINE, *command, folder=folder)

    def stop(self) -> None:
        self._start("sh", "-c", f"{_SERVER} --kill; {_SERVER} --wait", folder=self.folder)

    def _start(self, *command: Word, folder: Path) -> str:
        # Linux may put a process's heap, at random, where Wine maps Windows's shared data. `setarch -R` prevents it.
        return run(*overlaid(self.root), "setarch", "-R", *command, variables=self.variables, folder=folder)

    def _mark_zlib_as_built_in(self) -> None:
        """As installing the package would."""
        library = (self.root / "usr/x86_64-w64-mingw32/lib/zlib1.dll").read_bytes()
        marked = library[:64] + b"Wine builtin DLL".ljust(32, b"\0") + library[96:]
        (self.root / "usr/lib/x86_64-linux-gnu/wine/x86_64-windows/zlib1.dll").write_bytes(marked)


def _wheels() -> Path:
    setup = configparser.ConfigParser(interpolation=None)
    setup.read(ROOT / "setup.cfg", encoding="utf-8")
    needs = map(Requirement, setup["options"]["install_requires"].strip().splitlines())
    wanted = [f"{need.name}{need.specifier}" for need in needs if not need.marker or need.marker.evaluate(_MARKERS)]
    wanted += _MORE_WHEELS
    target = ("--platform", "win_amd64", "--python-version", "3.11", "--only-binary", ":all:")
    return prepared("windows-wheels", wanted, lambda folder: pip("download", *target, "--dest", folder, *wanted))


def _windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")
