"""Writing files so that they appear whole or not at all, even after a power cut."""

import os
import re
import uuid
from contextlib import suppress
from pathlib import Path

PARTIAL_NAME = re.compile(r"\.[0-9a-f]{32}\.part")


def write_whole(path: str | os.PathLike[str], data: bytes) -> None:
    """Write beside `path`, then rename. Missing folders are made; on an OSError, `path` is as it was."""
    target = Path(path)
    if not target.parent.is_dir():
        target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        partial.write_bytes(data)
        move_into_place(partial, target)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def move_into_place(partial: Path, target: Path) -> None:
    """The contents reach the disk before the new name does, and both before this returns."""
    _sync(partial, os.O_RDWR)
    partial.replace(target)
    with suppress(OSError):  # Windows, and some network file systems, cannot sync a folder
        _sync(target.parent, os.O_RDONLY)


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def file_identity(file: str | os.PathLike[str] | int) -> int | None:
    """The same for every name of a file, and None if there is no file."""
    try:
        status = os.stat(file)  # noqa: PTH116 (it also takes descriptors)
    except (OSError, ValueError):
        return None
    return status.st_ino << 64 | status.st_dev


def same_file(one: str | os.PathLike[str], other: str | os.PathLike[str]) -> bool:
    return (identity := file_identity(one)) is not None and identity == file_identity(other)
