"""One way of detecting, on one device or several: thresholds, chosen classes and tiles."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import get_args

import numpy as np

from yolocl.engine.interface import Batch
from yolocl.errors import InputError
from yolocl.graph.layers import NmsKind
from yolocl.media.images import ImageLike, Pixels
from yolocl.pipeline.batching import in_batches, one_ahead
from yolocl.pipeline.placing import detection_placer, place_image
from yolocl.pipeline.runner import Runner, Size
from yolocl.pipeline.tiling import merge_views, plan_views
from yolocl.results.boxes import BoxSettings, split_by_image, to_detections
from yolocl.results.detections import Detections
from yolocl.util import arguments

_NMS_KINDS = get_args(NmsKind)


@dataclass(frozen=True)
class DetectOptions:
    thresh: float = 0.25
    nms: float = 0.45
    nms_kind: str | None = None
    letterbox: bool | None = None
    classes: tuple[int, ...] | None = None
    tile: tuple[int, int] | None = None


class Detector:
    """Several threads may call `detect`. Each call goes to the device that has the fewest."""

    def __init__(self, runners: Sequence[Runner], options: DetectOptions) -> None:
        self.runner, self.devices, self.options = runners[0], len(runners), options
        self._settings = _box_settings(self.runner, options)
        self._calls = dict.fromkeys(runners, 0)
        self._lock = threading.Lock()

    def detect(self, frames: Sequence[Pixels]) -> list[Detections]:
        tile, classes = self.options.tile, self.options.classes
        with self._least_busy() as runner:
            results = (
                [self._tiled(runner, frame, tile) for frame in frames] if tile else list(self.stream(frames, runner))
            )
        return results if classes is None else [found[np.isin(found.class_id, classes)] for found in results]

    def stream(self, images: Iterable[ImageLike], runner: Runner | None = None) -> Iterator[Detections]:
        runner = runner or self.runner
        prepare = partial(place_image, runner, detection_placer(self._settings.letterbox))
        return one_ahead(self.start(batch, sizes, runner) for batch, sizes in in_batches(images, prepare, runner.batch))

    def start(self, batch: Batch, sizes: list[Size], runner: Runner | None = None) -> Callable[[], list[Detections]]:
        """Send a batch, and return the call that waits for its results."""
        pending = (runner or self.runner).engine().submit(batch, self._settings.thresh)

        def finish() -> list[Detections]:
            images = zip(split_by_image(pending(), len(sizes)), sizes, strict=True)
            network, names = self.runner.network, self.runner.names
            return [to_detections(rows, size, self._settings, network, names) for rows, size in images]

        return finish

    def warm_up(self) -> None:
        """Drivers finish building a kernel when it is first run."""
        for runner in self._calls:
            list(self.stream([np.zeros((480, 640, 3), np.uint8)] * runner.batch, runner))

    def _tiled(self, runner: Runner, frame: Pixels, tile: tuple[int, int]) -> Detections:
        views = plan_views((frame.shape[1], frame.shape[0]), tile)
        parts = [frame[top:bottom, left:right] for left, top, right, bottom in views]
        return merge_views(views, list(self.stream(parts, runner)))

    @contextmanager
    def _least_busy(self) -> Iterator[Runner]:
        with self._lock:
            runner = min(self._calls, key=self._calls.__getitem__)
            self._calls[runner] += 1
        try:
            yield runner
        finally:
            with self._lock:
                self._calls[runner] -= 1


def _box_settings(runner: Runner, options: DetectOptions) -> BoxSettings:
    if not runner.network.heads:
        raise InputError(f"{runner.name} has no detection head. Use classify or forward.")
    head, kind, letterbox = runner.network.heads[-1], options.nms_kind, options.letterbox
    if letterbox is not None and not (isinstance(letterbox, int | np.bool_) and letterbox in (0, 1)):
        raise InputError(f"letterbox must be True, False or None, not {letterbox!r}")
    return BoxSettings(
        arguments.fraction("thresh", options.thresh),
        arguments.fraction("nms", options.nms),
        head.nms_kind if kind is None else arguments.one_of("nms_kind", kind, _NMS_KINDS),
        head.nms_beta,
        runner.network.letterbox if letterbox is None else bool(letterbox),
    )
