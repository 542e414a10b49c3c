"""From requests' images to their detections, for one model.

    decode, on every core -> wait for the device -> run

A free device takes whatever is waiting. So requests that arrive together run as a batch, and none waits for company.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from queue import SimpleQueue

from yolocl.errors import InputError
from yolocl.media.images import Pixels
from yolocl.pipeline.batching import BATCH_BYTES
from yolocl.pipeline.detector import Detector
from yolocl.results.detections import Detections
from yolocl.util.resources import usable_cores

_PATIENCE_SECONDS = 0.3  # at the end, for a batch that is running


@dataclass(eq=False)
class _Job:
    decode: Callable[[], Pixels]
    detector: Detector
    outcome: Future[Detections] = field(default_factory=Future)


class Batcher:
    """`on_batch` is told the size of each. It must be closed."""

    def __init__(self, detector: Detector, on_batch: Callable[[int], object]) -> None:
        self.detector, self._on_batch = detector, on_batch
        self.problem: str | None = None  # if the last batch failed through no fault of its images
        self._encoded: SimpleQueue[_Job | None] = SimpleQueue()
        self._lock = threading.Lock()  # guards the next three
        self._decoded: deque[tuple[_Job, Pixels]] = deque()
        self._held_bytes, self._closed = 0, False
        self._has_work, self._has_room = threading.Condition(self._lock), threading.Condition(self._lock)
        works = [self._decode] * usable_cores() + [self._run] * detector.batches_in_flight
        self._threads = [threading.Thread(target=work, daemon=True) for work in works]
        for thread in self._threads:
            thread.start()

    def submit(self, decode: Callable[[], Pixels], detector: Detector) -> Future[Detections]:
        """`detector` is this one's, with the request's options. A job that is cancelled in time is never run."""
        self._encoded.put(job := _Job(decode, detector))
        return job.outcome

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._has_work.notify_all()
            self._has_room.notify_all()
        self._encoded.put(None)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _decode(self) -> None:
        while job := self._encoded.get():
            with self._lock:
                self._has_room.wait_for(lambda: self._held_bytes < BATCH_BYTES or self._closed)
            if not (job.outcome.cancelled() or self._closed):
                self._decode_one(job)
            del job  # or an idle thread would hold an image
        self._encoded.put(None)

    def _decode_one(self, job: _Job) -> None:
        try:
            pixels = job.decode()
        except Exception as error:
            if job.outcome.set_running_or_notify_cancel():
                job.outcome.set_exception(error)
            return
        with self._lock:
            self._decoded.append((job, pixels))
            self._held_bytes += pixels.nbytes
            self._has_work.notify()

    def _run(self) -> None:
        while (batch := self._take()) is not None:
            if batch:
                self._run_batch(batch)
            del batch

    def _take(self) -> list[tuple[_Job, Pixels]] | None:
        """The oldest job, and others with the same options. None at the end."""
        with self._lock:
            self._has_work.wait_for(lambda: self._decoded or self._closed)
            if self._closed:
                return None
            first = self._decoded[0][0].detector
            room = 1 if first.tile else first.runner.batch  # a picture's tiles are a batch
            batch: list[tuple[_Job, Pixels]] = []
            others: deque[tuple[_Job, Pixels]] = deque()
            for entry in self._decoded:
                fits = len(batch) < room and entry[0].detector.options == first.options
                (batch if fits else others).append(entry)
            self._decoded = others
            self._held_bytes -= sum(pixels.nbytes for _, pixels in batch)
            self._has_room.notify_all()
        return [entry for entry in batch if entry[0].outcome.set_running_or_notify_cancel()]

    def _run_batch(self, batch: list[tuple[_Job, Pixels]]) -> None:
        """If the model refuses a batch, finds the images at fault by trying each alone."""
        try:
            results = batch[0][0].detector.detect([pixels for _, pixels in batch])
        except Exception as error:
            if len(batch) > 1:
                for entry in batch:
                    self._run_batch([entry])
                return
            if not isinstance(error, InputError):
                self.problem = str(error) or type(error).__name__
            batch[0][0].outcome.set_exception(error)
            return
        self.problem = None
        self._on_batch(len(batch))
        for (job, _), found in zip(batch, results, strict=True):
            job.outcome.set_result(found)
