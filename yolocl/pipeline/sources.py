"""From files, folders, globs, lists and URLs to single images and videos."""

from __future__ import annotations

import glob
import itertools
import os
import re
import urllib.parse
from collections.abc import Callable, Iterable, Iterator, Set
from pathlib import Path, PurePath

from yolocl.errors import InputError, YoloclError
from yolocl.formats.darknet.files import read_lines
from yolocl.media.capture import VIDEO_SUFFIXES, looks_like_video
from yolocl.media.headers import IMAGE_SUFFIXES, SIGNATURE_BYTES, find_format
from yolocl.media.images import read_image_file
from yolocl.util.passwords import hide_parameters, hide_passwords

MAX_URL_BYTES = 256 << 20
MAX_LIST_BYTES = 256 << 20

_LIST_SUFFIXES = (".txt", ".list", ".lst")
_PICTURE_SUFFIXES = IMAGE_SUFFIXES | {".heic", ".heif", ".avif"}  # these three are reported rather than passed over
_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_UNESCAPED_PASSWORD = re.compile(r"\w+://[^/?#@\[]*:(?![0-9]*[/?#])[^@]*[/?#].*@")
_WILDCARD = re.compile(r"[*?[]")

OnError = Callable[[YoloclError], None]


class Source:
    """An image or a video. It keeps its paths as strings, which take a fifth of the memory: there may be millions."""

    __slots__ = ("_is_url", "_location", "_relative", "is_video", "label")

    def __init__(self, label: str, location: Path | str, relative: PurePath, is_video: bool = False) -> None:
        self.label = label  # as the user gave it, less any password
        self.is_video = is_video
        self._location = label if str(location) == label else str(location)
        self._is_url, self._relative = isinstance(location, str), str(relative)

    @property
    def location(self) -> Path | str:
        """A file, or a URL."""
        return self._location if self._is_url else Path(self._location)

    @property
    def relative(self) -> PurePath:
        """Where its results belong, below an output folder."""
        return PurePath(self._relative)

    def read(self) -> bytes:
        return _fetch(self._location, self.label) if self._is_url else read_image_file(Path(self._location))


def find_sources(
    arguments: Iterable[str], on_error: OnError, skip: Path | None = None, *, videos: bool = False
) -> list[Source]:
    """What the arguments stand for, in order. Folders and globs leave out `skip`, and videos unless asked."""
    sources: list[Source] = []
    suffixes = _PICTURE_SUFFIXES | VIDEO_SUFFIXES if videos else _PICTURE_SUFFIXES
    for argument in arguments:
        try:
            found = list(_expand(argument, on_error, skip, suffixes))
            if not found:
                raise InputError(f"{argument}: no images {'or videos ' if videos else ''}found")
            sources += found
        except YoloclError as error:
            on_error(error)
    return sources


def _expand(argument: str, on_error: OnError, skip: Path | None, suffixes: Set[str]) -> Iterable[Source]:
    path = Path(argument)
    if _URL.match(argument):
        return [_from_url(argument)]
    if os.path.isdir(argument):
        return (_from_file(str(file), file.relative_to(path)) for file in _walk(path, on_error, skip, suffixes))
    if os.path.exists(argument):
        return read_list(path) if path.suffix.lower() in _LIST_SUFFIXES else [_from_file(argument)]
    if _WILDCARD.search(argument):
        return _match(path, on_error, skip, suffixes)
    raise InputError(f"{argument}: no such file or folder")


def _from_file(name: str, relative: PurePath | None = None) -> Source:
    path = Path(name)
    return Source(name, path, relative or PurePath(path.name), _is_video(path, named=relative is None))


def _is_video(path: Path, named: bool) -> bool:
    """By content; but the pictures of a folder, which may be very many, are not opened to find out."""
    suffix = path.suffix.lower()
    if (not named and suffix in _PICTURE_SUFFIXES) or not os.path.isfile(path):
        return False
    try:
        with path.open("rb") as file:
            return not find_format(file.read(SIGNATURE_BYTES)) and (suffix in VIDEO_SUFFIXES or looks_like_video(path))
    except OSError:  # reported when it is read
        return False


def _from_url(url: str) -> Source:
    from yolocl.util.web import without_credentials  # urllib.request is slow to import

    is_web = url.lower().startswith("http") and not _UNESCAPED_PASSWORD.match(url)
    label = hide_parameters(without_credentials(url)) if is_web else hide_passwords(url)
    last_part = urllib.parse.unquote(re.split(r"[?#]", label)[0].rpartition("/")[2])
    name = PurePath(re.sub(r"[^\w.-]+", "_", last_part)[-60:].strip(".") or "image")
    return Source(label, url, name, is_web and name.suffix.lower() in VIDEO_SUFFIXES)


def _walk(folder: Path, on_error: OnError, skip: Path | None, suffixes: Set[str]) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        on_error(InputError(f"{error.filename}: {error.strerror}"))

    skipped = skip and os.path.realpath(skip)
    for parent, folders, names in os.walk(folder, onerror=unreadable):
        visible = (name for name in folders if not name.startswith("."))
        folders[:] = sorted(name for name in visible if os.path.realpath(Path(parent, name)) != skipped)
        yield from (file for name in sorted(names) if _is_wanted(file := Path(parent, name), suffixes))


def _is_wanted(path: Path, suffixes: Set[str]) -> bool:
    special = os.path.exists(path) and not os.path.isfile(path)
    return path.suffix.lower() in suffixes and not path.name.startswith(".") and not special


def _match(pattern: Path, on_error: OnError, skip: Path | None, suffixes: Set[str]) -> Iterator[Source]:
    base = Path(*itertools.takewhile(lambda part: not _WILDCARD.search(part), pattern.parts))
    if skip and _is_within(base, skip):
        skip = None  # the pattern asks for that folder by name
    files: dict[Path, None] = {}
    for match in map(Path, sorted(glob.glob(str(pattern), recursive=True))):
        if not (skip and _is_within(match, skip) and _is_within(skip, base)):
            if match.is_dir():
                files |= dict.fromkeys(_walk(match, on_error, skip, suffixes))
            elif _is_wanted(match, suffixes):
                files[match] = None
    for file in files:
        yield _from_file(str(file), PurePath(*(part for part in file.relative_to(base).parts if part != "..")))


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
    from yolocl.util import web

    if url.lower().startswith(("rtsp", "rtmp")):
        raise InputError(f"{label}: this is a live stream; use `yolocl webcam`")
    if _UNESCAPED_PASSWORD.match(url):  # the library's own complaint would show it
        raise InputError(f"{label}: in a password, write / ? and # as %2F %3F and %23")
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
