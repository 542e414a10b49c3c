"""What is known now about one camera: its state, and its newest result."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from yolocl.media.cameras import Camera
from yolocl.media.drawing import PLAIN, DrawingStyle, draw_detections
from yolocl.media.images import Pixels, encode_image
from yolocl.results.detections import Detections
from yolocl.tracking.scene import NO_SCENE, Scene, SceneState

_RESULTS_IN_FPS = 30


class CapturedFrame(NamedTuple):
    pixels: Pixels
    number: int  # among all that the camera gave, processed or not
    time: float  # in seconds from the camera's first frame
    unix_time: float
    clock: float  # of time.monotonic


class StateChange(NamedTuple):
    """A camera has gone down, or come up again."""

    problem: str | None  # None if it is up
    time: float
    unix_time: float


@dataclass
class LiveResult:
    """Its pictures are made by the first viewer that wants them, and never by the model's thread."""

    captured: CapturedFrame
    found: Detections
    delay_ms: float
    fps: float
    scene: SceneState = NO_SCENE
    style: DrawingStyle = PLAIN

    def __post_init__(self) -> None:
        self._picture: Pixels | None = None
        self._jpeg: bytes | None = None
        self._lock = threading.RLock()

    def picture(self) -> Pixels:
        with self._lock:
            if self._picture is None:
                self._picture = draw_detections(self.captured.pixels, self.found, self.style, self.scene.overlay)
            return self._picture

    def jpeg(self) -> bytes:
        with self._lock:
            self._jpeg = self._jpeg or encode_image(self.picture(), ".jpg")
            return self._jpeg


class Feed:
    """`scene` and `style` are set once the model is loaded."""

    def __init__(self, camera: Camera, name: str | None = None) -> None:
        self.camera, self.name = camera, name or camera.label
        self.scene: Scene | None = None
        self.style = PLAIN
        self.connected = False
        self.problem: str | None = None  # while it is down
        self.result: LiveResult | None = None
        self.processed = 0
        self._finish_times: deque[float] = deque(maxlen=_RESULTS_IN_FPS)
        self._listeners: list[Callable[[], object]] = []
        self._changed = threading.Condition()

    @property
    def scene_state(self) -> SceneState:
        return self.scene.state if self.scene else NO_SCENE

    def publish(self, captured: CapturedFrame, found: Detections) -> LiveResult:
        """One call at a time, in the order of the frames."""
        if self.scene:
            found = self.scene.update(found, captured.time)
        now, times = time.monotonic(), self._finish_times
        with self._changed:
            times.append(now)
            fps = (len(times) - 1) / (now - times[0]) if now > times[0] else 0.0
            self.result = LiveResult(captured, found, (now - captured.clock) * 1000, fps, self.scene_state, self.style)
            self.processed += 1
            self._changed.notify_all()
            for listener in self._listeners:
                listener()
            return self.result

    def interrupt(self) -> None:
        """In its turn among the calls of `publish`. The break that follows does not count against the FPS."""
        self._finish_times.clear()
        if self.scene:
            self.scene.interrupt()

    def result_after(self, number: int, timeout: float) -> LiveResult | None:
        """Waits for the result of another frame than this one."""
        with self._changed:
            fresh = self._changed.wait_for(lambda: self.result and self.result.captured.number != number, timeout)
            return self.result if fresh else None

    @contextmanager
    def notifying(self, listener: Callable[[], object]) -> Iterator[None]:
        """During the block, the model's thread calls it after each result."""
        with self._changed:
            self._listeners.append(listener)
        try:
            yield
        finally:
            with self._changed:
                self._listeners.remove(listener)
