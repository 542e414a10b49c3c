"""Fetches other systems' tools into folders of their own, and runs them. Nothing is installed system-wide."""

from __future__ import annotations

import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from filelock import FileLock

ROOT = Path(__file__).resolve().parents[2]
FOLDER = Path(os.environ.get("YOLOCL_PLATFORMS") or Path(sys.prefix, "platforms")).absolute()

Word = str | Path

_TIME_LIMIT = 3000  # seconds. Only a hang takes that long, even on a busy machine
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


class CheckFailed(Exception):
    pass


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run(*command: Word, variables: Mapping[str, Word] | None = None, folder: Path = ROOT) -> str:
    """What the command wrote, to stdout and stderr alike. It must succeed. An empty variable is unset."""
    environment = {name: str(value) for name, value in {**os.environ, **(variables or {})}.items() if value}
    words = " ".join(map(str, command))[-160:]
    try:
        done = subprocess.run(
            command,
            input=b"",
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            cwd=folder,
            timeout=_TIME_LIMIT,
        )
    except FileNotFoundError as error:
        raise CheckFailed(f"{command[0]} is not installed") from error
    except subprocess.TimeoutExpired as error:
        say((error.stdout or b"").decode(errors="replace"))
        raise CheckFailed(f"`{words}` was stopped after {_TIME_LIMIT} s") from error
    output = done.stdout.decode(errors="replace")
    if done.returncode:
        say(output)
        raise CheckFailed(f"`{words}` ended with status {done.returncode}")
    return output


def prepared(name: str, recipe: object, make: Callable[[Path], object]) -> Path:
    """A folder that `make` has filled, now or in an earlier run with the same recipe."""
    folder, stamp = FOLDER / name, FOLDER / f"{name}.stamp"
    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()
    with FileLock(FOLDER / f"{name}.lock"):  # two checks may need the same tool
        if not (folder.is_dir() and stamp.is_file() and stamp.read_text() == digest):
            say(f"set-up: fetching {name} into {folder}")
            stamp.unlink(missing_ok=True)
            make(emptied(name))
            stamp.write_text(digest)
    return folder


def emptied(name: str) -> Path:
    shutil.rmtree(FOLDER / name, ignore_errors=True)
    (FOLDER / name).mkdir(parents=True)
    return FOLDER / name


def debian(name: str, suite: str, architecture: str, *packages: str) -> Path:
    """Debian's packages, unpacked. Those that this machine has are left out, if suite and architecture are its own."""

    def unpack(root: Path) -> None:
        state, own_suite = root / "apt", platform.freedesktop_os_release().get("VERSION_CODENAME")
        for part in ("lists/partial", "archives/partial", "none"):
            (state / part).mkdir(parents=True)
        mirror = re.search(rf"'(\S+)/dists/{own_suite}/InRelease'", run("apt-get", "--print-uris", "update"))
        if not mirror:
            raise CheckFailed("this needs Debian, with a mirror in apt's sources")
        (state / "sources.list").write_text(f"deb [signed-by={_KEYRING}] {mirror[1]} {suite} main\n")
        is_own = (suite, architecture) == (own_suite, "amd64")
        (state / "status").write_bytes(Path("/var/lib/dpkg/status").read_bytes() if is_own else b"")
        settings = {
            "Dir::State::lists": state / "lists",
            "Dir::State::status": state / "status",
            "Dir::Cache": state,
            "Dir::Etc::sourcelist": state / "sources.list",
            "Dir::Etc::sourceparts": state / "none",
            "Debug::NoLocking": 1,
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "APT::Sandbox::User": "root",
            "Acquire::Retries": 3,
        }
        apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
        run(*apt, "update")
        run(*apt, "install", "-y", "--download-only", "--no-install-recommends", *packages)
        for package in state.glob("archives/*.deb"):
            run("sh", "-c", 'dpkg-deb --fsys-tarfile "$0" | tar -x --keep-directory-symlink -C "$1"', package, root)
        shutil.rmtree(state)

    return prepared(name, (suite, architecture, packages), unpack)


def conda_forge(name: str, *words: str) -> Path:
    def create(folder: Path) -> None:
        folder.rmdir()
        run("micromamba", "create", "--quiet", "--yes", "--prefix", folder, "--channel", "conda-forge", *words)

    return prepared(name, words, create)


def overlaid(root: Path) -> list[Word]:
    """The start of a command that sees `root`'s /usr laid over this machine's. No other process does."""
    mount = 'mount -t overlay overlay -o "lowerdir=$0/usr:/usr" /usr && exec "$@"'
    return ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else []), "sh", "-c", mount, root]


def llvm() -> Path:
    """Clang and LLD 19. Run them `overlaid`."""
    return debian("llvm", "bookworm", "amd64", "clang-19", "lld-19")


def pip(*arguments: Word) -> None:
    run(sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments)


def pytest_site() -> Path:
    """pytest is pure Python, so one copy serves every system."""
    return prepared("pytest", "pytest", lambda folder: pip("install", "--no-compile", "--target", folder, "pytest>=8"))


def tests_passed(output: str) -> int:
    """From what pytest printed. It also ends well if all were skipped."""
    if not (count := re.search(r"(\d+) passed", output)):
        raise CheckFailed("no test ran")
    return int(count[1])
