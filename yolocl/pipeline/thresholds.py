"""Confidence thresholds by class, and their written form: `0.3,person=0.5`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from yolocl.errors import InputError

DEFAULT_THRESH = 0.25


class ClassThresholds(NamedTuple):
    others: float
    by_class: tuple[tuple[str | int, float], ...]  # each class by name or number

    def __str__(self) -> str:
        return ",".join([repr(self.others), *(f"{name}={value!r}" for name, value in self.by_class)])


# In a mapping, the key None stands for the classes that are not named.
Thresh = float | ClassThresholds | Mapping[Any, float]


def parse_thresh(text: str) -> float | ClassThresholds:
    """A name may hold commas and equals signs. An error's message lacks its subject."""
    others: list[float] = []
    by_class: list[tuple[str, float]] = []
    pending = ""
    for part in text.split(","):
        name, equals, value = (pending + part).rpartition("=")
        if math.isnan(number := _number(value)):
            pending += f"{part},"
        elif equals:
            by_class.append((name.strip(), number))
            pending = ""
        else:
            others.append(number)
    if pending or len(others) > 1 or not all(0 <= number <= 1 for number in [*others, *(n for _, n in by_class)]):
        raise InputError(f"must be a number from 0 to 1, or like 0.3,person=0.5, not {text!r}")
    return ClassThresholds(others[0] if others else DEFAULT_THRESH, tuple(by_class)) if by_class else others[0]


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
