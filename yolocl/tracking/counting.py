"""Counts tracks at a line or in a zone, by their anchors.

A box trembles by some part of its size, so an object has crossed a line, or left a zone, only beyond a margin.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from yolocl.media.overlay import Point
from yolocl.tracking.shapes import Line, Polygon
from yolocl.tracking.tracker import Track

Event = dict[str, Any]

_MARGIN = 0.1  # of a box's mean side
_LEAST_MARGIN = 4.0  # pixels
_MOST_MARGIN = 0.02  # of the picture's diagonal, or a large object could never get clear of a line near the edge


def _margin(track: Track, image_size: tuple[int, int]) -> float:
    left, top, right, bottom = track.box
    side = math.sqrt((right - left) * (bottom - top))
    return max(_LEAST_MARGIN, min(_MARGIN * side, _MOST_MARGIN * math.hypot(*image_size)))


@dataclass
class _Passage:
    last: Point
    on_the_right: bool | None = None  # when it was last beyond the margin
    through: bool = False  # whether it last changed sides between the line's ends


class LineCounter:
    def __init__(self, line: Line) -> None:
        self.line = line
        self.crossings: Counter[str] = Counter({"in": 0, "out": 0})
        self._passages: dict[Track, _Passage] = {}

    def update(self, tracks: Sequence[Track], image_size: tuple[int, int]) -> Iterator[Event]:
        self._passages = {track: self._passages.get(track) or _Passage(track.anchor) for track in tracks}
        for track, passage in self._passages.items():
            side = self.line.side(track.anchor)
            if (side > 0) != (self.line.side(passage.last) > 0):
                passage.through = self.line.lies_across(passage.last, track.anchor)
            passage.last = track.anchor
            if abs(side) > _margin(track, image_size):
                if passage.on_the_right == (side < 0) and passage.through:
                    direction = "in" if side > 0 else "out"
                    self.crossings[direction] += 1
                    yield {"event": "cross", "line": self.line.name, "direction": direction, **_who(track)}
                passage.on_the_right = side > 0

    def state(self) -> dict[str, int]:
        return dict(self.crossings)

    def caption(self) -> str:
        return f"{self.line.name}: {self.crossings['in']} in, {self.crossings['out']} out"


class ZoneCounter:
    def __init__(self, zone: Polygon) -> None:
        self.zone = zone
        self.entered = 0
        self._since: dict[Track, float] = {}
        self._past_seconds = self._longest_past = 0.0  # of the stays that are over

    def update(self, tracks: Sequence[Track], image_size: tuple[int, int], least_sightings: int) -> Iterator[Event]:
        """An object that is lost while inside has left."""
        present = set(tracks)
        for track in list(self._since):
            if track not in present or self.zone.depth(track.anchor) < -_margin(track, image_size):
                seconds = track.seen - self._since.pop(track)
                self._past_seconds, self._longest_past = self._past_seconds + seconds, max(self._longest_past, seconds)
                yield {"event": "leave", "zone": self.zone.name, **_who(track), "seconds": round(seconds, 3)}
        for track in tracks:
            if track not in self._since and track.sightings >= least_sightings and self.zone.depth(track.anchor) >= 0:
                self._since[track] = track.seen
                self.entered += 1
                yield {"event": "enter", "zone": self.zone.name, **_who(track)}

    def state(self) -> dict[str, Any]:
        inside = [_who(track) | {"seconds": round(track.seen - since, 3)} for track, since in self._since.items()]
        return {"entered": self.entered, "inside": inside}

    def caption(self) -> str:
        return f"{self.zone.name}: {len(self._since)} inside, {self.entered} entered"

    def summary(self) -> str:
        if not self.entered:
            return self.caption()
        stays = [track.seen - since for track, since in self._since.items()]
        mean, longest = (self._past_seconds + sum(stays)) / self.entered, max([self._longest_past, *stays])
        return f"{self.caption()}, for {mean:.1f} s on average and {longest:.1f} s at most"


def _who(track: Track) -> dict[str, Any]:
    return {"track_id": track.id, "name": track.name}
