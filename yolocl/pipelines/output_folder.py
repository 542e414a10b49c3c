"""Saves pictures under names that overwrite neither an input nor one another."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from yolocl.errors import YoloclError
from yolocl.files import write_whole
from yolocl.media.images import Frame, encode_image, writable_suffix
from yolocl.pipelines.sources import Source

_LONGEST_STEM = 200  # bytes; file systems allow 255 for a whole name


class OutputFolder:
    def __init__(self, folder: Path, sources: Iterable[Source]) -> None:
        self._folder = folder
        self._inputs = {_identity(source.location) for source in sources if isinstance(source.location, Path)} - {None}
        self._last_number: dict[str, int] = {}  # by name, in one case, since file systems may ignore it

    def save(self, source: Source, picture: Frame) -> Path:
        suffix = writable_suffix(picture, source.relative.suffix)
        stem = source.relative.stem
        while len(os.fsencode(stem)) > _LONGEST_STEM:
            stem = stem[:-1]
        path = self._claim(self._folder / source.relative.parent / (stem + suffix))
        try:
            write_whole(path, encode_image(picture, suffix))
        except OSError as error:
            raise YoloclError(f"cannot save {path}: {error.strerror}; give another --out, or --no-save") from error
        return path

    def _claim(self, wanted: Path) -> Path:
        """`wanted`, or else the first of NAME-2, NAME-3, ... that is free."""
        path, key = wanted, str(wanted).casefold()
        number = self._last_number.get(key, 1)
        while str(path).casefold() in self._last_number or _identity(path) in self._inputs:
            number += 1
            path = wanted.with_name(f"{wanted.stem}-{number}{wanted.suffix}")
        self._last_number[str(path).casefold()] = 1
        self._last_number[key] = number
        return path


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of a file."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
