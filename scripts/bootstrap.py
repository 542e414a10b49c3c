"""Sets up a virtual environment with a working OpenCV and OpenCL device, then runs yolocl or its checks.

    bootstrap.py run ARGS     python -m yolocl ARGS
    bootstrap.py test [ARGS]  ruff, mypy and pytest; with ARGS, only pytest ARGS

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

FIND_DEVICE = "from yolocl.runtime.choice import choose_device; choose_device('')"


def say(message: str) -> None:
    print(f"set-up: {message}", file=sys.stderr, flush=True)


def call(*command: str) -> bool:
    """Runs a step of the set-up. It gets neither stdin nor stdout, which belong to yolocl."""
    return subprocess.call(command, stdin=subprocess.DEVNULL, stdout=sys.stderr) == 0


def works(code: str) -> bool:
    """Whether the code runs in the environment."""
    try:
        result = subprocess.run([PYTHON, "-c", code], stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return False
    return result.returncode == 0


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


def set_up(extra: str | None) -> None:
    """Does nothing if it has already succeeded for this checkout and this setup.cfg."""
    stamp = VENV / "yolocl.stamp"
    digest = hashlib.sha256(os.fsencode(ROOT) + (ROOT / "setup.cfg").read_bytes()).hexdigest()
    wanted = f"{digest} {extra or ''}"  # a set-up with an extra also serves for none
    if Path(PYTHON).exists() and stamp.exists() and stamp.read_text().startswith(wanted):
        return
    ensure_environment()
    say(f"installing yolocl and its dependencies{', with the test tools' if extra else ''}")
    install(extra)
    if ensure_device():
        stamp.write_text(wanted)
    else:
        say("there is still no OpenCL device; `scripts/run devices` says what to install")


def run(arguments: list[str]) -> int:
    set_up(None)
    command = [PYTHON, "-m", "yolocl", *arguments]
    if os.name != "nt":
        os.execv(PYTHON, command)
    return subprocess.call(command)


def test(arguments: list[str]) -> int:
    set_up("dev")
    checks = [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["pytest", "-n", "auto", "--maxprocesses=4"]]
    failed = []
    for check in [["pytest", *arguments]] if arguments else checks:
        print(f"$ {' '.join(check)}", file=sys.stderr, flush=True)
        if subprocess.call([PYTHON, "-m", *check], cwd=ROOT) != 0:
            failed.append(" ".join(check))
    if failed:
        print(f"failed: {'; '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


def main() -> int:
    if sys.version_info < (3, 10):  # noqa: UP036 (this file is run by whichever Python the user has)
        sys.exit(f"set-up: yolocl needs Python 3.10 or later, and this is {platform.python_version()}")
    jobs = {"run": run, "test": test}
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    try:
        return jobs[sys.argv[1]](sys.argv[2:])
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
