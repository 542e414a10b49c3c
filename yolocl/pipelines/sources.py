"""From files, folders, globs, lists and URLs to single images."""

from __future__ import annotations

import glob
import itertools
import os
import re
import urllib.parse
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath

from yolocl.darknet.files import read_lines
from yolocl.errors import InputError, YoloclError
from yolocl.media.headers import IMAGE_SUFFIXES, SIGNATURE_BYTES, find_format
from yolocl.media.images import read_image_file

MAX_URL_BYTES = 256 << 20
MAX_LIST_BYTES = 256 << 20

_LIST_SUFFIXES = (".txt", ".list", ".lst")
_PICTURE_SUFFIXES = IMAGE_SUFFIXES | {".heic", ".heif", ".avif"}  # these three are reported rather than passed over
_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?[]")

OnError = Callable[[YoloclError], None]


@dataclass(frozen=True, slots=True)
class Source:
    label: str  # as the user gave it, less any password
    location: Path | str  # a file, or a URL
    relative: PurePath  # where its results belong, below an output folder

    def read(self) -> bytes:
        return read_image_file(self.location) if isinstance(self.location, Path) else _fetch(self.location, self.label)


def find_sources(arguments: Iterable[str], on_error: OnError, skip: Path | None = None) -> list[Source]:
    """The images that the arguments stand for, in order. Folders and globs leave out the folder `skip`."""
    sources: list[Source] = []
    for argument in arguments:
        try:
            found = list(_expand(argument, on_error, skip))
            if not found:
                raise InputError(f"{argument}: no images found")
            sources += found
        except YoloclError as error:
            on_error(error)
    return sources


def _expand(argument: str, on_error: OnError, skip: Path | None) -> Iterable[Source]:
    path = Path(argument)
    if _URL.match(argument):
        return [_from_url(argument)]
    if os.path.isdir(argument):
        return (Source(str(file), file, file.relative_to(path)) for file in _walk(path, on_error, skip))
    if os.path.exists(argument):
        return read_list(path) if path.suffix.lower() in _LIST_SUFFIXES else [_from_file(argument)]
    if _WILDCARD.search(argument):
        return _match(path, on_error, skip)
    raise InputError(f"{argument}: no such file or folder")


def _from_file(name: str) -> Source:
    return Source(name, Path(name), PurePath(Path(name).name))


def _from_url(url: str) -> Source:
    from yolocl.web import without_credentials  # urllib.request is slow to import

    label = without_credentials(url)
    last_part = urllib.parse.unquote(re.split(r"[?#]", label)[0].rpartition("/")[2])
    return Source(label, url, PurePath(re.sub(r"[^\w.-]+", "_", last_part)[-60:].strip(".") or "image"))


def _walk(folder: Path, on_error: OnError, skip: Path | None) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        on_error(InputError(f"{error.filename}: {error.strerror}"))

    skipped = skip and os.path.realpath(skip)
    for parent, folders, names in os.walk(folder, onerror=unreadable):
        visible = (name for name in folders if not name.startswith("."))
        folders[:] = sorted(name for name in visible if os.path.realpath(Path(parent, name)) != skipped)
        yield from filter(_is_picture, (Path(parent, name) for name in sorted(names)))


def _is_picture(path: Path) -> bool:
    special = os.path.exists(path) and not os.path.isfile(path)
    return path.suffix.lower() in _PICTURE_SUFFIXES and not path.name.startswith(".") and not special


def _match(pattern: Path, on_error: OnError, skip: Path | None) -> Iterator[Source]:
    base = Path(*itertools.takewhile(lambda part: not _WILDCARD.search(part), pattern.parts))
    if skip and _is_within(base, skip):
        skip = None  # the pattern asks for that folder by name
    files: dict[Path, None] = {}
    for match in map(Path, sorted(glob.glob(str(pattern), recursive=True))):
        if not (skip and _is_within(match, skip) and _is_within(skip, base)):
            files |= dict.fromkeys(_walk(match, on_error, skip) if match.is_dir() else filter(_is_picture, [match]))
    for file in files:
        yield Source(str(file), file, PurePath(*(part for part in file.relative_to(base).parts if part != "..")))


def _is_within(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def read_list(path: Path) -> Iterator[Source]:
    """A path or URL on each line. Paths start from the working folder, as in Darknet, or else from the list's."""
    for entry in filter(None, map(str.strip, read_lines(path, "list", MAX_LIST_BYTES))):
        if _URL.match(entry):
            yield _from_url(entry)
        elif not os.path.exists(entry) and os.path.exists(path.parent / entry):
            yield _from_file(str(path.parent / entry))
        else:
            yield _from_file(entry)


def _fetch(url: str, label: str) -> bytes:
    from yolocl import web

    try:
        with web.open_url(url) as response:
            data = response.read(SIGNATURE_BYTES)
            if find_format(data):  # anything else, which may never end, is described when it is decoded
                data += response.read(MAX_URL_BYTES)
    except web.FAILURES as error:
        raise InputError(f"{label}: {web.describe_failure(error)}") from error
    if len(data) > MAX_URL_BYTES:
        raise InputError(f"{label}: over the limit of {MAX_URL_BYTES >> 20} MiB; download it, and give the file")
    return data
