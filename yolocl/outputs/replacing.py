"""The one rule on replacing files.

A file is replaced only if it is no input of this run, no other run is writing it, and it is empty or of the kind that
yolocl is about to write there. What a camera saw cannot be made again, so that is never replaced.
Nor is a data set's file, which someone may have corrected: a data set is only added to.
Otherwise a name that the user gave is refused, and a name that yolocl chose gets a number.
"""

from __future__ import annotations

import itertools
import json
import os
import re
import time
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from yolocl.errors import InputError
from yolocl.runtime.bundles import is_bundle, read_manifest
from yolocl.util.files import file_identity, write_whole

CSV_HEADER = b"source,frame,time,class_id,name,confidence,left,top,right,bottom"

_LONGEST_LINE = 1 << 26  # bytes
# The first line of each command's JSON has one of these sets of keys.
_RESULT_KEYS = (
    {"source", "width", "height", "model"},
    {"model", "device", "backend", "precision"},
    {"index", "name", "kind", "platform"},
    {"model", "size", "channels", "flops"},
    {"model", "path", "bytes"},
    {"bundle", "target", "ready"},
    {"calibration", "model", "images"},
)


class FileKind(NamedTuple):
    name: str  # as in "which is not NAME"
    recognises: Callable[[Path], bool]


def starting_with(name: str, pattern: bytes, length: int = 4096) -> FileKind:
    """A kind that a regular expression tells from a file's first bytes."""

    def recognises(path: Path) -> bool:
        with path.open("rb") as file:
            return bool(re.match(pattern, file.read(length), re.DOTALL))

    return FileKind(name, recognises)


def _first_record(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        line = file.readline(_LONGEST_LINE) if file.peek(2)[:2] == b'{"' else b""
    if re.fullmatch(rb'\{"source": ".*", "frame": [^\n]*', line):  # a power cut tore the only line
        return dict.fromkeys(_RESULT_KEYS[0])
    with suppress(ValueError, RecursionError):
        return dict(json.loads(line))
    return {}


RESULTS = FileKind("yolocl's JSON Lines", lambda path: any(map(set(_first_record(path)).issuperset, _RESULT_KEYS)))
CAMERA_LOG = FileKind("a camera's log", lambda path: "capture_time" in _first_record(path))
EVENTS = starting_with("yolocl's events", rb'\{"event": "(cross|enter|leave|camera_down|camera_up)", "source": "')
CSV_ROWS = starting_with("yolocl's CSV", re.escape(CSV_HEADER) + rb"(,track_id)?\r\n")
CALIBRATION = starting_with("a calibration", rb'\{\s*"format":\s*"yolocl calibration"')
BUNDLE = FileKind("a bundle", lambda path: is_bundle(path) and bool(read_manifest(path)))
ONNX_MODEL = starting_with("an earlier export", rb"\x08.\x12\x06yolocl")
LABELS = starting_with("yolocl's labels", rb"(\d+( [01]\.\d{6}){4}\n)+[\d. ]*\Z")
REPORT = starting_with("yolocl's report", rb'<!doctype html>.{,80}<meta name="generator" content="yolocl eval">')
# A JPEG with no metadata and the quantisation table of quality 92, or an RGB PNG with none and the fastest zlib.
PICTURE = starting_with(
    "yolocl's picture",
    rb"\xff\xd8\xff\xe0\0\x10JFIF.{10}\xff\xdb\0C\0\x03\x02\x02\x02\x02\x02\x03\x02\x02\x02\x03\x03\x03\x03\x04\x06"
    rb"|\x89PNG.{20}\x08\x02.{11}IDAT.[\0-\x3f]",
)
# FFmpeg's MP4, whose first frame names x264's settings as yolocl's (CRF 21 in release 0.1.0). Sound may come before it.
VIDEO = starting_with(
    "yolocl's video",
    rb"....ftypisom\0\0\x02\0isomiso2.{4,8}\0\0\0\x08free....mdat.*? subme=2 [ -~]* rc=crf mbtree=1 crf=2[13]\.0 ",
    length=1 << 20,
)


class InputFiles:
    """Knows a run's inputs under any of their names. They are looked at only once an output's name is taken."""

    def __init__(self, paths: Iterable[str | os.PathLike[str]]) -> None:
        self._paths = paths

    def __contains__(self, path: object) -> bool:
        return isinstance(path, Path) and file_identity(path) in self._identities

    @cached_property
    def _identities(self) -> set[int | None]:
        return set(map(file_identity, self._paths)) - {None}


def may_replace(path: Path, kind: FileKind, inputs: Container[Path] = ()) -> bool:
    """Also true if there is nothing to lose: no file, an empty one, or a pipe or a device."""
    try:
        if not (path.is_file() or path.is_dir()):
            return True
        if path in inputs:
            return False
        if path.is_dir() != (kind is BUNDLE):
            return False
        empty = not any(path.iterdir()) if path.is_dir() else not path.stat().st_size
        return empty or kind.recognises(path)
    except OSError:
        return not os.path.exists(path)  # noqa: PTH110 (writing will give the reason)


def check_replaceable(flag: str, path: Path, kind: FileKind, inputs: Container[Path] = ()) -> None:
    if not may_replace(path, kind, inputs):
        why = "is one of the inputs" if path in inputs else f"exists and is not {kind.name}"
        raise InputError(f"{flag} would overwrite {path}, which {why}; give another name")


def lock_for_writing(path: Path) -> ExitStack | None:
    """Keeps other runs from `path` until it is closed. None if one of them is writing it now."""
    import filelock

    target, held = Path(os.path.realpath(path)), ExitStack()
    lock_path = target.with_name(f".{target.name[-200:]}.lock")
    lock = filelock.FileLock(lock_path, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        return None
    except OSError:  # the folder is closed to us: writing `path` will say so, unless it exists and is open to all
        return held
    held.callback(lock.release)

    @held.callback
    def remove() -> None:
        with suppress(OSError):  # on Windows, releasing does it
            lock_path.unlink()

    return held


def numbered(path: Path) -> Iterator[Path]:
    """NAME, then NAME-2, NAME-3 and so on."""
    yield path
    yield from (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))


def new_file(wanted: Path) -> Path:
    """Creates an empty file, under the first numbered name that is free."""
    wanted.parent.mkdir(parents=True, exist_ok=True)
    for path in numbered(wanted):
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            break
    return path


def write_if_absent(path: Path, data: bytes) -> bool:
    """For what a person may edit, even to nothing. The caller keeps other runs away."""
    if absent := not os.path.lexists(path):
        write_whole(path, data)
    return absent


def move_aside(path: Path) -> Path | None:
    """Renames a file that holds anything, after the time at which it was last written."""
    if not path.is_file() or not (status := path.stat()).st_size:
        return None
    real = path.resolve() if path.is_symlink() else path
    stamp = time.strftime("%Y%m%d-%H%M%S", time.localtime(status.st_mtime))
    return real.replace(new_file(real.with_stem(f"{real.stem}-{stamp}")))
