"""The most that a host allows a job: only its decoding, encoding or uploading, on all cores, without yolocl."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyopencl as cl

from yolocl.media.containers import pyav
from yolocl.util.resources import usable_cores

_RATE = 30  # frames a second


def read_images(paths: Sequence[Path]) -> Iterator[object]:
    return on_all_cores(lambda path: np.shape(cv2.imread(str(path))), paths)  # type: ignore[arg-type]


def copy_images(paths: Sequence[Path], folder: Path) -> Iterator[object]:
    folder.mkdir()
    return on_all_cores(lambda path: cv2.imwrite(str(folder / path.name), cv2.imread(str(path))), paths)  # type: ignore[arg-type]


def read_video(path: Path, then: Callable[[Any], object] = np.shape) -> Iterator[object]:
    """`then` is given each frame in BGR, in a worker."""
    with pyav().open(str(path)) as video:
        video.streams.video[0].codec_context.thread_type = "AUTO"
        yield from on_all_cores(lambda frame: then(frame.to_ndarray(format="bgr24")), video.decode(video=0))


def copy_video(path: Path, copy: Path, size: tuple[int, int]) -> Iterator[None]:
    return write_video(copy, read_video(path, to_yuv), size)


def write_video(path: Path, frames: Iterable[Any], size: tuple[int, int]) -> Iterator[None]:
    """With x264's veryfast at its default CRF, 23."""
    with pyav().open(str(path), "w") as video:
        stream = video.add_stream("libx264", _RATE, {"preset": "veryfast"}, width=size[0], height=size[1])
        stream.codec_context.thread_type = "AUTO"
        for number, frame in enumerate(frames):
            frame.pts, frame.time_base = number, Fraction(1, _RATE)
            yield video.mux(stream.encode(frame))
        video.mux(stream.encode())


def to_yuv(pixels: Any) -> Any:
    return pyav().VideoFrame.from_ndarray(pixels, "bgr24").reformat(format="yuv420p")


def upload(device: cl.Device, frame_bytes: int, batch: int, batches: int) -> Iterator[None]:
    """Frames that already lie in pinned memory, a batch in each copy."""
    context, size = cl.Context([device]), batch * frame_bytes
    queue, map_buffer = cl.CommandQueue(context), cl.enqueue_map_buffer
    pinned, target = (cl.Buffer(context, flags, size) for flags in (cl.mem_flags.ALLOC_HOST_PTR, 0))
    host = map_buffer(queue, pinned, cl.map_flags.WRITE, 0, (size,), np.uint8)[0]  # type: ignore
    for _ in range(batches):
        cl.enqueue_copy(queue, target, host)
        yield from [None] * batch


def on_all_cores(work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    cores = usable_cores()
    with ThreadPoolExecutor(cores) as pool:
        running: deque[Future[Any]] = deque()
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > 4 * cores:
                yield running.popleft().result()
        for future in running:
            yield future.result()
