"""What is known now about one camera: its newest frame, and its newest result."""

from __future__ import annotations

import threading
import time
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from yolocl.media.cameras import Camera
from yolocl.media.drawing import draw_detections
from yolocl.media.images import Pixels, encode_image
from yolocl.results.detections import Detections

_RESULTS_IN_FPS = 30


class CapturedFrame(NamedTuple):
    pixels: Pixels
    number: int  # among all that the camera gave, processed or not
    time: float  # in seconds from the camera's first frame
    unix_time: float
    clock: float  # of time.monotonic


@dataclass
class LiveResult:
    """Its pictures are made by the first viewer that wants them, and never by the model's thread."""

    captured: CapturedFrame
    found: Detections
    delay_ms: float
    fps: float

    def __post_init__(self) -> None:
        self._picture: Pixels | None = None
        self._jpeg: bytes | None = None
        self._lock = threading.RLock()

    def picture(self) -> Pixels:
        with self._lock:
            if self._picture is None:
                self._picture = draw_detections(self.captured.pixels, self.found)
            return self._picture

    def jpeg(self) -> bytes:
        with self._lock:
            self._jpeg = self._jpeg or encode_image(self.picture(), ".jpg")
            return self._jpeg


class Feed:
    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        self.connected = False
        self.result: LiveResult | None = None
        self.processed = 0
        self._finish_times: deque[float] = deque(maxlen=_RESULTS_IN_FPS)
        self._changed = threading.Condition()

    def publish(self, captured: CapturedFrame, found: Detections) -> LiveResult:
        now, times = time.monotonic(), self._finish_times
        with self._changed:
            times.append(now)
            fps = (len(times) - 1) / (now - times[0]) if now > times[0] else 0.0
            self.result = LiveResult(captured, found, (now - captured.clock) * 1000, fps)
            self.processed += 1
            self._changed.notify_all()
            return self.result

    def disconnect(self) -> None:
        """The break that follows does not count against the FPS."""
        with self._changed:
            self.connected = False
            self._finish_times.clear()

    def result_after(self, number: int, timeout: float) -> LiveResult | None:
        """Waits for the result of another frame than this one."""
        with self._changed:
            fresh = self._changed.wait_for(lambda: self.result and self.result.captured.number != number, timeout)
            return self.result if fresh else None
