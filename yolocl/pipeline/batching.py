"""Groups a stream of images into batches, and keeps the device one batch ahead of the caller."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from yolocl.engine.interface import PlacedFrame
from yolocl.media.images import ImageLike
from yolocl.pipeline.runner import Size

_BATCH_BYTES = 1 << 27  # a batch of frames is sent once it is this large, full or not

Result = TypeVar("Result")


def in_batches(
    images: Iterable[ImageLike], prepare: Callable[[ImageLike], tuple[PlacedFrame, Size]], batch: int
) -> Iterator[tuple[list[PlacedFrame], list[Size]]]:
    """Each batch's frames, and its images' sizes. The images before a bad one come out before the error."""
    frames: list[PlacedFrame] = []
    sizes: list[Size] = []
    held = 0
    lasting = isinstance(images, list | tuple | np.ndarray)  # a generator may refill one array for each frame
    try:
        for image in images:
            frame, size = prepare(image)
            held += frame.pixels.nbytes
            full = len(frames) + 1 == batch or held >= _BATCH_BYTES
            frames.append(frame if lasting or full else frame._replace(pixels=frame.pixels.copy()))
            sizes.append(size)
            if full:
                yield frames, sizes
                frames, sizes, held = [], [], 0
    except Exception:
        if frames:
            yield frames, sizes
        raise
    if frames:
        yield frames, sizes


def one_ahead(started: Iterator[Callable[[], list[Result]]]) -> Iterator[Result]:
    """Each item of `started` sends a batch, and is the call that waits for it. A batch that was sent is never lost."""
    waiting = next(started, None)
    while waiting:
        try:
            following = next(started, None)
        except Exception:
            yield from waiting()
            raise
        yield from waiting()
        waiting = following
