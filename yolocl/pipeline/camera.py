"""Results from one camera, for a caller who takes them at its own pace."""

from __future__ import annotations

import threading
import time
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import replace
from queue import Empty, SimpleQueue

from yolocl.errors import InputError
from yolocl.media.cameras import Camera
from yolocl.media.images import Pixels
from yolocl.media.video_reader import FrameSelection
from yolocl.pipeline.detector import Detector
from yolocl.results.detections import Detections

_Arrival = tuple[int, float, Pixels] | Exception | None  # a frame with its number and time, a failure, or the end


def detect_camera(camera: Camera, selection: FrameSelection, detector: Detector) -> Generator[Detections, None, None]:
    """Each result is of the newest frame, so a slow caller skips frames and never lags. Times start at the first."""
    arrivals: SimpleQueue[_Arrival] = SimpleQueue()
    stopped = threading.Event()

    def capture() -> None:
        try:
            with closing(camera):
                camera.open()
                first = None
                for number, pixels in enumerate(camera.frames(stopped.wait)):
                    now = time.monotonic()
                    first = first or now
                    if now - first >= selection.end:
                        break
                    if now - first >= selection.start and number % selection.stride == 0:
                        with suppress(Empty):
                            arrivals.get_nowait()
                        arrivals.put((number, now - first, pixels))
                else:
                    if not camera.ends:
                        raise InputError(f"{camera.label}: the camera gives no more pictures")
            arrivals.put(None)
        except Exception as error:
            arrivals.put(error)

    detector.warm_up()
    camera.ask_permission()
    thread = threading.Thread(target=capture, daemon=True)
    thread.start()
    try:
        while (arrival := arrivals.get()) is not None:
            if isinstance(arrival, Exception):
                raise arrival
            number, seconds, pixels = arrival
            yield replace(detector.detect([pixels])[0], source=camera.label, frame=number, time=seconds, image=pixels)
    finally:
        stopped.set()
        thread.join(1)  # a silent stream is left to its time-out
