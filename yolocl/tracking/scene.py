"""All that happens to one video's or camera's detections after the model: ignoring, tracking and counting."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from yolocl.errors import YoloclWarning
from yolocl.media.overlay import Marking, Overlay
from yolocl.results.boxes import BoxSettings
from yolocl.results.detections import Detections
from yolocl.tracking.counting import Event, LineCounter, ZoneCounter
from yolocl.tracking.shapes import Line, Polygon
from yolocl.tracking.tracker import Tracker, anchor_of


class SceneRules(NamedTuple):
    track: bool = False  # lines and zones need it
    lines: Sequence[Line] = ()
    zones: Sequence[Polygon] = ()
    ignored: Sequence[Polygon] = ()


class SceneState(NamedTuple):
    """After one frame. It never changes, so any thread may use it."""

    overlay: Overlay | None = None
    totals: dict[str, Any] = {}  # noqa: RUF012 (`lines` and `zones`, for JSON, if there are any)
    events: Sequence[Event] = ()
    summary: Sequence[str] = ()


NO_SCENE = SceneState()


def event_record(event: Event, source: str, time: float, frame: int | None) -> Event:
    """With where and when it happened."""
    where = {"event": event["event"], "source": source, "time": round(time, 3)}
    return where | ({} if frame is None else {"frame": frame}) | event


class Scene:
    """Takes detections that may go beyond `wanted`, in classes and in weakness, and passes on only those within it."""

    def __init__(self, rules: SceneRules, wanted: BoxSettings) -> None:
        self._rules, self._classes = rules, wanted.classes
        self._thresholds = np.array(wanted.class_thresh or [wanted.thresh], np.float32)
        self._tracker = Tracker() if rules.track else None
        self._lines = [LineCounter(line) for line in rules.lines]
        self._zones = [ZoneCounter(zone) for zone in rules.zones]
        self._image_size = (0, 0)
        self.state = self._state(())

    def update(self, found: Detections, time: float | None) -> Detections:
        """Sets `state`. Without a `time` it is a still image, in which nothing happens."""
        if found.image_size != self._image_size:
            self._image_size = found.image_size
            self._warn_of_shapes_outside()
        if self._classes is not None:
            found = found[np.isin(found.class_id, self._classes)]
        if self._rules.ignored:
            anchors = map(anchor_of, found.clip().xyxy.tolist())
            found = found[np.array([all(area.depth(at) < 0 for area in self._rules.ignored) for at in anchors], bool)]
        strong = found.confidence > self._thresholds.take(found.class_id, mode="clip")
        if self._tracker is None:
            return found[strong]
        ids = self._tracker.update(found, strong, time or 0.0)
        events = self._count(least_sightings=1 if time is None else 2)
        self.state = self._state(() if time is None else events)
        return replace(found, track_id=ids, _overlay=self.state.overlay)[strong]

    def interrupt(self) -> None:
        """After a break in the stream, nobody can be followed further. The totals stay."""
        if self._tracker:
            self._tracker.forget()
            self.state = self._state(self._count(least_sightings=2))

    def _count(self, least_sightings: int) -> list[Event]:
        tracks, size = self._tracker.tracks if self._tracker else [], self._image_size
        crossings = [event for line in self._lines for event in line.update(tracks, size)]
        return crossings + [event for zone in self._zones for event in zone.update(tracks, size, least_sightings)]

    def _state(self, events: Sequence[Event]) -> SceneState:
        tracks = self._tracker.tracks if self._tracker else []
        overlay = Overlay(
            {track.id: [point for _, point in track.trail] for track in tracks},
            [Marking(counter.line.points, counter.caption()) for counter in self._lines],
            [Marking(counter.zone.points, counter.caption()) for counter in self._zones],
            [Marking(area.points) for area in self._rules.ignored],
        )
        totals = {
            "lines": {counter.line.name: counter.state() for counter in self._lines},
            "zones": {counter.zone.name: counter.state() for counter in self._zones},
        }
        summary = [f"line {line.caption()}" for line in self._lines] + [f"zone {z.summary()}" for z in self._zones]
        return SceneState(overlay, {key: value for key, value in totals.items() if value}, events, summary)

    def _warn_of_shapes_outside(self) -> None:
        rules, (width, height) = self._rules, self._image_size
        shapes: list[Line | Polygon] = [*rules.lines, *rules.zones, *rules.ignored]
        for shape in shapes:
            points = np.array(shape.points)
            what = repr(shape.name) if shape.name else "an ignored region"
            if (points.min(axis=0) > (width, height)).any() or points.max(axis=0).min() < 0:
                warnings.warn(f"{what} lies outside the picture of {width}x{height}", YoloclWarning, stacklevel=1)
            elif points.max() <= 1:
                warnings.warn(f"{what} is within one pixel: give pixels, not fractions", YoloclWarning, stacklevel=1)
