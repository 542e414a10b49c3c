"""One way of detecting, on one device or several: thresholds, chosen classes and tiles."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from yolocl.api.model import Model
from yolocl.media.images import Frame
from yolocl.pipeline.tiling import merge_views, plan_views
from yolocl.results.detections import Detections


@dataclass(frozen=True)
class Settings:
    thresh: float = 0.25
    nms: float = 0.45
    nms_kind: str | None = None
    letterbox: bool | None = None
    classes: tuple[int, ...] | None = None
    tile: tuple[int, int] | None = None


class Detector:
    """Several threads may call `detect`. Each call goes to the device that has the fewest."""

    def __init__(self, models: Sequence[Model], settings: Settings) -> None:
        self.model, self.devices, self.settings = models[0], len(models), settings
        self._calls = dict.fromkeys(models, 0)
        self._lock = threading.Lock()

    def detect(self, frames: Sequence[Frame]) -> list[Detections]:
        tile, classes = self.settings.tile, self.settings.classes
        with self._least_busy() as model:
            results = [self._tiled(model, frame, tile) for frame in frames] if tile else self._run(model, frames)
        return results if classes is None else [found[np.isin(found.class_id, classes)] for found in results]

    def warm_up(self) -> None:
        """Drivers finish building a kernel when it is first run."""
        for model in self._calls:
            self._run(model, [np.zeros((480, 640, 3), np.uint8)] * model.batch)

    def _run(self, model: Model, frames: Sequence[Frame]) -> list[Detections]:
        chosen = self.settings
        return model.detect_batch(frames, chosen.thresh, chosen.nms, chosen.nms_kind, chosen.letterbox)

    def _tiled(self, model: Model, frame: Frame, tile: tuple[int, int]) -> Detections:
        views = plan_views((frame.shape[1], frame.shape[0]), tile)
        parts = [frame[top:bottom, left:right] for left, top, right, bottom in views]
        return merge_views(views, self._run(model, parts))

    @contextmanager
    def _least_busy(self) -> Iterator[Model]:
        with self._lock:
            model = min(self._calls, key=self._calls.__getitem__)
            self._calls[model] += 1
        try:
            yield model
        finally:
            with self._lock:
                self._calls[model] -= 1
