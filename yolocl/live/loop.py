"""The threads that read cameras and run the model."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence

from yolocl.errors import InputError
from yolocl.live.feed import CapturedFrame, Feed, LiveResult
from yolocl.media.images import Pixels
from yolocl.pipeline.detector import Detector

FIRST_RETRY_SECONDS = 0.5
LONGEST_RETRY_SECONDS = 10.0

_log = logging.getLogger("yolocl")


class LiveLoop:
    """Runs during a `with` block, whose end raises the first error of any thread.

    `on_result` is called for every processed frame, one call at a time and in order. `limit` is for each camera.
    """

    def __init__(
        self,
        feeds: Sequence[Feed],
        detector: Detector,
        on_result: Callable[[Feed, LiveResult], None],
        limit: int | None,
    ) -> None:
        self.stopped = threading.Event()
        self._feeds, self._detector, self._on_result, self._limit = feeds, detector, on_result, limit
        self._changed = threading.Condition()  # guards the next five
        self._newest: dict[Feed, CapturedFrame] = {}
        self._taken = dict.fromkeys(feeds, 0)
        self._capturing = set(feeds)
        self._batches_taken = self._batches_done = 0
        self._threads: list[threading.Thread] = []
        self._errors: list[BaseException] = []

    def __enter__(self) -> LiveLoop:
        for _ in range(self._detector.devices):
            self.start(self._infer)
        for feed in self._feeds:
            self.start(self._capture, feed)
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        for thread in self._threads:
            thread.join()
        if self._errors:
            raise self._errors[0]

    def start(self, work: Callable[..., None], *arguments: object) -> None:
        """Runs work that ends soon after `stopped` is set. If it fails, everything stops."""

        def guarded() -> None:
            try:
                work(*arguments)
            except BaseException as error:
                self._errors.append(error)
                self.stop()

        self._threads.append(threading.Thread(target=guarded, daemon=True))
        self._threads[-1].start()

    def stop(self) -> None:
        with self._changed:
            self.stopped.set()
            self._changed.notify_all()

    def _capture(self, feed: Feed) -> None:
        first = None
        try:
            for number, pixels in enumerate(self._frames(feed)):
                now = time.monotonic()
                first = first or now
                with self._changed:
                    if feed not in self._capturing:
                        break
                    self._newest[feed] = CapturedFrame(pixels, number, now - first, time.time(), now)
                    self._changed.notify_all()
        finally:
            feed.camera.close()
            feed.connected = False
        with self._changed:
            self._capturing.discard(feed)
            self._changed.notify_all()

    def _frames(self, feed: Feed) -> Iterator[Pixels]:
        """A camera that fails at first is an error. One that has worked is tried again for ever."""
        camera = feed.camera
        camera.open()
        pause, worked = FIRST_RETRY_SECONDS, False
        while True:
            for pixels in camera.frames(self.stopped.wait):
                if worked and not feed.connected:
                    _log.info(f"{camera.label}: reconnected")
                pause, worked, feed.connected = FIRST_RETRY_SECONDS, True, True
                yield pixels
            if camera.ends or self.stopped.is_set():
                return
            if not worked:
                raise InputError(f"{camera.label}: it answers, but gives no pictures")
            feed.disconnect()
            camera.close()
            while True:
                _log.info(f"{camera.label}: no picture; trying again in {pause:g} s")
                if self.stopped.wait(pause):
                    return
                pause = min(2 * pause, LONGEST_RETRY_SECONDS)
                try:
                    camera.open()
                    break
                except InputError:
                    continue

    def _infer(self) -> None:
        while taken := self._take_batch():
            turn, newest = taken
            results = self._detector.detect([captured.pixels for captured in newest.values()])
            if not self._await_turn(turn):
                return
            for (feed, captured), found in zip(newest.items(), results, strict=True):
                self._on_result(feed, feed.publish(captured, found))
            with self._changed:
                self._batches_done += 1
                self._changed.notify_all()

    def _take_batch(self) -> tuple[int, dict[Feed, CapturedFrame]] | None:
        """The newest frame of each camera that has one, and the batch's place in the order. None at the end."""
        with self._changed:
            while not self._newest and not self.stopped.is_set():
                if not self._capturing and self._batches_done == self._batches_taken:
                    self.stop()
                else:
                    self._changed.wait()
            if self.stopped.is_set():
                return None
            newest, self._newest = self._newest, {}
            for feed in newest:
                self._taken[feed] += 1
                if self._taken[feed] == self._limit:
                    self._capturing.discard(feed)
            self._batches_taken += 1
            return self._batches_taken - 1, newest

    def _await_turn(self, turn: int) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._batches_done == turn or self.stopped.is_set())
            return self._batches_done == turn
