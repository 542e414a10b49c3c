"""Sets up a virtual environment with a working OpenCV and OpenCL device, then runs yolocl or its checks.

    bootstrap.py run ARGS     python -m yolocl ARGS
    bootstrap.py test [ARGS]  ruff, import-linter, mypy and pytest; with ARGS, only pytest ARGS
    bootstrap.py fpga ARGS    python -m yolocl ARGS with Intel's FPGA emulator; with --test first, its tests
    bootstrap.py platforms [NAMES]  the checks for other hardware and systems

It uses the standard library alone, and says what it does on stderr. YOLOCL_VENV moves the environment from .venv,
and YOLOCL_NO_APT=1 forbids installing system packages.
"""

from __future__ import annotations

import hashlib
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = Path(os.environ.get("YOLOCL_VENV") or ROOT / ".venv").absolute()
PYTHON = str(VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
STAMP = "yolocl.stamp"

FIND_DEVICE = "from yolocl.runtime.choice import choose_device; choose_device('')"
FIND_EMULATOR = (
    "from yolocl.runtime.devices import list_devices; assert [d for d in list_devices() if d.kind == 'fpga']"
)


def say(message: str) -> None:
    print(f"set-up: {message}", file=sys.stderr, flush=True)


def call(*command: str) -> bool:
    """Runs a step of the set-up. It gets neither stdin nor stdout, which belong to yolocl."""
    return subprocess.call(command, stdin=subprocess.DEVNULL, stdout=sys.stderr) == 0


def works(code: str) -> bool:
    """Whether the code runs in the environment."""
    try:
        nowhere = subprocess.DEVNULL  # a pipe would stay open in any helper process that a driver starts
        return subprocess.call([PYTHON, "-c", code], stdin=nowhere, stdout=nowhere, stderr=nowhere) == 0
    except OSError:
        return False


def pip(*arguments: str) -> None:
    if not call(PYTHON, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments):
        sys.exit(f"set-up: `pip {' '.join(arguments)}` failed; see its message above")


def apt_install(*packages: str) -> bool:
    """Installs Debian packages, if that needs no password."""
    if os.environ.get("YOLOCL_NO_APT") or sys.platform != "linux" or not shutil.which("apt-get"):
        return False
    sudo = [] if os.geteuid() == 0 else ["sudo", "-n"]
    if sudo and not (shutil.which("sudo") and subprocess.run([*sudo, "true"], capture_output=True).returncode == 0):
        return False
    say(f"installing {' '.join(packages)} with apt-get")
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    call(*apt, "update")  # one broken source fails this, and need not stop the installation
    return call(*apt, "install", "-y", "--no-install-recommends", *packages)


def ensure_environment() -> None:
    if works("import pip"):
        return
    if importlib.util.find_spec("ensurepip") is None:  # Debian packages it apart from Python
        apt_install(f"python3.{sys.version_info.minor}-venv")
    say(f"making a virtual environment in {VENV}")
    clear = ["--clear"] if (VENV / "pyvenv.cfg").exists() else []  # only ever empty what is an environment
    if not call(sys.executable, "-m", "venv", *clear, str(VENV)):
        sys.exit("set-up: cannot make the environment; on Debian and Ubuntu, install python3-venv")


def install(extra: str | None) -> None:
    """Installs the checkout, and leaves an OpenCV that loads."""
    pip("install", "--editable", f"{ROOT}[{extra}]" if extra else str(ROOT))
    if not works("import cv2; cv2.imdecode"):
        say("OpenCV does not load, as is usual without a desktop; installing opencv-python-headless in its place")
        pip("uninstall", "--yes", "opencv-python")
        pip("install", "--force-reinstall", "--no-deps", "opencv-python-headless")


def has_cpu_extra() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64") and sys.platform in ("linux", "win32")


def ensure_device() -> bool:
    if works(FIND_DEVICE):
        return True
    say("no OpenCL device works yet")
    if apt_install("pocl-opencl-icd", "binutils") and works(FIND_DEVICE):
        return True
    if not has_cpu_extra():
        return False
    if sys.platform == "linux" and " " in str(VENV.resolve()):
        say(f"Intel's OpenCL runtime cannot work from {VENV}; set YOLOCL_VENV to a folder whose path has no space")
        return False
    say("installing the cpu extra into the environment: Intel's OpenCL runtime (1.2 GB, under Intel's licence)")
    install("cpu")
    return works(FIND_DEVICE)


def stamp_for(extra: str | None) -> str:
    digest = hashlib.sha256(os.fsencode(ROOT) + (ROOT / "setup.cfg").read_bytes()).hexdigest()
    return f"{digest} {extra or ''}"


def is_set_up(extra: str | None) -> bool:
    """Whether a set-up has succeeded for this checkout and this setup.cfg. One with an extra also serves for none."""
    stamp = VENV / STAMP
    return Path(PYTHON).exists() and stamp.exists() and stamp.read_text().startswith(stamp_for(extra))


def set_up(extra: str | None) -> None:
    if is_set_up(extra):
        return
    ensure_environment()
    say(f"installing yolocl and its dependencies{', with the test tools' if extra else ''}")
    install(extra)
    if ensure_device():
        (VENV / STAMP).write_text(stamp_for(extra))
    else:
        say("there is still no OpenCL device; `scripts/run devices` says what to install")


def set_up_emulator() -> None:
    if is_set_up("fpga"):
        return
    if sys.platform != "linux" or not has_cpu_extra():
        sys.exit("set-up: Intel's FPGA emulator needs Linux on x86-64")
    if " " in str(VENV.resolve()):
        sys.exit(f"set-up: Intel's emulator cannot work from {VENV}; set YOLOCL_VENV to a path that has no space")
    ensure_environment()
    say("installing yolocl and Intel's FPGA emulator (1 GB, under Intel's licence, not yolocl's)")
    install("fpga")
    if not works(FIND_EMULATOR):
        sys.exit(f"set-up: the emulator is installed but does not load; `{PYTHON} -m yolocl devices` may say why")
    (VENV / STAMP).write_text(stamp_for("fpga"))


def fpga(arguments: list[str]) -> int:
    global VENV, PYTHON  # the emulator needs an older release of Intel's runtime than the cpu extra
    VENV, PYTHON = VENV / "fpga", str(VENV / "fpga/bin/python")
    set_up_emulator()
    if arguments[:1] != ["--test"]:
        return start_yolocl(arguments)
    if not works("import pytest"):
        pip("install", "pytest>=9")
    # A kernel that waits on a channel cannot be stopped, so a deadlock ends the whole run.
    pytest = [PYTHON, "-m", "pytest", "-o", "faulthandler_timeout=600", "-o", "faulthandler_exit_on_timeout=true"]
    return subprocess.call([*pytest, *(arguments[1:] or ["tests/backends/fpga"])], cwd=ROOT)


def run(arguments: list[str]) -> int:
    set_up(None)
    return start_yolocl(arguments)


def start_yolocl(arguments: list[str]) -> int:
    command = [PYTHON, "-m", "yolocl", *arguments]
    if os.name != "nt":
        os.execv(PYTHON, command)
    return subprocess.call(command)


def test(arguments: list[str]) -> int:
    set_up("dev")
    checks = [["ruff", "check"], ["ruff", "format", "--check"], ["lint-imports"], ["mypy"]]
    checks.append(["pytest", "-n", "auto", "--maxprocesses=4"])
    failed = []
    for check in [["pytest", *arguments]] if arguments else checks:
        print(f"$ {' '.join(check)}", file=sys.stderr, flush=True)
        # import-linter cannot be run as a module.
        program = [str(Path(PYTHON).with_name(check[0]))] if check == ["lint-imports"] else [PYTHON, "-m", *check]
        if subprocess.call(program, cwd=ROOT) != 0:
            failed.append(" ".join(check))
    if failed:
        print(f"failed: {'; '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


def platforms(arguments: list[str]) -> int:
    set_up(None)
    paths = os.pathsep.join([str(ROOT), str(ROOT / "scripts")])
    return subprocess.call([PYTHON, "-m", "platform_checks", *arguments], env=os.environ | {"PYTHONPATH": paths})


def main() -> int:
    if sys.version_info < (3, 10):  # noqa: UP036 (this file is run by whichever Python the user has)
        sys.exit(f"set-up: yolocl needs Python 3.10 or later, and this is {platform.python_version()}")
    jobs = {"run": run, "test": test, "fpga": fpga, "platforms": platforms}
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    try:
        return jobs[sys.argv[1]](sys.argv[2:])
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
