"""The road from sources to results. Its stages work at the same time, and results keep the order of the sources.

    read and demux -> decode, on every core -> gather a batch -> upload, run and NMS, several batches at once

Python's lock allows thousands of pictures a second only if it is held briefly, and seldom changes hands. So all that
touches pixels is one library call that lets go of it, and all that can be done for a whole batch at once is. On many
cores even that is too often, and `Workers` decode the image files.
"""

from __future__ import annotations

import itertools
import sys
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from functools import partial
from typing import TypeVar

from yolocl.engine.kernel_backend import KernelBackend
from yolocl.errors import InputError, YoloclWarning
from yolocl.media.images import Pixels, decode_image
from yolocl.media.planes import PlaneReader
from yolocl.media.video_reader import EVERY_FRAME, DecodedFrame, FrameSelection, VideoReader
from yolocl.pipeline.batching import BATCH_BYTES
from yolocl.pipeline.classifier import Classification, Classifier
from yolocl.pipeline.detector import Detector
from yolocl.pipeline.pictures import NO_PIXELS, End, Picture
from yolocl.pipeline.processes import CALLS_FOR_EACH, PICTURES_IN_A_CALL, Workers
from yolocl.pipeline.sources import Source
from yolocl.pipeline.threads import OrderedMap, Ready
from yolocl.results.detections import Detections
from yolocl.runtime.pins import Pins
from yolocl.util.resources import memory_limit, usable_cores

Found = TypeVar("Found")
DetectEvent = tuple[Picture, Detections] | End
Read = Callable[[], Picture | End] | Ready

_BYTES_FOR_EACH_CORE = 32 << 20  # of pictures that wait between two stages
_STALL_SECONDS = 0.5  # for which a job that is stopped waits for a silent server
_GATHERING_SECONDS = 0.05  # after which a batch goes as it is, so that a slow source holds no result back
_CORES_FOR_WORKERS, _IMAGES_FOR_WORKERS = 8, 1000  # from which on processes repay their start
_MOST_WORKERS, _BYTES_FOR_EACH_WORKER = 32, 256 << 20  # of a container's memory, with the pictures on their way


def detect_sources(
    sources: Iterable[Source],
    detector: Detector,
    selection: FrameSelection = EVERY_FRAME,
    *,
    pixels: bool = True,
    workers: Workers | None = None,
) -> Generator[DetectEvent, None, None]:
    """Each picture with its detections, which carry it as their `image`. Close it if it is not read to its end.

    Without `pixels`, a video's frames need not be converted on the host, and may come without them.
    `workers` decode the image files in place of threads.
    """

    def detect(pictures: Sequence[Picture]) -> list[Detections]:
        return list(map(_located, detector.detect([picture.for_model for picture in pictures]), pictures))

    channels, as_yuv = detector.runner.image_channels(), not pixels and detector.takes_yuv
    in_threads = partial(_reads, selection=selection, channels=channels, as_yuv=as_yuv)
    reads = _reads_by_workers(sources, workers, in_threads) if workers and channels == 3 else in_threads(sources)
    return _run(reads, detector.runner.batch, detect, detector.batches_in_flight)


def classify_sources(
    sources: Iterable[Source], classifier: Classifier
) -> Generator[tuple[Picture, list[Classification]] | End, None, None]:
    def classify(pictures: Sequence[Picture]) -> list[list[Classification]]:
        return classifier.classify([picture.for_model for picture in pictures])

    reads = _reads(sources, EVERY_FRAME, classifier.runner.image_channels(), as_yuv=False)
    return _run(reads, classifier.runner.batch, classify, 2)


def open_workers(sources: Sequence[Source], detector: Detector) -> AbstractContextManager[Workers | None]:
    """None where threads do as well, as in a short job or where the network sets the pace, or where memory is short."""
    backend, cores, limit = detector.runner.backend, usable_cores(), memory_limit()
    count = min(cores - 1, _MOST_WORKERS)  # a thread that holds Python's lock must not wait for a core
    long_job = sum(map(_is_image_file, sources)) >= _IMAGES_FOR_WORKERS
    has_room = cores >= _CORES_FOR_WORKERS and (limit is None or limit >= count * _BYTES_FOR_EACH_WORKER)
    suits = detector.runner.image_channels() == 3 and backend.device and backend.device.kind == "gpu"
    if sys.platform == "linux" and long_job and has_room and suits:
        pins = Pins.if_possible(backend.context) if isinstance(backend, KernelBackend) else None
        try:
            return closing(Workers(count, pins))
        except OSError as error:
            message = f"worker processes could not be started ({error.strerror}). Using threads, which is slower"
            warnings.warn(message, YoloclWarning, stacklevel=2)
    return nullcontext()


