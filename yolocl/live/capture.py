"""Keeps one camera going."""

from __future__ import annotations

import threading
import time
from collections.abc import Generator

from yolocl.errors import InputError
from yolocl.live.feed import CapturedFrame, Feed, StateChange
from yolocl.util.progress import timed_note

FIRST_RETRY_SECONDS = 0.5
LONGEST_RETRY_SECONDS = 10.0


def capture(
    feed: Feed, stopped: threading.Event, *, keep_trying: bool
) -> Generator[CapturedFrame | StateChange, None, None]:
    """A camera that has worked is tried again for ever. One that fails at first is an error, unless `keep_trying`."""
    camera, pause, received = feed.camera, FIRST_RETRY_SECONDS, 0
    first: float | None = None

    def change(problem: str | None) -> StateChange:
        feed.problem = problem
        timed_note(f"{feed.name}: down, and is tried again: {problem}" if problem else f"{feed.name}: up again")
        return StateChange(problem, 0.0 if first is None else time.monotonic() - first, time.time())

    while True:
        try:
            camera.open()
            for pixels in camera.frames(stopped.wait):
                if feed.problem:
                    yield change(None)
                now = time.monotonic()
                first, pause, feed.connected = first or now, FIRST_RETRY_SECONDS, True
                yield CapturedFrame(pixels, received + camera.skipped, now - first, time.time(), now)
                received += 1
            if camera.ends or stopped.is_set():
                return
            raise InputError(f"{camera.label}: " + ("no picture" if received else "it answers, but gives no pictures"))
        except InputError as error:
            if (received and camera.ends) or not (received or keep_trying):
                raise
            feed.connected = False
            if not feed.problem and not stopped.is_set():
                yield change(str(error).removeprefix(f"{camera.label}: "))
        finally:
            feed.connected = False
            camera.close()
        if stopped.wait(pause):
            return
        pause = min(2 * pause, LONGEST_RETRY_SECONDS)
