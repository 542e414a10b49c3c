"""From sources to pictures with their detections, in order. Decoding and the devices work at the same time."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

from yolocl.errors import InputError
from yolocl.media.images import Pixels, decode_image
from yolocl.media.video_reader import frame_count, frame_rate, read_video, timed_frames
from yolocl.pipeline.detector import Detector
from yolocl.pipeline.sources import Source
from yolocl.pipeline.threads import CODEC_THREADS, ordered_map, read_ahead
from yolocl.results.detections import Detections

_BATCH_BYTES = 1 << 27  # a batch of large pictures is sent before it is full
_BATCHES_ON_A_DEVICE = 2  # one runs while the next is uploaded, or the last goes through NMS


class VideoPosition(NamedTuple):
    """A frame's place in its video."""

    number: int
    time: float
    rate: float
    total: int | None


@dataclass
class Picture:
    """An image, or a frame of a video. Each stage fills in more."""

    source: Source
    pixels: Pixels  # in colour
    for_model: Pixels  # the same array, unless the model takes grey
    moment: VideoPosition | None = None
    found: Detections | None = None
    name: PurePath | None = None  # of its copy, within the output folder
    drawn: Pixels | None = None  # for a video's frame


class End(NamedTuple):
    """Follows the frames of a video, and stands in place of an image that cannot be used."""

    source: Source
    error: InputError | None


Event = Picture | End


def read_pictures(sources: Iterable[Source], channels: int) -> Generator[Event, None, None]:
    for is_video, group in itertools.groupby(sources, lambda source: source.is_video):
        if is_video:
            yield from read_ahead(itertools.chain.from_iterable(map(_read_video, group)))
        else:
            yield from ordered_map(functools.partial(_read_image, channels=channels), group, CODEC_THREADS)


def detect_pictures(events: Iterable[Event], detector: Detector) -> Generator[Event, None, None]:
    batches = _batches(events, detector.runner.batch)
    work = functools.partial(_detect, detector=detector)
    for batch in ordered_map(work, batches, _BATCHES_ON_A_DEVICE * detector.devices):
        yield from batch


def _read_image(source: Source, channels: int) -> Event:
    try:
        data = source.read()
        pixels = decode_image(data, source.label, 3)
        return Picture(source, pixels, pixels if channels == 3 else decode_image(data, source.label, channels))
    except InputError as error:
        return End(source, error)


def _read_video(source: Source) -> Iterator[Event]:
    try:
        capture = read_video(source.location, source.label)
        rate, total = frame_rate(capture), frame_count(capture)
        for number, (time, pixels) in enumerate(timed_frames(capture, source.location, source.label)):
            yield Picture(source, pixels, pixels, VideoPosition(number, time, rate, total))
    except InputError as error:
        yield End(source, error)
    else:
        yield End(source, None)


def _batches(events: Iterable[Event], size: int) -> Iterator[list[Event]]:
    batch: list[Event] = []
    count = total_bytes = 0
    for event in events:
        batch.append(event)
        if isinstance(event, Picture):
            count, total_bytes = count + 1, total_bytes + event.pixels.nbytes
        if count in (0, size) or total_bytes >= _BATCH_BYTES:
            yield batch
            batch, count, total_bytes = [], 0, 0
    if batch:
        yield batch


def _detect(batch: list[Event], detector: Detector) -> list[Event]:
    """If the model refuses a batch, finds the images at fault by trying each alone."""
    pictures = [event for event in batch if isinstance(event, Picture)]
    try:
        results = detector.detect([picture.for_model for picture in pictures])
    except InputError as error:
        if len(batch) > 1:
            return [result for event in batch for result in _detect([event], detector)]
        if not pictures or pictures[0].moment:
            raise
        return [End(pictures[0].source, error)]
    for picture, found in zip(pictures, results, strict=True):
        picture.found = found
    return batch
