"""From files, folders, globs, lists and URLs to single images and videos."""

from __future__ import annotations

import glob
import itertools
import logging
import os
import re
import urllib.parse
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePath

from yolocl.errors import InputError, YoloclError
from yolocl.formats.darknet.files import locate, read_lines
from yolocl.media.containers import DOUBTFUL_SUFFIXES, VIDEO_SUFFIXES, looks_like_video
from yolocl.media.headers import IMAGE_SUFFIXES, SIGNATURE_BYTES, find_format
from yolocl.media.images import read_image_file
from yolocl.util.files import file_identity
from yolocl.util.passwords import hide_parameters, hide_passwords

MAX_URL_BYTES = 256 << 20
MAX_LIST_BYTES = 256 << 20

_LIST_SUFFIXES = (".txt", ".list", ".lst")
_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_UNESCAPED_PASSWORD = re.compile(r"\w+://[^/?#@\[]*:(?![0-9]*[/?#])[^@]*[/?#].*@")
_WILDCARD = re.compile(r"[*?[]")

OnError = Callable[[YoloclError], None]


class Source:
    """An image or a video. It keeps its paths as strings, which take a fifth of the memory: there may be millions."""

    __slots__ = ("_location", "_relative", "is_video", "label")

    def __init__(
        self, label: str, location: Path | str | None, relative: PurePath | str, is_video: bool = False
    ) -> None:
        """With no `location`, it is the file that `label` names."""
        self.label, self.is_video, self._location = label, is_video, location  # the label has no password
        relative = str(relative)
        self._relative = len(relative) if label.endswith(relative) else relative

    @property
    def location(self) -> Path | str:
        """A file, or a URL."""
        return self._location or Path(self.label)

    @property
    def relative(self) -> PurePath:
        """Where its results belong, below an output folder."""
        return PurePath(self.label[-self._relative :] if isinstance(self._relative, int) else self._relative)

    @property
    def masked(self) -> str | None:
        """A URL without its secrets. Its label may add a number, to tell it from another that looks the same."""
        return _mask(self._location) if isinstance(self._location, str) else None

    def as_image(self) -> Source:
        """For a job that takes no videos, in which reading one is an error."""
        return Source(self.label, self._location, self.relative) if self.is_video else self

    def read(self) -> bytes:
        location = self.location
        return _fetch(location, self.label) if isinstance(location, str) else read_image_file(location)


def find_sources(
    arguments: Iterable[str],
    on_error: OnError,
    skip: Path | None = None,
    *,
    videos: bool = False,
    into: list[Source] | None = None,
) -> list[Source]:
    """What the arguments stand for, in order. Folders and globs leave out `skip`, and videos unless asked.

    They are added to `into` as they are found, from which `on_error` can tell an error's place.
    """
    search, sources = _Search(on_error, videos), [] if into is None else into
    for argument in arguments:
        try:
            found = list(search.expand(argument, skip))
            if not found:
                raise InputError(f"{argument}: no images {'or videos ' if videos else ''}found")
            sources += found
        except YoloclError as error:
            on_error(error)
    if videos and search.left_out:
        count, suffixes = (
            search.left_out.total(),
            [suffix or "no suffix" for suffix, _ in search.left_out.most_common(5)],
        )
        things = "1 file that is" if count == 1 else f"{count} files that are"
        logging.getLogger("yolocl").info("left out %s no image or video (%s)", things, ", ".join(suffixes))
    _tell_masks_apart(sources)
    return sources


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def is_endless_url(text: str) -> bool:
    """Whether a web address is a camera's stream. Unless its suffix tells, the server is asked."""
    from yolocl.util import web

    if not is_url(text) or not _is_web(text):
        return False
    suffix = _from_url(text).relative.suffix.lower()
    if suffix in IMAGE_SUFFIXES | VIDEO_SUFFIXES | DOUBTFUL_SUFFIXES or suffix == ".m3u8":
        return suffix == ".m3u8"
    with suppress(*web.FAILURES), web.open_url(text) as response:  # a failure is reported when it is read
        return response.headers.get_content_maintype() == "multipart"
    return False


