"""Whole jobs with yolov4-tiny and no flags, each timed beside the host's own limit for it."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import yolocl
from comparison import host_limits
from yolocl.media.images import Pixels, as_frame, scale_frame
from yolocl.runtime.choice import choose_device
from yolocl.util.opencv import opencv
from yolocl.util.paths import data_folder
from yolocl.util.resources import usable_cores

_SIZE = 1280, 720
_BATCH, _BATCHES = 32, 200  # of frames in memory


@dataclass(frozen=True)
class JobRow:
    kind: str  # jobs
    setting: str
    job: str
    pictures: int
    rate: float  # pictures a second
    limit: float
    seconds: float  # from start to exit


def measure_jobs(count: int) -> Iterator[JobRow]:
    device = choose_device("")
    setting = f"{device.name}, driver {device.driver}, on a host with {usable_cores()} cores"
    photos = [scale_frame(as_frame(path, 3), *_SIZE) for path in sorted(data_folder("samples").glob("*.jpg"))]

    def row(job: str, own: Iterable[object], limit: Iterable[object]) -> JobRow:
        times = arrivals(own)
        return JobRow("jobs", setting, job, len(times) - 2, steady_rate(times), steady_rate(arrivals(limit)), times[-1])

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        images, clip = _write_inputs(folder, photos, count)
        deque(_detect(folder, clip.name, "--end", "1", "--no-save"), 0)  # compiles the kernels
        yield row("folder", _detect(folder, "in", "--no-save"), host_limits.read_images(images))
        yield row("folder, with copies", _detect(folder, "in"), host_limits.copy_images(images, folder / "copies"))
        yield row("video", _detect(folder, clip.name, "--no-save"), host_limits.read_video(clip))
        yield row(
            "video, with a copy", _detect(folder, clip.name), host_limits.copy_video(clip, folder / "b.mp4", _SIZE)
        )
    if device.kind == "gpu":
        frames = [photos[index % len(photos)].copy() for index in range(2 * _BATCH)] * (_BATCHES // 2)
        with yolocl.load(precision="fp16", batch=_BATCH) as model:
            model.detect_batch(frames[:_BATCH])
            uploads = host_limits.upload(device.handle, frames[0].nbytes, _BATCH, _BATCHES)
            yield row("frames in memory, fp16", model.detect_stream(frames), uploads)


def arrivals(results: Iterable[object]) -> list[float]:
    """Seconds from the start: 0, then when each result came, then when the job was over."""
    start = time.perf_counter()
    return [0.0, *(time.perf_counter() - start for _ in results), time.perf_counter() - start]


def steady_rate(times: list[float]) -> float:
    """From the 10% mark to the very end."""
    count = len(times) - 2
    return (count - count // 10) / (times[-1] - times[count // 10])


def _write_inputs(folder: Path, photos: list[Pixels], count: int) -> tuple[list[Path], Path]:
    """A folder of JPEGs, and a video that pans across each photograph in turn."""
    (folder / "in").mkdir()
    images, clip = [folder / "in" / f"{index}.jpg" for index in range(count)], folder / "clip.mp4"
    files = [bytes(opencv().imencode(".jpg", photo)[1]) for photo in photos]
    for index, path in enumerate(images):
        path.write_bytes(files[index % len(files)])

    def frame(index: int) -> object:
        return host_limits.to_yuv(np.roll(photos[index * len(photos) // count], index, axis=1))

    deque(host_limits.write_video(clip, host_limits.on_all_cores(frame, range(count)), _SIZE), 0)
    return images, clip


def _detect(folder: Path, *words: str) -> Iterator[bytes]:
    command = [sys.executable, "-m", "yolocl", "detect", *words, "--quiet", "--json", "-"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as child:
        yield from child.stdout or ()
    if child.returncode:
        raise SystemExit(f"error: `yolocl detect {' '.join(words)}` failed")
