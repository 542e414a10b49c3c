"""From requests' images to their detections, for one model.

A thread decodes an image, and if the device has a free slot, runs whatever is decoded by then. So requests that arrive
together run as a batch, and one that comes alone waits neither for company nor for another thread.
"""

from __future__ import annotations

import itertools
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
        self._changed = threading.Condition()  # guards the next four
        self._decoded: deque[tuple[_Job, Pixels]] = deque()
        self._held_bytes, self._free_slots, self._closed = 0, detector.batches_in_flight, False
        self._threads = [
            threading.Thread(target=self._work, daemon=True) for _ in range(usable_cores() + self._free_slots)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, decode: Callable[[], Pixels], detector: Detector) -> Future[Detections]:
        """`detector` is this one's, with the request's options. A job that is cancelled in time is never run."""
        self._encoded.put(job := _Job(decode, detector))
        return job.outcome

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._encoded.put(None)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _work(self) -> None:
        while self._decode(self._encoded.get()):
            while self._run_next():
                pass
        self._encoded.put(None)

    def _decode(self, job: _Job | None) -> bool:
        """False at the end."""
        with self._changed:
            self._changed.wait_for(lambda: self._held_bytes < BATCH_BYTES or self._closed)
        if job is None or self._closed:
            return False
        if job.outcome.cancelled():
            return True
        try:
            pixels = job.decode()
        except Exception as error:
            if job.outcome.set_running_or_notify_cancel():
                job.outcome.set_exception(error)
        else:
            with self._changed:
                self._decoded.append((job, pixels))
                self._held_bytes += pixels.nbytes
        return True

    def _run_next(self) -> bool:
        """The oldest job, and others with the same options. If no slot is free, the thread that frees one will."""
        with self._changed:
            if self._closed or not (self._decoded and self._free_slots):
                return False
            first = self._decoded[0][0].detector
            room = 1 if first.tile else first.runner.batch  # a picture's tiles are a batch
            batch = dict(
                itertools.islice(
                    ((job, pixels) for job, pixels in self._decoded if job.detector.options == first.options), room
                )
            )
            self._decoded = deque(entry for entry in self._decoded if entry[0] not in batch)
            self._held_bytes -= sum(pixels.nbytes for pixels in batch.values())
            self._free_slots -= 1
            self._changed.notify_all()
        if wanted := [(job, pixels) for job, pixels in batch.items() if job.outcome.set_running_or_notify_cancel()]:
            self._run_batch(wanted)
        with self._changed:
            self._free_slots += 1
        return True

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
