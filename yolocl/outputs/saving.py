"""Saves what was found in each picture, in threads: an annotated copy, YOLO labels, and crops."""

from __future__ import annotations

import math
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np

from yolocl.media.drawing import draw_detections
from yolocl.media.images import Pixels, encode_image, writable_suffix
from yolocl.media.video_writer import VideoWriter
from yolocl.outputs.output_folder import OutputFolder, shortened
from yolocl.pipeline.pictures import Event, Picture
from yolocl.pipeline.threads import CODEC_THREADS, ordered_map
from yolocl.results.detections import Detections


class SaveOptions(NamedTuple):
    copies: bool
    labels: bool
    crops: bool

    @property
    def subfolders(self) -> list[str]:
        return [name for name, wanted in (("labels", self.labels), ("crops", self.crops)) if wanted]


def save_pictures(
    events: Iterable[Event], folder: OutputFolder, wanted: SaveOptions, tile: tuple[int, int] | None
) -> Generator[Event, None, None]:
    """The same events, each once its files are whole. A video's frames are only drawn, for a `VideoCopy`."""

    def save(event: Event) -> Event:
        if isinstance(event, Picture):
            _save(event, folder, wanted, tile)
        return event

    return ordered_map(save, _named(events, folder), CODEC_THREADS)


class VideoCopy:
    """Grows under a hidden name, since an MP4 does not play until it is closed."""

    def __init__(self, path: Path, rate: float) -> None:
        self._path, self._partial = path, path.with_name(f".{path.stem}.part{path.suffix}")
        with suppress(OSError):
            self._partial.unlink()  # the encoder of a killed run may still have it open
        self._writer = VideoWriter(self._partial, rate, live=False, label=str(path))
        self._playable = False

    def write(self, frame: Pixels) -> None:
        self._playable = False
        self._writer.write(frame)
        self._playable = True

    def close(self) -> None:
        try:
            self._writer.close()
            if self._playable:
                self._partial.replace(self._path)
        finally:
            with suppress(OSError):
                self._partial.unlink()


def label_text(found: Detections) -> str:
    """Darknet's form: the class, then the centre and the size as fractions of the image."""
    boxes = found.clip().xyxy / np.array(2 * found.image_size)
    rows = zip(found.class_id.tolist(), (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2], strict=True)
    return "".join(f"{i} {x:.6f} {y:.6f} {w:.6f} {h:.6f}\n" for i, (x, y), (w, h) in rows if min(w, h) >= 1e-6)


def _named(events: Iterable[Event], folder: OutputFolder) -> Iterator[Event]:
    """Names are given in order and not by the threads, so that every run gives the same."""
    name = None
    for event in events:
        if isinstance(event, Picture):
            if event.moment is None:
                name = folder.claim(event.source, writable_suffix(event.pixels, event.source.relative.suffix))
            elif event.moment.number == 0:
                name = folder.claim(event.source, ".mp4")
            event.name = name
        yield event


def _save(picture: Picture, folder: OutputFolder, wanted: SaveOptions, tile: tuple[int, int] | None) -> None:
    found, name = picture.found, picture.name
    assert found is not None and name is not None
    if wanted.copies and picture.moment:
        picture.drawn = draw_detections(picture.pixels, found, tile)
    elif wanted.copies:
        folder.write(name, encode_image(draw_detections(picture.pixels, found, tile), name.suffix))
    stem = name / f"{picture.moment.number:06}" if picture.moment else name.with_suffix("")
    if wanted.labels:
        folder.write(PurePath("labels", f"{stem}.txt"), label_text(found).encode())
    for row, ((left, top, right, bottom), _, class_id, class_name) in enumerate(found.clip() if wanted.crops else ()):
        crop = picture.pixels[int(top) : math.ceil(bottom), int(left) : math.ceil(right)]
        if crop.size:
            suffix, subfolder = writable_suffix(crop, name.suffix), _folder_name(class_name) or str(class_id)
            folder.write(PurePath("crops", subfolder, f"{stem}_{row}{suffix}"), encode_image(crop, suffix))


def _folder_name(class_name: str) -> str:
    return shortened(re.sub(r'[\x00-\x1f\x7f/\\:*?"<>|]', "_", class_name)).strip(". ")
