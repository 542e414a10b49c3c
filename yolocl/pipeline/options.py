"""The options of a detection, as a caller gives them and as they are checked against a model."""

from __future__ import annotations

import difflib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, get_args

import numpy as np

from yolocl.errors import InputError
from yolocl.graph.layers import NmsKind
from yolocl.media.video_reader import FrameSelection
from yolocl.pipeline.runner import Runner, Size
from yolocl.pipeline.thresholds import DEFAULT_THRESH, ClassThresholds, Thresh
from yolocl.results.boxes import BoxSettings
from yolocl.util import arguments
from yolocl.util.limits import MAX_PIXELS

Classes = str | int | Iterable[str | int]  # by name or number
Tile = bool | int | Size  # True is the network's size

SMALLEST_TILE = 32
_NMS_KINDS = get_args(NmsKind)


@dataclass(frozen=True)
class DetectOptions:
    """None takes the cfg's setting, every class, or no tiles."""

    thresh: Thresh = DEFAULT_THRESH
    nms: float = 0.45
    nms_kind: str | None = None
    letterbox: bool | None = None
    classes: Classes | None = None
    agnostic: bool = False
    tile: Tile | None = None
    tile_weak: float = 0.0  # in merging tiles, a box of at most this confidence gives way to all above it


def box_settings(runner: Runner, options: DetectOptions) -> BoxSettings:
    if not runner.network.heads:
        raise InputError(f"{runner.name} has no detection head. Use classify or forward.")
    head, kind, letterbox = runner.network.heads[-1], options.nms_kind, options.letterbox
    thresholds = class_thresholds(runner, options.thresh)
    return BoxSettings(
        min(thresholds),
        arguments.fraction("nms", options.nms),
        head.nms_kind if kind is None else arguments.one_of("nms_kind", kind, _NMS_KINDS),
        head.nms_beta,
        runner.network.letterbox if letterbox is None else _switch("letterbox", letterbox, "True, False or None"),
        None if options.classes is None else class_ids(runner, options.classes),
        _switch("agnostic", options.agnostic, "True or False"),
        thresholds if len(thresholds) > 1 else None,
    )


def class_thresholds(runner: Runner, thresh: Thresh) -> tuple[float, ...]:
    """One for each class, or just one if they are all the same."""
    if isinstance(thresh, Mapping):
        named = tuple(pair for pair in thresh.items() if pair[0] is not None)
        thresh = ClassThresholds(thresh.get(None, DEFAULT_THRESH), named)
    if not isinstance(thresh, ClassThresholds):
        return (arguments.fraction("thresh", thresh),)
    given: dict[int, float] = {}
    for wanted, value in thresh.by_class:
        for class_id in class_ids(runner, wanted):
            if given.setdefault(class_id, arguments.fraction(f"thresh for {wanted!r}", value)) != value:
                raise InputError(f"the class {runner.names[class_id]!r} has two thresholds; give it one")
    others = arguments.fraction("thresh", thresh.others)
    thresholds = tuple(given.get(class_id, others) for class_id in range(len(runner.names)))
    return thresholds if len(set(thresholds)) > 1 else thresholds[:1]


def tile_size(runner: Runner, tile: Tile | None) -> Size | None:
    if tile is None or isinstance(tile, bool):
        return runner.size if tile else None
    size = arguments.width_and_height("tile", tile, MAX_PIXELS)
    if min(size) < SMALLEST_TILE:
        raise InputError(f"tile must be at least {SMALLEST_TILE} pixels on each side, not {tile!r}")
    return size


def frame_selection(stride: int, start: float | str | None, end: float | str | None) -> FrameSelection:
    first = 0.0 if start is None else arguments.seconds("start", start)
    last = math.inf if end is None else arguments.seconds("end", end)
    if last <= first:
        raise InputError(f"end must be later than the start, {first:g} s, not {last:g} s")
    return FrameSelection(arguments.whole_number("stride", stride, 1, 10**9), first, last)


def class_ids(runner: Runner, classes: Classes) -> tuple[int, ...]:
    """In order. A name stands for every class that has it, and comes before a number that is written the same."""
    names, chosen = runner.names, set()
    for wanted in classes if isinstance(classes, Iterable) and not isinstance(classes, str) else [classes]:
        if isinstance(wanted, bool) or not isinstance(wanted, str | Integral):
            raise InputError(f"classes must be names or numbers, not {wanted!r}")
        ids = [i for i, name in enumerate(names) if name == wanted]
        ids = ids or [i for i in range(len(names)) if str(i) == str(wanted)]
        if not ids:
            raise InputError(f"{runner.name} has no class {wanted!r}; {_hint(str(wanted), names)}")
        chosen.update(ids)
    return tuple(sorted(chosen))


def _hint(word: str, names: Sequence[str]) -> str:
    if alike := difflib.get_close_matches(word.lower(), names):
        return f"did you mean {alike[0]!r}?"
    return f"it has {', '.join(names[:8])}{', ...' if len(names) > 8 else ''}"


def _switch(name: str, value: Any, allowed: str) -> bool:
    if not (isinstance(value, int | np.bool_) and value in (0, 1)):
        raise InputError(f"{name} must be {allowed}, not {value!r}")
    return bool(value)
