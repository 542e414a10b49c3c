"""Ids for detections, from ByteTrack in the `trackers` package.

Each class has a ByteTrack of its own, so that a person never takes over a bag's id. But a model may call one thing a
car, a truck, or both. So boxes that nearly coincide, in one frame or from one frame to the next, are one object.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolocl.errors import YoloclError
from yolocl.media.overlay import Point
from yolocl.results.detections import Detections
from yolocl.util.opencv import opencv

WEAK = 0.1  # the lowest confidence that keeps a track alive
NO_ID = -1

_CONFIDENT = 0.6  # a box with this confidence is matched before the others
_REFERENCE_RATE = 5.0  # ByteTrack's motion model is stated for one frame at this rate, and scaled to the real times
_LOST_SECONDS, _LOST_FRAMES = 2.0, 2.5  # an unseen object is forgotten after the longer of these
_SAME_OBJECT_IOU, _TURNED_IOU = 0.7, 0.3
_BUFFER = 0.2  # of a box's sides, by which it grows for matching, so that a quick object still overlaps itself
_TRAIL_SECONDS, _TRAIL_POINTS = 1.5, 64


@dataclass(eq=False)
class Track:
    id: int
    group: int  # the class whose ByteTrack follows it
    box: list[float] = field(default_factory=list)  # where it was last seen, within the picture
    seen: float = 0.0  # and when
    sightings: int = 0
    trail: deque[tuple[float, Point]] = field(default_factory=lambda: deque(maxlen=_TRAIL_POINTS))
    _votes: Counter[str] = field(default_factory=Counter)

    @property
    def name(self) -> str:
        """The one that it has had most often."""
        return self._votes.most_common(1)[0][0]

    @property
    def anchor(self) -> Point:
        return self.trail[-1][1]

    def see(self, box: list[float], name: str, time: float) -> None:
        self.box, self.seen = box, time
        self.sightings += 1
        self._votes[name] += 1
        self.trail.append((time, anchor_of(box)))
        while self.trail[0][0] < time - _TRAIL_SECONDS and len(self.trail) > 2:
            self.trail.popleft()


def anchor_of(box: list[float]) -> Point:
    """The bottom centre, where an object touches the ground."""
    return (box[0] + box[2]) / 2, box[3]


def tracking_libraries() -> tuple[Any, Any]:
    """`trackers` and `supervision`, which take a second to load."""
    opencv()  # before the PyAV that they load
    try:
        import supervision
        import trackers
    except ImportError as error:
        advice = 'in yolocl\'s folder, run `pip install ".[track]"`'
        raise YoloclError(f"tracking needs an extra: {advice} ({error})") from error
    return trackers, supervision


class Tracker:
    """For one video or camera. Ids start at 1, and none is used twice."""

    def __init__(self) -> None:
        self._trackers, self._supervision = tracking_libraries()
        self._by_class: dict[int, Any] = {}
        self._tracks: dict[Any, Track] = {}  # by ByteTrack's tracklet
        self._ids = itertools.count(1)
        self._time = -math.inf

    @property
    def tracks(self) -> list[Track]:
        """Those in view, and those that may come back."""
        return list(self._tracks.values())

    def update(self, found: Detections, strong: NDArray[np.bool_], time: float) -> NDArray[np.int32]:
        """Each row's id. A `strong` row may start a track, and the others only continue one, or else get NO_ID."""
        step = max(time - self._time, 1e-4) if self._tracks else 0.0
        self._time = self._time + step if self._tracks else time
        ids, boxes = np.full(len(found), NO_ID, np.int32), found.clip().xyxy
        rows = np.flatnonzero(np.isfinite(found.xyxy).all(axis=1) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1))
        rows = rows[np.argsort(~strong[rows], kind="stable")]
        leaders = rows[self._leaders(boxes[rows], found.class_id[rows])]
        groups = self._grouped(np.unique(leaders), boxes, found.class_id)
        for group in sorted(self._by_class.keys() | {group for group, own in groups.items() if strong[own].any()}):
            own = np.array(groups[group], np.intp)
            for index, track in self._follow(group, found.xyxy[own], found.confidence[own], strong[own], step):
                ids[own[index]] = track.id
                track.see(boxes[own[index]].tolist(), found.names[own[index]], time)
        ids[rows] = ids[leaders]
        return ids

    def forget(self) -> None:
        """After a break in the stream."""
        self._by_class, self._tracks = {}, {}

    def _leaders(self, boxes: NDArray[np.float32], class_ids: NDArray[np.int32]) -> NDArray[np.intp]:
        """For each box, the first that shows the same object."""
        leaders = np.arange(len(boxes))
        if len(set(class_ids.tolist())) > 1:
            twins = (self._supervision.box_iou_batch(boxes, boxes) > _SAME_OBJECT_IOU) & (
                class_ids[:, None] != class_ids
            )
            for later, earlier in np.argwhere(np.tril(twins))[::-1].tolist():
                leaders[later] = earlier
            for row in range(len(leaders)):
                leaders[row] = leaders[leaders[row]]
        return leaders

    def _grouped(
        self, rows: NDArray[np.intp], boxes: NDArray[np.float32], class_ids: NDArray[np.int32]
    ) -> defaultdict[int, list[int]]:
        """Rows by class. One that lies just where a track was goes to that track's class."""
        groups, tracks = class_ids[rows], self.tracks
        if len(rows) and len({*groups.tolist(), *self._by_class}) > 1 and tracks:
            overlaps = self._supervision.box_iou_batch(boxes[rows], np.array([track.box for track in tracks]))
            theirs = np.array([track.group for track in tracks])[overlaps.argmax(axis=1)]
            groups = np.where(overlaps.max(axis=1) > _SAME_OBJECT_IOU, theirs, groups)
        grouped = defaultdict(list)
        for row, group in zip(rows.tolist(), groups.tolist(), strict=True):
            grouped[group].append(row)
        return grouped

    def _follow(
        self,
        group: int,
        boxes: NDArray[np.float32],
        scores: NDArray[np.float32],
        strong: NDArray[np.bool_],
        step: float,
    ) -> list[tuple[int, Track]]:
        """One frame of one class: the boxes that belong to a track, by their index."""
        if group not in self._by_class:
            self._by_class[group] = self._new_bytetrack()
        bytetrack = self._by_class[group]
        bytetrack.maximum_time_without_update = max(_LOST_SECONDS, _LOST_FRAMES * step)
        given = self._supervision.Detections(boxes, confidence=scores * strong, class_id=np.arange(len(boxes)))
        before = set(bytetrack.tracks)
        result = bytetrack.update(given, timestamp=self._time)
        for tracklet in before.difference(bytetrack.tracks):
            del self._tracks[tracklet]
        numbered = {tracklet.tracker_id: tracklet for tracklet in bytetrack.tracks}
        numbers = zip(result.class_id.tolist(), result.tracker_id.tolist(), strict=True)
        followed = {index: numbered[number] for index, number in numbers if number >= 0}
        missed = [tracklet for tracklet in bytetrack.tracks if tracklet.time_since_update == 1]
        for index in np.flatnonzero(strong).tolist():
            if index not in followed:
                followed[index] = self._start(bytetrack, group, boxes[index], missed)
        if not bytetrack.tracks:
            del self._by_class[group]
        return [(index, self._tracks[tracklet]) for index, tracklet in followed.items()]

    def _start(self, bytetrack: Any, group: int, box: NDArray[np.float32], missed: list[Any]) -> Any:
        """A new tracklet. If the box is where a track was a frame ago, that one has turned sharply, and goes on."""
        tracklet = self._trackers.core.bytetrack.tracklet.ByteTrackTracklet(box)
        bytetrack.tracks.append(tracklet)
        last_boxes = np.array([self._tracks[other].box for other in missed]).reshape(-1, 4)
        overlaps = self._supervision.box_iou_batch(box[np.newaxis], last_boxes)[0]
        if overlaps.max(initial=0) > _TURNED_IOU:
            bytetrack.tracks.remove(old := missed.pop(overlaps.argmax()))
            tracklet.tracker_id, self._tracks[tracklet] = old.tracker_id, self._tracks.pop(old)
        else:
            self._tracks[tracklet] = Track(next(self._ids), group)
        return tracklet

    def _new_bytetrack(self) -> Any:
        """It starts no track itself, since it would pass over boxes above --thresh, and give ids a frame late."""
        return self._trackers.ByteTrackTracker(
            frame_rate=_REFERENCE_RATE,
            track_activation_threshold=math.inf,
            high_conf_det_threshold=_CONFIDENT,
            iou=self._trackers.BIoU(_BUFFER),
        )
