"""The cameras and the model here move only when told to, so nothing depends on the clock."""

import queue
import threading

import pytest

from tests.support.videos import wait_until
from yolocl.live.feed import Feed
from yolocl.live.loop import LiveLoop


class SteppedCamera:
    label, ends, skipped = "stepped", True, 0

    def __init__(self):
        self._frames = queue.Queue()
        self.open = self.close = self.ask_permission = lambda: None

    def give(self, *frames):
        for frame in frames:
            self._frames.put(frame)
        self._frames.join()

    def end(self):
        self._frames.put(None)

    def frames(self, _):
        while frame := self._frames.get(timeout=60):
            yield frame
            self._frames.task_done()


class HeldDetector:
    def __init__(self, devices=1):
        self.devices, self.batches, self.gates = devices, [], [threading.Event() for _ in range(3)]

    def detect(self, frames):
        self.batches.append(frames)
        assert self.gates[len(self.batches) - 1].wait(60)
        return frames


def test_the_newest_frames_of_all_cameras_make_one_batch():
    a, b, detector, results = SteppedCamera(), SteppedCamera(), HeldDetector(), []
    with LiveLoop([Feed(a), Feed(b)], detector, lambda _, result: results.append(result.captured.number), None) as loop:
        a.give("a0")
        wait_until(lambda: detector.batches)
        a.give("a1", "a2", "a3")
        b.give("b0", "b1")
        for release in (a.end, b.end, *(gate.set for gate in detector.gates)):
            release()
        assert loop.stopped.wait(60)
    assert (detector.batches, results) == ([["a0"], ["a3", "b1"]], [0, 3, 1])


def test_a_faster_device_does_not_overtake():
    camera, detector, results = SteppedCamera(), HeldDetector(devices=2), []
    with LiveLoop([Feed(camera)], detector, lambda _, result: results.append(result.found), None) as loop:
        for count, frame in enumerate(("slow", "fast"), 1):
            camera.give(frame)
            wait_until(lambda count=count: len(detector.batches) == count)
        camera.end()
        detector.gates[1].set()
        assert not loop.stopped.wait(0.05)
        detector.gates[0].set()
        assert loop.stopped.wait(60)
    assert results == ["slow", "fast"]


def test_an_error_in_a_thread_ends_the_loop():
    camera, detector = SteppedCamera(), HeldDetector()
    detector.gates[0].set()
    with pytest.raises(ZeroDivisionError), LiveLoop([Feed(camera)], detector, lambda *_: 1 / 0, None) as loop:
        camera.give("frame")
        assert loop.stopped.wait(60)
        camera.end()
