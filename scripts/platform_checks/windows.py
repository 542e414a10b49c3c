"""Windows's Python and Intel's Windows runtime under Wine, set up by scripts\\run.cmd from wheels fetched here."""

from __future__ import annotations

import configparser
import shutil
from pathlib import Path

from platform_checks.sample import DETECT, boxes_in
from platform_checks.tools import ROOT, Word, conda_forge, debian, emptied, overlaid, pip, prepared, run, tests_passed

_COPIED = ("yolocl", "kernels", "cfg", "samples", "weights", "scripts", "tests")
_TOP_FILES = ("setup.cfg", "pyproject.toml", "README.md", "LICENSE")
# pip follows this machine's markers, so what only Windows needs is named too.
_MORE_WHEELS = ("intel-opencl-rt", "intel-cmplr-lib-rt", "colorama", "tzdata", "setuptools", "wheel", "pytest")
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
    wine = _Wine()
    clone = wine.folder / "clone"
    for name in _COPIED:
        shutil.copytree(ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in _TOP_FILES:
        shutil.copy(ROOT / name, clone)
    try:
        wine.run("wineboot", "--init")
        wine.run("winecfg", "-v", "win10")
        # Wine counts as an administrator, to whom only a registered runtime shows. The set-up will put it there.
        runtime = _windows_path(clone / ".venv/Library/bin/intelocl64.dll")
        wine.run("reg", "add", r"HKLM\SOFTWARE\Khronos\OpenCL\Vendors", "/v", runtime, "/t", "REG_DWORD", "/d", "0")
        boxes = boxes_in(wine.run("cmd", "/c", r"scripts\run.cmd", *DETECT, folder=clone))
        python = clone / ".venv/Scripts/python.exe"
        wine.run(python, "-m", "pip", "install", "--quiet", "pytest")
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
            "PYTHON": _windows_path(python / "python.exe"),
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": _windows_path(_wheels()),
            "PIP_COMPILE": "0",
            **dict.fromkeys(("PIP_CONSTRAINT", "PYTHONPATH", "PYTHONPYCACHEPREFIX", "PYTHONDONTWRITEBYTECODE"), ""),
            **dict.fromkeys(("YOLOCL_VENV", "YOLOCL_HOME", "YOLOCL_DEVICE", "YOLOCL_TEST_STRICT"), ""),
        }

    def run(self, *command: Word, folder: Path = ROOT) -> str:
        wine = ("setarch", "-R", "/usr/lib/wine/wine64")  # with random addresses, a process may fail to start
        return run(*overlaid(self.root), *wine, *command, variables=self.variables, folder=folder)

    def stop(self) -> None:
        run(*overlaid(self.root), "sh", "-c", "/usr/lib/wine/wineserver64 --kill || true", variables=self.variables)

    def _mark_zlib_as_built_in(self) -> None:
        """As installing the package would."""
        library = (self.root / "usr/x86_64-w64-mingw32/lib/zlib1.dll").read_bytes()
        marked = library[:64] + b"Wine builtin DLL".ljust(32, b"\0") + library[96:]
        (self.root / "usr/lib/x86_64-linux-gnu/wine/x86_64-windows/zlib1.dll").write_bytes(marked)


def _wheels() -> Path:
    setup = configparser.ConfigParser(interpolation=None)
    setup.read(ROOT / "setup.cfg", encoding="utf-8")
    wanted = (*setup["options"]["install_requires"].strip().splitlines(), *_MORE_WHEELS)
    target = ("--platform", "win_amd64", "--python-version", "3.11", "--only-binary", ":all:")
    return prepared("windows-wheels", wanted, lambda folder: pip("download", *target, "--dest", folder, *wanted))


def _windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")
