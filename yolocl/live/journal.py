"""Writes down what the cameras saw: `--json`, `--events`, and the latest events for the web page."""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import replace

from yolocl.live.feed import Feed, LiveResult, StateChange
from yolocl.live.segments import Segments
from yolocl.outputs.events import EventSink
from yolocl.outputs.records import JsonLines, RecordFile
from yolocl.tracking.counting import Event
from yolocl.tracking.scene import event_record
from yolocl.util.numbers import rounded

_RECENT_EVENTS = 50


class Journal:
    """Its two methods are for a LiveLoop."""

    def __init__(self, log: JsonLines | None, events: EventSink | None, segments: Segments) -> None:
        self.recent: tuple[Event, ...] = ()  # the newest comes last
        self._log, self._events, self._segments, self._segment = log, events, segments, 0

    def add_result(self, feed: Feed, result: LiveResult) -> None:
        captured = result.captured
        self._rotate(captured.clock)
        if self._log:
            fields = replace(result.found, source=feed.name, frame=captured.number, time=captured.time).to_dict()
            times = {"capture_time": rounded(captured.unix_time, 3), "delay_ms": rounded(result.delay_ms, 3)}
            self._log.add(fields | result.scene.totals | times)
        self._add_events(result.scene.events, feed, captured.time, captured.unix_time, captured.number)

    def add_change(self, feed: Feed, change: StateChange) -> None:
        self._rotate(time.monotonic())
        own = {"event": "camera_down", "problem": change.problem} if change.problem else {"event": "camera_up"}
        self._add_events([*feed.scene_state.events, own], feed, change.time, change.unix_time, None)

    def _add_events(
        self, events: Iterable[Event], feed: Feed, seconds: float, unix_time: float, frame: int | None
    ) -> None:
        for event in events:
            record = event_record(event, feed.name, seconds, frame) | {"capture_time": rounded(unix_time, 3)}
            self.recent = (*self.recent[1 - _RECENT_EVENTS :], record)
            if self._events:
                self._events.add(record)

    def _rotate(self, clock: float) -> None:
        if (segment := self._segments.number(clock)) > self._segment:
            self._segment = segment
            for log in (self._log, self._events):
                if isinstance(log, RecordFile):
                    log.rotate()