class _Search:
    def __init__(self, on_error: OnError, videos: bool) -> None:
        self.left_out: Counter[str] = Counter()  # by suffix
        self._on_error, self._videos = on_error, videos

    def expand(self, argument: str, skip: Path | None) -> Iterable[Source]:
        path = Path(argument)
        if is_url(argument):
            return [_from_url(argument)]
        if os.path.isdir(argument):
            return (_from_file(str(file), file.relative_to(path)) for file in self._walk(path, skip))
        if os.path.exists(argument):
            return read_list(path) if path.suffix.lower() in _LIST_SUFFIXES else [_from_file(argument)]
        if _WILDCARD.search(argument):
            return self._match(path, skip)
        raise InputError(f"{argument}: no such file or folder")

    def _walk(self, folder: Path, skip: Path | None) -> Iterator[Path]:
        """Links to folders are followed, unless they lead to one that is searched anyway, or back above `folder`."""

        def unreadable(error: OSError) -> None:
            self._on_error(InputError(f"{error.filename}: {error.strerror}"))

        def is_new(path: Path) -> bool:
            if path.is_symlink() and (_is_within(folder, path) or _is_visible_within(path, folder)):
                return False
            known = (identity := file_identity(path)) in seen
            seen.add(identity)
            return not known

        seen = {file_identity(path) for path in (folder, skip) if path} - {None}
        for parent, folders, names in os.walk(folder, onerror=unreadable, followlinks=True):
            folders[:] = [name for name in sorted(folders) if not name.startswith(".") and is_new(Path(parent, name))]
            yield from filter(self._is_wanted, (Path(parent, name) for name in sorted(names)))

    def _match(self, pattern: Path, skip: Path | None) -> Iterator[Source]:
        base = Path(*itertools.takewhile(lambda part: not _WILDCARD.search(part), pattern.parts))
        if skip and _is_within(base, skip):
            skip = None  # the pattern asks for that folder by name
        files: dict[Path, None] = {}
        for match in map(Path, sorted(glob.glob(str(pattern), recursive=True))):
            if not (skip and _is_within(match, skip) and _is_within(skip, base)):
                if match.is_dir():
                    files |= dict.fromkeys(self._walk(match, skip))
                elif self._is_wanted(match):
                    files[match] = None
        for file in files:
            yield _from_file(str(file), PurePath(*(part for part in file.relative_to(base).parts if part != "..")))

    def _is_wanted(self, path: Path) -> bool:
        if path.name.startswith(".") or (not os.path.isfile(path) and os.path.exists(path)):
            return False
        suffix = path.suffix.lower()
        if self._videos and suffix in DOUBTFUL_SUFFIXES:
            wanted = _holds_video(path)
        else:
            wanted = suffix in IMAGE_SUFFIXES or (self._videos and suffix in VIDEO_SUFFIXES)
        if not wanted:
            self.left_out[suffix] += 1
        return wanted


def _from_file(name: str, relative: PurePath | None = None) -> Source:
    path = Path(name)
    return Source(name, None, relative or path.name or name, _is_video(path, named=relative is None))


def _is_video(path: Path, named: bool) -> bool:
    """By content; but the pictures of a folder, which may be very many, are not opened to find out."""
    suffix = path.suffix.lower()
    if (not named and suffix in IMAGE_SUFFIXES) or not os.path.isfile(path):
        return False
    try:
        with path.open("rb") as file:
            return not find_format(file.read(SIGNATURE_BYTES)) and (suffix in VIDEO_SUFFIXES or looks_like_video(path))
    except OSError:  # reported when it is read
        return False


def _holds_video(path: Path) -> bool:
    try:
        return path.is_file() and looks_like_video(path)
    except OSError:  # reported when it is read
        return True


def _from_url(url: str) -> Source:
    label = _mask(url)
    last_part = urllib.parse.unquote(re.split(r"[?#]", label)[0].rpartition("/")[2])
    name = PurePath(re.sub(r"[^\w.-]+", "_", last_part)[-60:].strip(".") or "image")
    return Source(label, url, name, _is_web(url) and name.suffix.lower() in VIDEO_SUFFIXES | DOUBTFUL_SUFFIXES)


def _is_web(url: str) -> bool:
    return url.lower().startswith("http") and not _UNESCAPED_PASSWORD.match(url)


def _mask(url: str) -> str:
    from yolocl.util.web import without_credentials  # urllib.request is slow to import

    return hide_parameters(without_credentials(url)) if _is_web(url) else hide_passwords(url)


def _tell_masks_apart(sources: list[Source]) -> None:
    """Of different URLs with one label, the second gets #2, and so on."""
    numbers: dict[str, dict[str, int]] = {}
    for index, source in enumerate(sources):
        if source.masked and isinstance(url := source.location, str):
            alike = numbers.setdefault(source.label, {})
            if (number := alike.setdefault(url, len(alike) + 1)) > 1:
                sources[index] = Source(f"{source.label}#{number}", url, source.relative, source.is_video)


def _is_within(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def _is_visible_within(path: Path, folder: Path) -> bool:
    steps = (
        Path(os.path.relpath(os.path.realpath(path), os.path.realpath(folder))).parts
        if _is_within(path, folder)
        else ".."
    )
    return not any(step.startswith(".") for step in steps)


def read_list(path: Path) -> Iterator[Source]:
    """A path or URL on each line. Paths start from the working folder, as in Darknet, or else from the list's.

    One with backslashes, from Windows, is sought as the paths in a .data file are.
    """
    for entry in filter(None, map(str.strip, read_lines(path, "list", MAX_LIST_BYTES))):
        if is_url(entry):
            yield _from_url(entry)
        elif os.path.exists(entry):
            yield _from_file(entry)
        elif os.path.exists(path.parent / entry):
            yield _from_file(str(path.parent / entry))
        else:
            yield _from_file(str(locate(entry, path) or entry) if "\\" in entry else entry)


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
