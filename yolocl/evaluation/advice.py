"""The recommended thresholds, as the value of a --thresh."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from yolocl.evaluation.scores import Scores
from yolocl.pipeline.thresholds import ClassThresholds

FEWEST_OBJECTS = 10  # a class with fewer would get a threshold that fits only those


class Advice(NamedTuple):
    overall: str
    by_class: str | None  # None if no class has enough objects, and something to gain


def advise(scores: Scores, names: Sequence[str]) -> Advice | None:
    """Each is one word in any shell, so an awkward name gives way to its number. None if nothing was found."""
    overall, uses = scores.f1.best_thresh, Counter(names)
    if overall is None or not scores.f1.best_f1:
        return None
    own: list[tuple[str | int, float]] = []
    for class_id, (name, one) in enumerate(zip(names, scores.classes, strict=True)):
        if one.counts.truths >= FEWEST_OBJECTS and not one.f1.peak[0] <= overall < one.f1.peak[1]:
            plain = uses[name] == 1 and re.fullmatch(r"\w[\w. -]{0,39}(?<! )", name)
            own.append((name if plain else class_id, one.f1.best_thresh or 0.0))
    text = str(ClassThresholds(overall, tuple(own)))
    return Advice(repr(overall), (f'"{text}"' if " " in text else text) if own else None)
