"""Finds and opens the user's files, and reads text however an editor saved it."""

from __future__ import annotations

import json
import os
import stat
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from yolocl.errors import ModelError, YoloclWarning
from yolocl.formats.darknet.foreign import HEAD_BYTES, describe_foreign, looks_like_weights

PathLike = str | os.PathLike[str]

UNDECODABLE = "\N{REPLACEMENT CHARACTER}"


def warn(message: str) -> None:
    warnings.warn(message, YoloclWarning, stacklevel=3)


def excerpt(text: str) -> str:
    """Quotes a piece of a file, short and printable."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


@contextmanager
def open_file(path: Path, kind: str) -> Iterator[tuple[BinaryIO, int]]:
    """Gives the open file and its size. `kind` names the sort of file in messages."""
    try:
        if "\0" in str(path):
            raise FileNotFoundError
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            found = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
            raise ModelError(f"{path} is {found}; give the path of a {kind} file")
        if status.st_size == 0:
            raise ModelError(f"{path} is empty (0 bytes); copy or download the {kind} file again")
        with path.open("rb") as file:
            yield file, status.st_size
    except FileNotFoundError:
        raise ModelError(f"{path}: no such {kind} file; check the path") from None
    except OSError as error:
        raise ModelError(f"{path}: cannot read the {kind} file: {error.strerror or error}") from error


def decode_text(data: bytes) -> str:
    """UTF-8, -16 or -32, with or without a byte-order mark. Other bytes become UNDECODABLE."""
    return data.decode(json.detect_encoding(data), errors="replace")


def read_lines(path: Path, kind: str, max_bytes: int) -> list[str]:
    """The lines of a text file, without their ends."""
    with open_file(path, kind) as (file, size):
        head = file.read(HEAD_BYTES)
        if foreign := describe_foreign(head, kind):
            raise ModelError(f"{path} {foreign}")
        if looks_like_weights(head):
            raise ModelError(f"{path} is a Darknet weights file, not a {kind} file; are the two arguments swapped?")
        if size > max_bytes:
            raise ModelError(f"{path} has {size:,} bytes, over the limit of {max_bytes:,} for a {kind} file")
        text = decode_text(head + file.read(max_bytes)).rstrip("\0\x1a")  # padding, and DOS's end-of-file mark
    if "\0" in text:
        raise ModelError(f"{path} holds binary data, but a {kind} file is plain text; check the path")
    for line_end in ("\r\r\n", "\r\n", "\r"):
        text = text.replace(line_end, "\n")
    return text.split("\n")


def locate(name: str, referrer: Path) -> Path | None:
    """Finds a file that `referrer` names: from the working directory, as Darknet does, or else near `referrer`."""
    path = Path(name.replace("\\", "/"))
    folder = referrer.parent
    places = (Path(name), path, folder / path, folder / ".." / path, folder / path.name)
    # os.path.isfile, unlike Path.is_file, is simply false for a name that is too long or not permitted.
    return next((place for place in places if os.path.isfile(place)), None)  # noqa: PTH113
