"""An image's annotated copy, saved by a thread or by a worker process."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path, PurePath
from typing import NamedTuple

from yolocl.errors import YoloclError
from yolocl.media.drawing import DrawingStyle, draw_on
from yolocl.media.images import Pixels, encode_image
from yolocl.media.overlay import Overlay
from yolocl.outputs import replacing
from yolocl.outputs.output_folder import OutputFolder
from yolocl.pipeline.processes import PICTURES_IN_A_CALL, Place
from yolocl.results.detections import Detections


class Copy(NamedTuple):
    name: PurePath  # which is claimed, and so is no input
    found: Detections
    style: DrawingStyle
    overlay: Overlay | None

    def encode(self, pixels: Pixels) -> bytes:
        draw_on(pixels, self.found, self.style, self.overlay)
        return encode_image(pixels, self.name.suffix)

    def write(self, data: bytes, folder: OutputFolder) -> None:
        folder.write(self.name, data, replacing.PICTURE)


def save_in_worker(path: Path, copies: Sequence[tuple[Copy, Place]]) -> tuple[int, BaseException | None]:
    """How many were saved, and the error of the next. Each is encoded while those before it wait for the disk."""
    folder, writes, failure = OutputFolder(path, ()), [], None
    try:
        for copy, place in copies:
            writes.append(_start_writing(copy, copy.encode(place.in_worker()), folder))
    except Exception as error:
        failure = error
    errors = [write.exception() for write in writes]
    return next(((count, error) for count, error in enumerate(errors) if error), (len(writes), failure))


def _start_writing(copy: Copy, data: bytes, folder: OutputFolder) -> Future[None]:
    try:
        return _writers().submit(copy.write, data, folder)
    except RuntimeError as error:
        raise YoloclError(f"cannot save {copy.name}: {error}; raise the limit on processes, and --resume") from error


@cache
def _writers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(PICTURES_IN_A_CALL)
