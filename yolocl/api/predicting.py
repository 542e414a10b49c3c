"""`Model.predict`: sends each kind of source down its road, and gives the results one shape."""

from __future__ import annotations

import itertools
import os
import re
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from numbers import Integral
from typing import Any, NoReturn, TypeAlias

from yolocl.errors import InputError, YoloclError
from yolocl.media.cameras import Camera, Mode
from yolocl.media.images import ImageLike, Pixels, as_frame, is_one_image, read_if_open
from yolocl.media.video_reader import FrameSelection
from yolocl.pipeline.camera import detect_camera
from yolocl.pipeline.detector import Detector
from yolocl.pipeline.jobs import detect_sources
from yolocl.pipeline.pictures import End
from yolocl.pipeline.sources import find_sources, is_endless_url
from yolocl.results.detections import Detections
from yolocl.util import arguments

Sources: TypeAlias = "ImageLike | int | Iterable[ImageLike]"

_CAMERA = re.compile(r"(rtsps?|rtmps?)://.*|[0-9]{1,2}|/dev/(video[0-9]+|v4l/.+)", re.IGNORECASE)


def predict(
    sources: Sources, detector: Detector, selection: FrameSelection, on_error: Callable[[YoloclError], object] | None
) -> Generator[Detections, None, None]:
    """What can be checked without reading anything is checked at once."""
    given: Any = sources
    if isinstance(given, Integral) and not isinstance(given, bool):
        given = str(arguments.whole_number("a camera's index", given, 0, 99))
        return detect_camera(Camera(given, Mode()), detector, selection)
    if _is_name(given) and _is_camera(os.fspath(given)):
        return detect_camera(Camera(os.fspath(given), Mode()), detector, selection)
    if not is_one_image(given) and not arguments.is_iterable(given):
        raise InputError(
            f"source must be a path, a URL, a camera's index, an image or a list, not {type(given).__name__}"
        )
    return _each([given] if is_one_image(given) else given, detector, selection, on_error or _raise)


def _each(
    items: Iterable[Any], detector: Detector, selection: FrameSelection, on_error: Callable[[YoloclError], Any]
) -> Generator[Detections, None, None]:
    for named, group in itertools.groupby(items, _is_name):
        if not named:
            yield from _in_memory(group, detector)
            continue
        sources = find_sources(map(os.fspath, group), on_error, videos=True)
        with closing(detect_sources(sources, detector, selection)) as events:
            for event in events:
                if not isinstance(event, End):
                    yield event[1]
                elif event.error:
                    on_error(event.error)


def _in_memory(images: Iterable[ImageLike], detector: Detector) -> Iterator[Detections]:
    waiting: deque[Pixels] = deque()

    def frames() -> Iterator[ImageLike]:
        for image in images:
            image = read_if_open(image)
            waiting.append(as_frame(image, 3).copy())  # a generator may refill one array
            yield waiting[-1] if detector.runner.image_channels() == 3 else image

    for number, found in enumerate(detector.stream(frames())):
        yield replace(found, frame=number, image=waiting.popleft())


def _is_name(item: object) -> bool:
    return isinstance(item, str | os.PathLike)


def _is_camera(name: str) -> bool:
    is_file = os.path.isfile(name) or os.path.isdir(name)  # noqa: PTH112, PTH113 (they take any name)
    return not is_file and (bool(_CAMERA.fullmatch(name)) or is_endless_url(name))


def _raise(error: YoloclError) -> NoReturn:
    raise error
