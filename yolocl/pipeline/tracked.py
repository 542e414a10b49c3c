"""Puts a Scene behind the model: a new one for each video, and for each image."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace

from yolocl.media.video_reader import FrameSelection
from yolocl.pipeline.detector import Detector
from yolocl.pipeline.jobs import DetectEvent, detect_sources
from yolocl.pipeline.pictures import End
from yolocl.pipeline.processes import Workers
from yolocl.pipeline.sources import Source
from yolocl.results.boxes import BoxSettings
from yolocl.results.detections import Detections
from yolocl.tracking.scene import Scene, SceneRules
from yolocl.tracking.tracker import WEAK

_USUAL_RATE = 30.0  # of frames in memory, which have no times


def widened(detector: Detector, wanted: Sequence[BoxSettings], *, track: bool) -> Detector:
    """It finds all that any of these scenes wants, and for a tracker the weak detections too."""
    thresh = min(settings.thresh for settings in wanted)
    lists = [settings.classes for settings in wanted]
    classes = None if None in lists else {class_id for ids in lists for class_id in ids or ()}
    if not track and all(settings == detector.settings for settings in wanted):
        return detector
    lowest = min(thresh, WEAK) if track else thresh
    return detector.with_options(replace(detector.options, thresh=lowest, classes=classes, tile_weak=thresh))


def watch_sources(
    sources: Iterable[Source],
    detector: Detector,
    selection: FrameSelection,
    rules: SceneRules,
    *,
    pixels: bool = True,
    workers: Workers | None = None,
) -> Generator[DetectEvent, None, None]:
    """As `detect_sources`, and each picture has its `scene`."""
    scene, wide = None, widened(detector, [detector.settings], track=rules.track)
    with closing(detect_sources(sources, wide, selection, pixels=pixels, workers=workers)) as events:
        for event in events:
            if isinstance(event, End) or not any(rules):
                scene = None
                yield event
                continue
            picture, found = event
            scene = scene or Scene(rules, detector.settings)
            found = scene.update(found, found.time)
            picture.scene, scene = scene.state, scene if picture.position else None
            yield picture, found


def watch_frames(
    detect: Callable[[Detector], Generator[Detections, None, None]], detector: Detector, rules: SceneRules
) -> Generator[Detections, None, None]:
    """All that `detect` gives is one scene."""
    scene = Scene(rules, detector.settings) if any(rules) else None
    with closing(detect(widened(detector, [detector.settings], track=rules.track))) as results:
        for found in results:
            yield (
                scene.update(found, found.frame / _USUAL_RATE if found.time is None else found.time) if scene else found
            )
