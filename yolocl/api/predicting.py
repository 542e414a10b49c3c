"""`Model.predict`: sends each kind of source down its road, and gives the results one shape."""

from __future__ import annotations

import itertools
import os
import re
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, NoReturn, TypeAlias

from yolocl.errors import InputError, YoloclError
from yolocl.media.cameras import Camera, Mode
from yolocl.media.images import ImageLike, Pixels, as_frame, is_one_image, read_if_open
from yolocl.media.video_reader import FrameSelection
from yolocl.pipeline.camera import detect_camera
from yolocl.pipeline.detector import Detector
from yolocl.pipeline.pictures import End
from yolocl.pipeline.sources import Source, find_sources, is_endless_url
from yolocl.pipeline.tracked import watch_frames, watch_sources
from yolocl.results.detections import Detections
from yolocl.tracking.scene import SceneRules
from yolocl.tracking.tracker import tracking_libraries
from yolocl.util import arguments

Sources: TypeAlias = "ImageLike | int | Iterable[ImageLike]"

_CAMERA = re.compile(r"(rtsps?|rtmps?)://.*|[0-9]{1,2}|/dev/(video[0-9]+|v4l/.+)", re.IGNORECASE)


def predict(
    sources: Sources,
    detector: Detector,
    selection: FrameSelection,
    on_error: Callable[[YoloclError], object] | None,
    *,
    track: bool = False,
) -> Generator[Detections, None, None]:
    """What can be checked without reading anything is checked at once."""
    given: Any = sources
    if not isinstance(track, bool):
        raise InputError(f"track must be True or False, not {track!r}")
    if track:
        tracking_libraries()
    rules = SceneRules(track)
    if isinstance(given, Integral) and not isinstance(given, bool):
        given = str(arguments.whole_number("a camera's index", given, 0, 99))
        return watch_frames(partial(detect_camera, Camera(given, Mode()), selection), detector, rules)
    if _is_name(given) and _is_camera(os.fspath(given)):
        return watch_frames(partial(detect_camera, Camera(os.fspath(given), Mode()), selection), detector, rules)
    if not is_one_image(given) and not arguments.is_iterable(given):
        raise InputError(
            f"source must be a path, a URL, a camera's index, an image or a list, not {type(given).__name__}"
        )
    return _each([given] if is_one_image(given) else given, detector, selection, rules, on_error or _raise)


def _each(
    items: Iterable[Any],
    detector: Detector,
    selection: FrameSelection,
    rules: SceneRules,
    on_error: Callable[[YoloclError], Any],
) -> Generator[Detections, None, None]:
    for named, group in itertools.groupby(items, _is_name):
        if not named:
            yield from watch_frames(partial(_in_memory, group, on_error), detector, rules)
            continue
        for sources, failure in _found_in_order(group):
            with closing(watch_sources(sources, detector, selection, rules)) as events:
                for event in events:
                    if not isinstance(event, End):
                        yield event[1]
                    elif event.error:
                        on_error(event.error)
            if failure:
                on_error(failure)


def _found_in_order(names: Iterable[Any]) -> Iterator[tuple[list[Source], YoloclError | None]]:
    """Each error of the search, with the sources that come before it."""
    sources: list[Source] = []
    failures: list[tuple[int, YoloclError | None]] = []
    find_sources(map(os.fspath, names), lambda error: failures.append((len(sources), error)), videos=True, into=sources)
    start = 0
    for stop, failure in (*failures, (len(sources), None)):
        yield sources[start:stop], failure
        start = stop


def _in_memory(
    images: Iterable[ImageLike], on_error: Callable[[YoloclError], Any], detector: Detector
) -> Generator[Detections, None, None]:
    waiting: deque[tuple[int, Pixels]] = deque()

    def frames() -> Iterator[ImageLike]:
        for number, image in enumerate(images):
            try:
                image = read_if_open(image)
                pixels = as_frame(image, 3).copy()  # a generator may refill one array
            except InputError as error:
                on_error(error)
                continue
            waiting.append((number, pixels))
            yield pixels if detector.runner.image_channels() == 3 else image

    for found in detector.stream(frames()):
        number, pixels = waiting.popleft()
        yield replace(found, frame=number, image=pixels)


def _is_name(item: object) -> bool:
    return isinstance(item, str | os.PathLike)


def _is_camera(name: str) -> bool:
    is_file = os.path.isfile(name) or os.path.isdir(name)  # noqa: PTH112, PTH113 (they take any name)
    return not is_file and (bool(_CAMERA.fullmatch(name)) or is_endless_url(name))


def _raise(error: YoloclError) -> NoReturn:
    raise error
