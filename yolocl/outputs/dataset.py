"""`--dataset`: adds each picture, undrawn, with its labels. One that is there already keeps the labels that it has."""

from __future__ import annotations

import hashlib
import itertools
import logging
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from yolocl.errors import InputError, YoloclError
from yolocl.media.headers import find_format, open_with_pillow
from yolocl.media.images import Pixels, decode_image, encode_image, read_image_file
from yolocl.outputs import replacing
from yolocl.outputs.dataset_formats import DatasetFormat
from yolocl.outputs.output_folder import shortened
from yolocl.pipeline.jobs import DetectEvent, pictures_ahead
from yolocl.pipeline.pictures import End, Picture
from yolocl.pipeline.threads import OrderedMap
from yolocl.util.files import PARTIAL_NAME, file_identity, same_file
from yolocl.util.resources import usable_cores

_READ_BY_ALL = {
    "JPEG": (".jpg", "PIL.JpegImagePlugin.JpegImageFile"),
    "PNG": (".png", "PIL.PngImagePlugin.PngImageFile"),
}
_ORIENTATION = 0x0112


@contextmanager
def locked_for_dataset(folder: Path) -> Iterator[None]:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--dataset: {folder} is not a folder; give another name")
    if (lock := replacing.lock_for_writing(folder / "dataset")) is None:
        raise InputError(f"--dataset: another run is writing {folder}; wait for it, or give another folder")
    with lock:
        yield