def pictures_ahead(picture: Picture) -> int:
    """How many pictures like this one a stage may hold. More than keep the cores busy only fall out of the caches."""
    cores = usable_cores()
    return max(2, min(max(8, 2 * cores), cores * _BYTES_FOR_EACH_CORE // picture.nbytes))


def calls_ahead(picture_bytes: int) -> int:
    """How many calls to workers, with pictures of this size, a stage may hold."""
    return usable_cores() * _BYTES_FOR_EACH_CORE // (PICTURES_IN_A_CALL * picture_bytes)


def _run(
    reads: Iterator[Read],
    batch_size: int,
    model: Callable[[Sequence[Picture]], list[Found]],
    in_flight: int,
) -> Generator[tuple[Picture, Found] | End, None, None]:
    cores = usable_cores()
    decoded = OrderedMap(lambda read: read(), reads, _decoders(cores), ahead=cores)
    results = OrderedMap(partial(_run_batch, model), _batches(decoded, batch_size), in_flight, ahead=in_flight + 1)
    try:
        for batch in results:
            yield from batch
    finally:
        decoded.close(_STALL_SECONDS)
        results.close()


def _decoders(cores: int) -> int:
    """The later stages need cores too."""
    return cores - cores // 8


def _reads(sources: Iterable[Source], selection: FrameSelection, channels: int, *, as_yuv: bool) -> Iterator[Read]:
    """For each event, the part of reading it that any thread can do."""
    for source in sources:
        if not source.is_video:
            yield partial(_read_image, source, channels)
            continue
        try:
            with closing(VideoReader(source.location, source.label)) as video:
                planes = PlaneReader()
                for frame in video.frames(selection):
                    if as_yuv and (yuv := planes.read(frame)):
                        yield Ready(Picture(source, NO_PIXELS, yuv, frame.position))
                    else:
                        yield partial(_convert_frame, source, frame)
        except InputError as error:
            yield partial(End, source, error)
        else:
            yield partial(End, source, None)


def _reads_by_workers(
    sources: Iterable[Source], workers: Workers, in_threads: Callable[[Iterable[Source]], Iterator[Read]]
) -> Iterator[Read]:
    def decode(group: list[Source]) -> list[tuple[Source, Pixels | None]]:
        return list(zip(group, workers.decode([str(source.location) for source in group]), strict=True))

    calls = CALLS_FOR_EACH * workers.count
    for is_file, run in itertools.groupby(sources, _is_image_file):
        if not is_file:
            yield from in_threads(run)
            continue
        files = list(run)
        groups = (files[start : start + PICTURES_IN_A_CALL] for start in range(0, len(files), PICTURES_IN_A_CALL))
        decoded = OrderedMap(decode, groups, calls, ahead=calls)
        try:
            for source, pixels in itertools.chain.from_iterable(decoded):
                if pixels is None:
                    yield from in_threads([source])
                else:
                    decoded.ahead = min(calls * 3 // 2, calls_ahead(pixels.nbytes))
                    yield Ready(Picture(source, pixels, pixels))
        finally:
            decoded.close(_STALL_SECONDS)


def _is_image_file(source: Source) -> bool:
    return not source.is_video and not source.masked


def _read_image(source: Source, channels: int) -> Picture | End:
    try:
        data = source.read()
        pixels = decode_image(data, source.label, 3)
        return Picture(source, pixels, pixels if channels == 3 else decode_image(data, source.label, channels))
    except InputError as error:
        return End(source, error)


def _convert_frame(source: Source, frame: DecodedFrame) -> Picture:
    pixels = frame.pixels()
    return Picture(source, pixels, pixels, frame.position)


def _batches(events: OrderedMap[Picture | End], size: int) -> Iterator[list[Picture | End]]:
    for first in events:
        batch, count, held = [first], 0, 0
        deadline = time.monotonic() + _GATHERING_SECONDS
        while True:
            if isinstance(last := batch[-1], Picture):
                count, held = count + 1, held + last.nbytes
                events.ahead = pictures_ahead(last)
            if count in (0, size) or held >= BATCH_BYTES or not events.ready_by(deadline):
                break
            if (event := next(events, None)) is None:  # it was closed just now
                return
            batch.append(event)
        yield batch


def _run_batch(
    model: Callable[[Sequence[Picture]], list[Found]], batch: list[Picture | End]
) -> list[tuple[Picture, Found] | End]:
    """If the model refuses a batch, finds the images at fault by trying each alone."""
    pictures = [event for event in batch if isinstance(event, Picture)]
    try:
        found = iter(model(pictures) if pictures else ())
    except InputError as error:
        if len(batch) > 1:
            return [result for event in batch for result in _run_batch(model, [event])]
        if pictures[0].position:
            raise
        return [End(pictures[0].source, error)]
    for picture in pictures[:-1]:
        picture.ends_batch = False
    return [(event, next(found)) if isinstance(event, Picture) else event for event in batch]


def _located(found: Detections, picture: Picture) -> Detections:
    number, seconds = (picture.position.number, picture.position.time) if picture.position else (0, None)
    image = None if picture.pixels is NO_PIXELS else picture.pixels
    return replace(found, source=picture.source.label, frame=number, time=seconds, image=image)
