"""Saves what was found in each picture, in threads: an annotated copy, YOLO labels, and crops."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from yolocl.media.drawing import DrawingStyle, draw_on
from yolocl.media.images import encode_image, writable_suffix
from yolocl.media.video_writer import encoder_frame
from yolocl.outputs import replacing
from yolocl.outputs.output_folder import OutputFolder, shortened
from yolocl.pipeline.jobs import DetectEvent, pictures_ahead
from yolocl.pipeline.pictures import End, Picture
from yolocl.pipeline.threads import OrderedMap
from yolocl.results.detections import Detections
from yolocl.util.resources import usable_cores


class SaveOptions(NamedTuple):
    copies: bool = True
    labels: bool = False
    crops: bool = False
    clips: bool = False  # copies only of what has a detection
    audio: bool = False
    style: DrawingStyle = DrawingStyle()

    @property
    def saves_anything(self) -> bool:
        return self.copies or self.labels or self.crops

    @property
    def subfolders(self) -> list[str]:
        return [name for name, wanted in (("labels", self.labels), ("crops", self.crops)) if wanted]


class SavedPicture(NamedTuple):
    """A picture whose files are whole. A video's frame is only drawn, for a `VideoCopy`."""

    picture: Picture
    found: Detections
    name: PurePath | None = None  # of its copy, within the output folder, whether or not that is saved
    copied: bool = False
    for_encoder: Any = None


def save_pictures(
    events: Iterable[DetectEvent], folder: OutputFolder | None, options: SaveOptions
) -> Generator[SavedPicture | End, None, None]:
    """The same events in the same order. A picture's pixels are drawn on."""
    if folder is None:
        yield from (event if isinstance(event, End) else SavedPicture(*event) for event in events)
        return
    cores = usable_cores()
    # A thread also waits for the disk, so there are more of them than cores.
    with closing(OrderedMap(partial(_save, folder, options), _named(events, folder), cores + 4, cores)) as saved:
        for event in saved:
            if isinstance(event, SavedPicture):
                saved.ahead = pictures_ahead(event.picture)
            yield event


def label_text(found: Detections) -> str:
    """Darknet's form: the class, then the centre and the size as fractions of the image."""
    boxes = found.clip().xyxy / np.array(2 * found.image_size)
    rows = zip(found.class_id.tolist(), (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2], strict=True)
    return "".join(f"{i} {x:.6f} {y:.6f} {w:.6f} {h:.6f}\n" for i, (x, y), (w, h) in rows if min(w, h) >= 1e-6)


def _named(events: Iterable[DetectEvent], folder: OutputFolder) -> Iterator[SavedPicture | End]:
    """Names are given in order and not by the threads, so that every run gives the same."""
    video_name = None
    for event in events:
        if isinstance(event, End):
            video_name = None
            yield event
            continue
        picture, found = event
        if picture.position:
            name = video_name = video_name or folder.claim(picture.source, ".mp4")
        else:
            name = folder.claim(picture.source, writable_suffix(picture.pixels, picture.source.relative.suffix))
        yield SavedPicture(picture, found, name)


def _save(folder: OutputFolder, options: SaveOptions, event: SavedPicture | End) -> SavedPicture | End:
    if isinstance(event, End):
        return event
    picture, found, name = event[:3]
    assert name is not None
    if options.subfolders:
        stem = name / f"{picture.position.number:06}" if picture.position else name.with_suffix("")
        if options.labels:
            folder.write_labels(picture.source, stem, label_text(found).encode())
        if options.crops:
            _save_crops(folder, found, stem, name.suffix)
    if not options.copies or (options.clips and not picture.position and not len(found)):
        return event
    draw_on(picture.pixels, found, options.style, picture.scene.overlay)
    if picture.position:
        return event._replace(for_encoder=encoder_frame(picture.pixels))
    folder.write(name, encode_image(picture.pixels, name.suffix), replacing.PICTURE)
    return event._replace(copied=True)


def _save_crops(folder: OutputFolder, found: Detections, stem: PurePath, wanted_suffix: str) -> None:
    for row, (detection, crop) in enumerate(zip(found, found.crops(), strict=True)):
        if crop.size:
            suffix, subfolder = (
                writable_suffix(crop, wanted_suffix),
                _folder_name(detection.name) or str(detection.class_id),
            )
            name = PurePath("crops", subfolder, f"{stem}_{row}{suffix}")
            folder.write(name, encode_image(crop, suffix), replacing.PICTURE)


def _folder_name(class_name: str) -> str:
    return shortened(re.sub(r'[\x00-\x1f\x7f/\\:*?"<>|]', "_", class_name)).strip(". ")
