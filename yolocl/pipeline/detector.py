"""From images in memory to their detections, on one device or several."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from functools import partial

import numpy as np

from yolocl.engine.interface import Batch
from yolocl.graph.network import Floats
from yolocl.media.images import ImageLike, as_frame
from yolocl.pipeline.batching import in_batches, one_ahead
from yolocl.pipeline.options import DetectOptions, box_settings, tile_size
from yolocl.pipeline.placing import PlacedImage, detection_placer, place_image
from yolocl.pipeline.runner import Runner, Size
from yolocl.pipeline.threads import OrderedMap
from yolocl.pipeline.tiling import merge_views, plan_views
from yolocl.results.boxes import to_detections
from yolocl.results.detections import Detections
from yolocl.util.resources import usable_cores

_LONG_LIST_BATCHES, _LONG_LIST_IMAGES = 8, 32  # from which on threads repay their start
_CORES_TO_FILL_A_BUS = 12
_CANDIDATES_FOR_PARALLEL_NMS = 10_000


class Detector:
    """One way of detecting. Several threads may share it: each call goes to the device that has the fewest."""

    def __init__(self, runners: Sequence[Runner], options: DetectOptions) -> None:
        self.runner, self.devices, self.options = runners[0], len(runners), options
        self.settings, self.tile = box_settings(self.runner, options), tile_size(self.runner, options.tile)
        self._place = partial(place_image, self.runner, detection_placer(self.settings.letterbox))
        # Tiles are merged with all classes in view, since a piece under another name must be seen to be dropped.
        self._of_a_view = self.settings._replace(classes=None) if self.tile and not options.agnostic else self.settings
        self._calls = dict.fromkeys(runners, 0)
        self._lock, self._in_nms = threading.Lock(), threading.Lock()

    def with_options(self, options: DetectOptions) -> Detector:
        """On the same devices, whose load the two count together."""
        other = Detector(list(self._calls), options)
        other._calls, other._lock, other._in_nms = self._calls, self._lock, self._in_nms
        return other

    @property
    def batches_in_flight(self) -> int:
        """One runs while another goes through NMS. A card with memory of its own needs two more, for uploading."""
        return sum(4 if _is_a_card(runner) else 2 for runner in self._calls)

    @property
    def takes_yuv(self) -> bool:
        return not self.tile and all(runner.takes_yuv for runner in self._calls)

    def detect(self, images: Sequence[ImageLike]) -> list[Detections]:
        """Any number of images, in the caller's thread."""
        with self._least_busy() as runner:
            if self.tile:
                return [self._tiled(runner, image, self.tile) for image in images]
            if len(images) == 1:
                return self._start(runner, [self._place(images[0])])()
            return list(self._in_turn(runner, images, lasting=True))

    def stream(self, images: Iterable[ImageLike]) -> Iterator[Detections]:
        """Lazily and in order. A generator is read one batch ahead, and only by the caller's thread."""
        if self.tile:
            return (self.detect([image])[0] for image in images)
        if not isinstance(images, list | tuple | np.ndarray):
            return self._in_turn(self.runner, images, lasting=False)
        if len(images) < max(_LONG_LIST_BATCHES * self.runner.batch, _LONG_LIST_IMAGES):
            return self._in_turn(self.runner, images, lasting=True)
        return self._in_threads(list(images))

    def detect_tensor(self, x: Floats, image_size: Size) -> Detections:
        return self._submit(self.runner, x, [image_size])()[0]

    def warm_up(self) -> None:
        """Drivers finish building a kernel when it is first run."""
        for runner in self._calls:
            self._start(runner, [self._place(np.zeros((480, 640, 3), np.uint8))] * runner.batch)()

    def _in_turn(self, runner: Runner, images: Iterable[ImageLike], *, lasting: bool) -> Iterator[Detections]:
        batches = in_batches(map(self._place, images), runner.batch, lasting=lasting)
        return one_ahead(self._start(runner, batch) for batch in batches)

    def _in_threads(self, images: list[ImageLike]) -> Iterator[Detections]:
        def run(batch: list[PlacedImage]) -> list[Detections]:
            return self._start(self.runner, batch)()

        with ExitStack() as stages:
            placed: Iterator[PlacedImage] = map(self._place, images)
            if self.runner.opencv_resize or not isinstance(
                images[0], np.ndarray
            ):  # there is decoding or scaling to share
                placed = stages.enter_context(closing(OrderedMap(self._place, images, usable_cores(), usable_cores())))
            batches, in_flight = in_batches(placed, self.runner.batch, lasting=True), self.batches_in_flight
            if _is_a_card(self.runner):  # each batch is copied by one core
                in_flight = max(in_flight, min(usable_cores() * 3 // 4, _CORES_TO_FILL_A_BUS))
            for results in stages.enter_context(closing(OrderedMap(run, batches, in_flight, in_flight + 1))):
                yield from results

    def _start(self, runner: Runner, batch: list[PlacedImage]) -> Callable[[], list[Detections]]:
        return self._submit(runner, [image.frame for image in batch], [image.size for image in batch])

    def _submit(self, runner: Runner, batch: Batch, sizes: list[Size]) -> Callable[[], list[Detections]]:
        """Sends a batch, and gives the call that waits for its results."""
        pending = runner.engine().submit(batch, self.settings.thresh)

        def finish() -> list[Detections]:
            candidates = pending()
            # NumPy lets go of Python's lock in each of NMS's many short calls. Two threads would hand it to and fro.
            with self._in_nms if len(candidates) < _CANDIDATES_FOR_PARALLEL_NMS else nullcontext():
                return to_detections(candidates, sizes, self._of_a_view, runner.network, runner.names, runner.name)

        return finish

    def _tiled(self, runner: Runner, image: ImageLike, tile: Size) -> Detections:
        pixels = as_frame(image, runner.image_channels())
        views = plan_views((pixels.shape[1], pixels.shape[0]), tile)
        parts = (pixels[top:bottom, left:right] for left, top, right, bottom in views)
        results = list(self._in_turn(runner, parts, lasting=True))
        found = merge_views(views, results, agnostic=self.settings.agnostic, weak=self.options.tile_weak)
        return found if self.settings.classes is None else found[np.isin(found.class_id, self.settings.classes)]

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


def _is_a_card(runner: Runner) -> bool:
    return runner.backend.device is not None and not runner.backend.device.shares_host_memory
