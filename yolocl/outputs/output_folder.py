"""Saves files under names that overwrite neither an input nor one another."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path, PurePath

from yolocl.errors import YoloclError
from yolocl.media.images import Pixels, encode_image, writable_suffix
from yolocl.pipeline.sources import Source
from yolocl.util.files import write_whole

_LONGEST_STEM = 200  # bytes; file systems allow 255 for a whole name
_PARTIAL = re.compile(r"\.[0-9a-f]{32}\.part")


class OutputFolder:
    """`derived` are its subfolders for files that take an image's stem, which must then differ as well as its name."""

    def __init__(self, folder: Path, sources: Iterable[Source], derived: Collection[str] = ()) -> None:
        self.folder, self._derived = folder, derived
        self._inputs = {_identity(source.location) for source in sources if isinstance(source.location, Path)} - {None}
        self._last_number: dict[str, int] = {}  # by name, in one case, since file systems may ignore it

    def save(self, source: Source, picture: Pixels) -> Path:
        name = self.claim(source, writable_suffix(picture, source.relative.suffix))
        return self.write(name, encode_image(picture, name.suffix))

    def claim(self, source: Source, suffix: str) -> PurePath:
        """The source's own name, or else the first of NAME-2, NAME-3, ... that is free."""
        *folders, _ = source.relative.parts
        if folders and folders[0].casefold() in self._derived:
            folders[0] += "-2"
        stem = shortened(source.relative.stem)
        name = PurePath(*folders, stem + suffix)
        wanted = self._key(name)
        number = self._last_number.get(wanted, 1)
        while self._key(name) in self._last_number or self._is_input(name):
            number += 1
            name = name.with_name(f"{stem}-{number}{suffix}")
        self.reserve(name)
        self._last_number[wanted] = number
        return name

    def reserve(self, name: PurePath) -> None:
        self._last_number[self._key(name)] = 1

    def write(self, name: PurePath, data: bytes) -> Path:
        path = self.folder / name
        if self._is_input(name):
            raise YoloclError(f"cannot save {path}: it is one of the inputs; give another --out")
        try:
            write_whole(path, data)
        except OSError as error:
            raise YoloclError(f"cannot save {path}: {error.strerror}; give another --out, or --no-save") from error
        return path

    def remove_partial_files(self) -> None:
        """Those that `write_whole` was killed in the middle of."""
        for parent, _, names in os.walk(self.folder):
            for name in filter(_PARTIAL.fullmatch, names):
                Path(parent, name).unlink(missing_ok=True)

    def _key(self, name: PurePath) -> str:
        return str(name.with_suffix("") if self._derived else name).casefold()

    def _is_input(self, name: PurePath) -> bool:
        return _identity(self.folder / name) in self._inputs


def shortened(stem: str) -> str:
    while len(os.fsencode(stem)) > _LONGEST_STEM:
        stem = stem[:-1]
    return stem


def _identity(path: Path) -> int | None:
    """The same for every name of a file."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev << 128 | status.st_ino
