"""Names and saves a job's files, so that they overwrite neither an input, nor another's file, nor one another."""

from __future__ import annotations

import os
import threading
from collections.abc import Collection, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path, PurePath

from yolocl.errors import YoloclError
from yolocl.media.images import Pixels, encode_image, writable_suffix
from yolocl.outputs import replacing
from yolocl.outputs.replacing import FileKind, InputFiles, may_replace
from yolocl.pipeline.sources import Source
from yolocl.util.files import PARTIAL_NAME, write_whole

_LONGEST_STEM = 200  # bytes; file systems allow 255 for a whole name
_IMAGE_FOLDERS = ("images", "JPEGImages")  # of a data set, beside its "labels"


class OutputFolder:
    """`derived` are its subfolders for files that take an image's stem, which must then differ as well as its name."""

    def __init__(self, folder: Path, sources: Iterable[Source], derived: Collection[str] = ()) -> None:
        self.folder, self._derived = folder, derived
        self._inputs = InputFiles(source.location for source in sources if isinstance(source.location, Path))
        self._last_number: dict[str, int] = {}  # by name, in one case, since file systems may ignore it
        self._locks: dict[PurePath, ExitStack] = {}
        self._finding = threading.Lock()
        self._is_data_set = any(os.path.isdir(folder / name) for name in _IMAGE_FOLDERS)  # noqa: PTH112 (never raises)
        self._is_described = os.path.isfile(folder / "data.yaml")  # noqa: PTH113 (likewise)

    def save(self, source: Source, picture: Pixels) -> Path:
        name = self.claim(source, writable_suffix(picture, source.relative.suffix))
        return self.write(name, encode_image(picture, name.suffix), replacing.PICTURE)

    def claim(self, source: Source, suffix: str) -> PurePath:
        """The source's own name, or else the first of NAME-2, NAME-3, ... that is free.

        A video's name is kept from other runs until `release`.
        """
        relative = source.relative
        *folders, _ = relative.parts
        if folders and folders[0].casefold() in self._derived:
            folders[0] += "-2"
        stem = shortened(relative.stem)
        name = PurePath(*folders, stem + suffix)
        wanted = self._key(name)
        number = self._last_number.get(wanted, 1)
        while self._key(name) in self._last_number or not self._take(name, source.is_video):
            number += 1
            name = name.with_name(f"{stem}-{number}{suffix}")
        self.reserve(name)
        self._last_number[wanted] = number
        return name

    def reserve(self, name: PurePath) -> None:
        self._last_number[self._key(name)] = 1

    def release(self, name: PurePath) -> None:
        if lock := self._locks.pop(name, None):
            lock.close()

    def close(self) -> None:
        for name in list(self._locks):
            self.release(name)

    def numbered_path(self, wanted: PurePath, kind: FileKind) -> Path:
        """That name, or else the first of NAME-2, NAME-3, ... that may be replaced."""
        return next(path for path in replacing.numbered(self.folder / wanted) if self._may_replace(path, kind))

    def write(self, name: PurePath, data: bytes, kind: FileKind) -> Path:
        """For a file whose name is claimed, or follows from another's, and so cannot take a number."""
        path = self.folder / name
        if not self._may_replace(path, kind):
            what = "one of the inputs" if path in self._inputs else f"not {kind.name}"
            raise YoloclError(f"cannot save {path}: it is {what}; give another --out")
        try:
            write_whole(path, data)
        except OSError as error:
            raise YoloclError(f"cannot save {path}: {error.strerror}; give another --out, or --no-save") from error
        return path

    def write_numbered(self, wanted: PurePath, data: bytes, kind: FileKind) -> Path:
        return self.write(wanted.with_name(self.numbered_path(wanted, kind).name), data, kind)

    def write_labels(self, source: Source, stem: PurePath, text: bytes) -> None:
        """Labelling tools write the same form, so labels are not changed where a data set keeps those of an input."""
        name = PurePath("labels", f"{stem}.txt")
        if self._is_data_set and (path := self.folder / name).is_file() and path.read_bytes() != text:
            if self._is_described:  # its pictures may be copies of the inputs, as with --dataset
                raise YoloclError(f"cannot save {path}: it holds a data set's labels; give another --out")
            images = (self.folder / folder / f"{stem}{source.relative.suffix}" for folder in _IMAGE_FOLDERS)
            with self._finding:
                if any(image in self._inputs for image in images):
                    raise YoloclError(f"cannot save {path}: it holds the labels of {source.label}; give another --out")
        self.write(name, text, replacing.LABELS)

    def remove_partial_files(self) -> None:
        """Those that `write_whole` was killed in the middle of."""
        for parent, _, names in os.walk(self.folder):
            for name in filter(PARTIAL_NAME.fullmatch, names):
                with suppress(OSError):  # another run's, which is gone by now or still open
                    Path(parent, name).unlink()

    def _key(self, name: PurePath) -> str:
        return str(name.with_suffix("") if self._derived else name).casefold()

    def _take(self, name: PurePath, is_video: bool) -> bool:
        if not self._may_replace(self.folder / name, replacing.VIDEO if is_video else replacing.PICTURE):
            return False
        if is_video and (lock := replacing.lock_for_writing(self.folder / name)):
            self._locks[name] = lock
        return not is_video or name in self._locks

    def _may_replace(self, path: Path, kind: FileKind) -> bool:
        if not os.path.exists(path):  # noqa: PTH110 (the usual case, at the cost of one call)
            return True
        with self._finding:
            return may_replace(path, kind, self._inputs)


def shortened(stem: str) -> str:
    while len(os.fsencode(stem)) > _LONGEST_STEM:
        stem = stem[:-1]
    return stem
