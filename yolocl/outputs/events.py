"""`--events`: into a file at once, or through a queue to a receiver that may be slow or absent."""

from __future__ import annotations

import json
import logging
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from yolocl.outputs import replacing
from yolocl.outputs.receivers import Receiver, RefusedError, Stream, receiver_at
from yolocl.outputs.records import JsonLines
from yolocl.util.progress import timed_note

MOST_WAITING = 10_000
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.25, 5.0
PATIENCE_SECONDS = 6.0  # at the end of a run, for the next event to be taken
_HURRIED_SECONDS = 0.4  # after a signal, for all of them
_SECONDS_BETWEEN_NOTES = 60.0


class EventLog(JsonLines):
    flag, kind = "--events", replacing.EVENTS


class EventQueue:
    """`add` never waits. Events go in order, each until it is taken. When too many wait, the oldest are lost."""

    def __init__(self, receiver: Receiver) -> None:
        self.lost = 0
        self._receiver = receiver
        self._changed = threading.Condition()  # guards all that follows
        self._waiting: deque[bytes] = deque()
        self._sending = self._closed = False
        self._delivered = 0
        self._failure: BaseException | None = None
        self._next_note = 0.0
        threading.Thread(target=self._deliver, daemon=True).start()

    def __enter__(self) -> EventQueue:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        """Waits for as long as events are being taken, but only briefly after an error or a signal."""
        try:
            with self._changed:
                before = None
                while before != self._delivered:
                    before = self._delivered
                    self._changed.wait_for(self._is_idle, _HURRIED_SECONDS if error else PATIENCE_SECONDS)
                    if error or self._is_idle():
                        break
        finally:
            with self._changed:
                self._closed = True
                self.lost += len(self._waiting) + self._sending
                self._changed.notify_all()
            if self.lost and not self._failure:
                events = "1 event was" if self.lost == 1 else f"{self.lost} events were"
                logging.getLogger("yolocl.unattended").warning(
                    f"warning: {events} lost on the way to {self._receiver.label}"
                )
        if self._failure and not error:
            raise self._failure

    def add(self, record: Mapping[str, Any]) -> None:
        with self._changed:
            if self._failure:
                raise self._failure
            self._waiting.append(json.dumps(record, allow_nan=False).encode())
            if len(self._waiting) > MOST_WAITING:
                self._waiting.popleft()
                self._lose(f"{MOST_WAITING} are waiting")
            self._changed.notify_all()

    def _is_idle(self) -> bool:
        return bool(self._failure) or not (self._waiting or self._sending)

    def _lose(self, cause: str) -> None:
        self.lost += 1
        if time.monotonic() >= self._next_note:
            self._next_note = time.monotonic() + _SECONDS_BETWEEN_NOTES
            timed_note(f"{self._receiver.label}: events are being lost, {self.lost} so far: {cause}")

    def _deliver(self) -> None:
        try:
            while event := self._take():
                self._send(event)
        except BaseException as error:
            with self._changed:
                self._failure = error
                self._changed.notify_all()
        finally:
            self._receiver.close()

    def _take(self) -> bytes | None:
        with self._changed:
            self._sending = False
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._waiting or self._closed)
            self._sending = not self._closed
            return None if self._closed else self._waiting.popleft()

    def _send(self, event: bytes) -> None:
        pause, label, failed = FIRST_RETRY_SECONDS, self._receiver.label, False
        while True:
            try:
                self._receiver.send(event)
                break
            except RefusedError as error:
                with self._changed:
                    self._lose(str(error))
                return
            except ConnectionError as error:
                if isinstance(error, BrokenPipeError):
                    raise
                if not failed:
                    timed_note(f"{label}: {error}; events wait, and are tried again")
            with self._changed:
                if self._changed.wait_for(lambda: self._closed, pause):
                    return
            pause, failed = min(2 * pause, LONGEST_RETRY_SECONDS), True
        self._delivered += 1
        if failed:
            timed_note(f"{label}: it takes events again")


EventSink = EventLog | EventQueue


@contextmanager
def open_events(target: str) -> Iterator[EventSink]:
    path = Path(target)
    sink: EventSink
    if "://" in target:
        sink = EventQueue(receiver_at(target))
    elif target == "-" or path.is_fifo() or path.is_char_device():
        sink = EventQueue(Stream(None if target == "-" else path))
    else:
        sink = EventLog(target)
    with sink:
        yield sink
