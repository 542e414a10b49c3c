"""The threads that read cameras and run the model."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

from yolocl.errors import InputError
from yolocl.live.capture import capture
from yolocl.live.feed import CapturedFrame, Feed, LiveResult, StateChange
from yolocl.pipeline.detector import Detector

_PATIENCE_SECONDS = 0.4  # at the end, for a silent camera or a long batch


class LiveLoop:
    """Runs during a `with` block, whose end raises the first error of any thread.

    `on_result` is called for every processed frame, and `on_change` when a camera goes down or comes up again: one call
    at a time, in each camera's order, and none after the block. `limit` is of frames, for each camera.
    """

    def __init__(
        self,
        feeds: Sequence[Feed],
        detector: Detector,
        on_result: Callable[[Feed, LiveResult], None],
        limit: int | None,
        on_change: Callable[[Feed, StateChange], None] = lambda *_: None,
        *,
        keep_trying: bool = False,
    ) -> None:
        self.stopped = threading.Event()
        self._feeds, self._detector, self._limit, self._keep_trying = feeds, detector, limit, keep_trying
        self._on_result, self._on_change = on_result, on_change
        self._changed = threading.Condition()  # guards the next five
        self._newest: dict[Feed, CapturedFrame] = {}
        self._taken = dict.fromkeys(feeds, 0)
        self._capturing = set(feeds)
        self._batches_taken = self._batches_done = 0
        self._reporting, self._ended = threading.Lock(), False
        self._threads: dict[threading.Thread, bool] = {}  # whether each must be waited for
        self._errors: list[BaseException] = []

    def __enter__(self) -> LiveLoop:
        for feed in self._feeds:
            with suppress(*(InputError,) if self._keep_trying else ()):
                feed.camera.ask_permission()
        for _ in range(self._detector.devices):
            self.start(self._infer, awaited=False)
        for feed in self._feeds:
            self.start(self._capture, feed, awaited=False)
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for thread, awaited in self._threads.items():
            thread.join(None if awaited else max(0, deadline - time.monotonic()))
        held = self._reporting.acquire(timeout=_PATIENCE_SECONDS)  # a full pipe may keep it for ever
        self._ended = True
        if held:
            self._reporting.release()
        if self._errors:
            raise self._errors[0]

    def start(self, work: Callable[..., None], *arguments: object, awaited: bool = True) -> None:
        """Runs work that ends soon after `stopped` is set. If it fails, everything stops."""

        def guarded() -> None:
            try:
                work(*arguments)
            except BaseException as error:
                self._errors.append(error)
                self.stop()

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        self._threads[thread] = awaited

    def stop(self) -> None:
        with self._changed:
            self.stopped.set()
            self._changed.notify_all()

    def _capture(self, feed: Feed) -> None:
        with closing(capture(feed, self.stopped, keep_trying=self._keep_trying)) as arrivals:
            for arrival in arrivals:
                if isinstance(arrival, StateChange):
                    self._report_change(feed, arrival)
                with self._changed:
                    if feed not in self._capturing:
                        break
                    if isinstance(arrival, CapturedFrame):
                        self._newest[feed] = arrival
                        self._changed.notify_all()
        with self._changed:
            self._capturing.discard(feed)
            self._changed.notify_all()

    def _report_change(self, feed: Feed, change: StateChange) -> None:
        if change.problem:  # it comes after the results of the camera's last frames
            with self._changed:
                self._changed.wait_for(lambda: feed not in self._newest or self.stopped.is_set())
                taken = self._batches_taken
                self._changed.wait_for(lambda: self._batches_done >= taken or self.stopped.is_set())
        with self._reporting:
            if not self._ended:
                feed.interrupt()
                self._on_change(feed, change)

    def _infer(self) -> None:
        while taken := self._take_batch():
            turn, newest = taken
            results = self._detector.detect([captured.pixels for captured in newest.values()])
            if not self._await_turn(turn):
                return
            with self._reporting:
                for (feed, captured), found in () if self._ended else zip(newest.items(), results, strict=True):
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
            self._changed.notify_all()
            return self._batches_taken - 1, newest

    def _await_turn(self, turn: int) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._batches_done == turn or self.stopped.is_set())
            return self._batches_done == turn
