"""Writing files so that they appear whole or not at all, even after a power cut."""
# pathlib takes no descriptors, and is slow for a call that is made for every picture.
# ruff: noqa: PTH103, PTH105, PTH116, PTH118, PTH120

import itertools
import os
import re
from contextlib import suppress
from pathlib import Path

PARTIAL_NAME = re.compile(r"\.[0-9a-f]{32}\.part")

_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
_RUN, _partials = os.urandom(8).hex(), itertools.count()


def write_whole(path: str | os.PathLike[str], data: bytes) -> None:
    """Write beside `path`, then rename. Missing folders are made; on an OSError, `path` is as it was.

    Each system call is a wait for Python's lock, and a job saves a thousand files a second. So it makes no spare one.
    """
    folder = os.path.dirname(path) or "."
    try:
        _write_and_rename(folder, path, data)
    except FileNotFoundError:  # a run that resumes in this folder took the partial file for a leftover
        _write_and_rename(folder, path, data)
    _sync_folder(folder)


def _write_and_rename(folder: str, path: str | os.PathLike[str], data: bytes) -> None:
    partial = os.path.join(folder, f".{_RUN}{os.getpid():08x}{next(_partials):08x}.part")
    try:
        file = os.open(partial, _NEW_FILE, 0o666)
    except FileNotFoundError:
        os.makedirs(folder, exist_ok=True)
        file = os.open(partial, _NEW_FILE, 0o666)
    try:
        try:
            left = memoryview(data)
            while left:
                left = left[os.write(file, left) :]
            os.fsync(file)
        finally:
            os.close(file)
        os.replace(partial, path)
    except BaseException:
        Path(partial).unlink(missing_ok=True)
        raise


def move_into_place(partial: Path, target: Path) -> None:
    """The contents reach the disk before the new name does, and both before this returns."""
    _sync(partial, os.O_RDWR)
    partial.replace(target)
    _sync_folder(target.parent)


def _sync_folder(folder: str | Path) -> None:
    with suppress(OSError):  # Windows, and some network file systems, cannot
        _sync(folder, os.O_RDONLY)


def _sync(path: str | Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def file_identity(file: str | os.PathLike[str] | int) -> int | None:
    """The same for every name of a file, and None if there is no file."""
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    return status.st_ino << 64 | status.st_dev


def same_file(one: str | os.PathLike[str], other: str | os.PathLike[str]) -> bool:
    return (identity := file_identity(one)) is not None and identity == file_identity(other)