class DatasetWriter:
    """Its folder must be locked. Pictures all lie in one folder, since many tools look no deeper."""

    def __init__(self, layout: DatasetFormat) -> None:
        self._layout = layout
        self._added = self._kept = 0
        # Stems are kept in one case, since file systems may ignore it.
        self._labelled = {stem.casefold() for stem in layout.labelled()}
        pictures, split_off = layout.pictures(), layout.split_off()
        self._earlier = {path.stem.casefold(): path.name for path in pictures}
        self._split_off = set(map(file_identity, split_off)) - {None}
        self._taken = self._labelled | {path.stem.casefold() for path in (*pictures, *split_off)}
        # The earlier pictures that may have wanted a stem, before and after they are read.
        self._unread: dict[str, list[Path]] = {}
        self._by_pixels: dict[str, dict[bytes, Path]] = {}
        for path in (*pictures, *split_off):
            for wanted in {stem := path.stem.casefold(), re.sub(r"-\d+$", "", stem)}:
                self._unread.setdefault(wanted, []).append(path)
        self._last_number: dict[str, int] = {}

    @contextmanager
    def adding(self, events: Iterable[DetectEvent]) -> Iterator[Generator[DetectEvent, None, None]]:
        """The same events, each once its files are whole. However the block ends, the data set is complete."""
        layout, cores = self._layout, usable_cores()
        with self._saving():
            layout.images.mkdir(parents=True, exist_ok=True)
            for path in (*layout.images.glob(".*.part"), *layout.labels.glob(".*.part")):
                if PARTIAL_NAME.fullmatch(path.name):
                    path.unlink(missing_ok=True)  # the two folders may be one
            layout.describe()
        try:
            with closing(OrderedMap(self._save, self._all_named(events), 3 * cores, cores)) as saved:
                yield self._counted(saved)
        finally:
            with self._saving():
                layout.describe()
        kept = f"; the labels of {self._kept} that it already had are left as they are" if self._kept else ""
        pictures = f"{self._added} picture{'s' * (self._added != 1)}"
        logging.getLogger("yolocl").info("added %s to the data set %s%s", pictures, layout.entry, kept)

    def _counted(self, saved: OrderedMap[tuple[DetectEvent, bool]]) -> Generator[DetectEvent, None, None]:
        for event, is_new in saved:
            if not isinstance(event, End):
                saved.ahead = pictures_ahead(event[0])
                self._added, self._kept = self._added + is_new, self._kept + (not is_new)
            yield event

    def _all_named(self, events: Iterable[DetectEvent]) -> Iterator[tuple[DetectEvent, str | None]]:
        """A generator, which the stage closes, and with it the stages before."""
        for event in events:
            yield self._named(event)

    def _named(self, event: DetectEvent) -> tuple[DetectEvent, str | None]:
        """With its stem, or None if there is nothing to write. This goes in order, so that every run gives the same."""
        if isinstance(event, End):
            return event, None
        picture, location = event[0], event[0].source.location
        if self._split_off and isinstance(location, Path) and file_identity(location) in self._split_off:
            return event, None
        in_place = isinstance(location, Path) and same_file(location.parent, self._layout.images)
        if in_place and self._earlier.get(Path(location).stem.casefold()) == Path(location).name:
            stem = Path(location).stem
        elif not (copy := self._earlier_copy(wanted := _wanted_stem(picture), picture.pixels)):
            stem = self._free_stem(wanted)
        elif copy.parent == self._layout.images:
            stem = copy.stem
        else:
            return event, None
        if stem.casefold() in self._labelled:
            return event, None
        if stem.casefold() in self._earlier:
            self._labelled.add(stem.casefold())
        return event, stem

    def _earlier_copy(self, wanted: str, pixels: Pixels) -> Path | None:
        """A name alone does not tell: every camera has an IMG_0001."""
        key = wanted.casefold()
        for path in self._unread.pop(key, ()):
            with suppress(InputError):
                theirs = decode_image(read_image_file(path), path.name, 3)
                self._by_pixels.setdefault(key, {})[_digest(theirs)] = path
        return self._by_pixels[key].get(_digest(pixels)) if key in self._by_pixels else None

    def _free_stem(self, wanted: str) -> str:
        first = self._last_number.get(key := wanted.casefold(), 1)
        candidates = enumerate(_numbered(wanted, first), first)
        number, stem = next(pair for pair in candidates if pair[1].casefold() not in self._taken)
        self._taken.add(stem.casefold())
        if number > 1:
            self._last_number[key] = number
        return stem

    def _save(self, item: tuple[DetectEvent, str | None]) -> tuple[DetectEvent, bool]:
        event, stem = item
        if isinstance(event, End) or stem is None:
            return event, False
        with self._saving():
            if not (name := self._earlier.get(stem.casefold())):
                suffix, data = _picture_file(event[0])
                replacing.write_if_absent(self._layout.images / (name := stem + suffix), data)
            self._layout.add(self._layout.images / name, event[1])
        return event, True

    @contextmanager
    def _saving(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"cannot save the data set in {self._layout.folder}: {error.strerror}"
            raise YoloclError(f"{cause}; mend that and go on with --resume, or give another --dataset") from error


def _wanted_stem(picture: Picture) -> str:
    """day1/a.jpg gives day1_a, and a frame of clip.mp4 gives clip_000012."""
    relative = picture.source.relative
    stem = "_".join([*relative.parts[:-1], relative.stem])
    stem = shortened(re.sub(r'[\x00-\x1f\x7f\ud800-\udfff/\\:*?"<>|]', "_", stem)).strip(". ") or "image"
    return f"{stem}_{picture.position.number:06}" if picture.position else stem


def _numbered(stem: str, first: int) -> Iterator[str]:
    return (stem if number == 1 else f"{stem}-{number}" for number in itertools.count(first))


def _digest(pixels: Pixels) -> bytes:
    return hashlib.sha256(pixels.tobytes()).digest()


def _picture_file(picture: Picture) -> tuple[str, bytes]:
    """The source's own bytes, if all tools read them alike. Otherwise a PNG of the pixels that the model saw.

    A JPEG would be smaller, but the model finds other boxes in it, and `_earlier_copy` would not know it again.
    """
    if isinstance(picture.source.location, Path) and not picture.position:
        with suppress(Exception):  # Pillow has no one type for metadata that it cannot read, and nor could a tool
            data = picture.source.read()
            if (format_ := find_format(data)) and format_.name in _READ_BY_ALL:
                suffix, plugin = _READ_BY_ALL[format_.name]
                image = open_with_pillow(plugin, data)
                plain = image.mode in ("RGB", "L") and image.getexif().get(_ORIENTATION, 1) == 1
                if plain and np.array_equal(decode_image(data, "", 3), picture.pixels):  # it may have changed since
                    return suffix, data
    return ".png", encode_image(
        np.asarray(picture.for_model) if picture.for_model.shape[2] == 4 else picture.pixels, ".png"
    )
