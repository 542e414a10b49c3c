"""Saves what was found in each picture, in threads: an annotated copy, YOLO labels, and crops."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from yolocl.media.drawing import DrawingStyle, draw_on
from yolocl.media.images import encode_image, writable_suffix
from yolocl.media.video_writer import encoder_frame
from yolocl.outputs import replacing
from yolocl.outputs.copies import Copy, save_in_worker
from yolocl.outputs.output_folder import OutputFolder, shortened
from yolocl.pipeline.jobs import DetectEvent, calls_ahead, pictures_ahead
from yolocl.pipeline.pictures import End, Picture
from yolocl.pipeline.processes import PICTURES_IN_A_CALL, Place, Workers, place_of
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
    events: Iterable[DetectEvent], folder: OutputFolder | None, options: SaveOptions, workers: Workers | None = None
) -> Generator[SavedPicture | End, None, None]:
    """The same events in the same order. A picture's pixels are drawn on."""
    if folder is None:
        yield from (event if isinstance(event, End) else SavedPicture(*event) for event in events)
        return
    cores = usable_cores()
    groups = _in_groups(_named(events, folder))
    threads = 2 * cores if workers else cores + 4  # they also wait for the disk, and for a worker
    with closing(OrderedMap(partial(_save_group, folder, options, workers), groups, threads, cores)) as saved:
        for group, error in saved:
            if group and isinstance(group[0], SavedPicture):
                picture = group[0].picture
                most = pictures_ahead(picture)
                saved.ahead = min(most, calls_ahead(picture.nbytes)) if place_of(picture.pixels) else most
            yield from group
            if error:
                raise error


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


def _in_groups(events: Iterable[SavedPicture | End]) -> Iterator[list[SavedPicture | End]]:
    """Only pictures that a worker can save share a group, and none waits for a later batch."""
    group: list[SavedPicture | End] = []
    try:
        for event in events:
            shared = event.picture if isinstance(event, SavedPicture) and place_of(event.picture.pixels) else None
            if group and not shared:
                yield group
                group = []
            group.append(event)
            if not shared or shared.ends_batch or len(group) == PICTURES_IN_A_CALL:
                yield group
                group = []
    except Exception:  # the pictures before an error are still saved
        yield group
        raise


def _save_group(
    folder: OutputFolder, options: SaveOptions, workers: Workers | None, group: list[SavedPicture | End]
) -> tuple[list[SavedPicture | End], BaseException | None]:
    """The events that are saved, and the error of the next."""
    saved: list[SavedPicture | End] = []
    shared: dict[int, tuple[Copy, Place]] = {}  # by their index
    error: Exception | None = None
    try:
        for event in group:
            if isinstance(event, SavedPicture) and (event := _prepare(folder, options, event)).copied:
                assert event.name is not None
                copy = Copy(event.name, event.found, options.style, event.picture.scene.overlay)
                if workers and (place := place_of(event.picture.pixels)):
                    shared[len(saved)] = copy._replace(found=replace(copy.found, image=None)), place
                else:
                    copy.write(copy.encode(event.picture.pixels), folder)
            saved.append(event)
    except Exception as raised:
        error = raised
    if workers and shared:
        count, failure = workers.call(save_in_worker, folder.folder, list(shared.values()))
        if failure:
            return saved[: list(shared)[count]], failure
    return saved, error


def _prepare(folder: OutputFolder, options: SaveOptions, event: SavedPicture) -> SavedPicture:
    """Does all but an image's copy, which is due if the result says `copied`."""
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
    if picture.position:
        draw_on(picture.pixels, found, options.style, picture.scene.overlay)
        return event._replace(for_encoder=encoder_frame(picture.pixels))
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
