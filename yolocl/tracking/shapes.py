"""Lines and polygons in a picture's pixels, and how users write them."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from yolocl.errors import InputError
from yolocl.media.overlay import Point
from yolocl.util.opencv import opencv

_FARTHEST = 1e6  # pixels
_LONGEST_NAME = 60


@dataclass(frozen=True)
class Line:
    name: str
    points: tuple[Point, ...]  # two

    def side(self, point: Point) -> float:
        """The distance, which is positive on the right of someone who looks from the first point to the second."""
        first, second = self.points
        return _turn(first, second, point) / math.dist(first, second)

    def lies_across(self, start: Point, end: Point) -> bool:
        """Whether a step from one side to the other passes between the line's ends, and not around one."""
        first, second = self.points
        return _turn(start, end, first) * _turn(start, end, second) <= 0


@dataclass(frozen=True)
class Polygon:
    name: str
    points: tuple[Point, ...]

    def depth(self, point: Point) -> float:
        """The distance from the outline, which is negative outside."""
        return float(opencv().pointPolygonTest(self._contour, point, True))

    @cached_property
    def _contour(self) -> NDArray[np.float32]:
        return np.array(self.points, np.float32)


def parse_line(text: str) -> Line:
    form = "NAME=x1,y1,x2,y2"
    name, points = _named_points(text, form)
    if len(points) != 2 or points[0] == points[1]:
        raise InputError(f"must be like {form}, with two different points, not {text!r}")
    return Line(name, points)


def parse_zone(text: str) -> Polygon:
    form = "NAME=x1,y1,x2,y2,x3,y3,..."
    return _polygon(*_named_points(text, form), text, form)


def parse_region(text: str) -> Polygon:
    form = "x1,y1,x2,y2,x3,y3,..."
    return _polygon("", _points(text, text, form), text, form)


def _polygon(name: str, points: tuple[Point, ...], text: str, form: str) -> Polygon:
    if not any(_turn(points[0], *pair) for pair in itertools.pairwise(points[1:])):
        raise InputError(f"must be like {form}, with three or more corners that enclose an area, not {text!r}")
    return Polygon(name, points)


def _named_points(text: str, form: str) -> tuple[str, tuple[Point, ...]]:
    name, _, numbers = (part.strip() for part in text.rpartition("="))
    if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable():
        raise InputError(f"must be like {form}, with a name of up to {_LONGEST_NAME} letters, not {text!r}")
    return name, _points(numbers, text, form)


def _points(numbers: str, text: str, form: str) -> tuple[Point, ...]:
    try:
        values = [float(number) for number in numbers.split(",")]
    except ValueError:
        values = [math.nan]
    if len(values) % 2 or not all(abs(value) <= _FARTHEST for value in values):
        raise InputError(f"must be like {form}, with pairs of numbers in pixels, not {text!r}")
    return tuple(zip(values[::2], values[1::2], strict=True))


def _turn(start: Point, end: Point, point: Point) -> float:
    """Positive if the point is to the right of the way from start to end, as seen in a picture, whose y points down."""
    return (end[0] - start[0]) * (point[1] - start[1]) - (end[1] - start[1]) * (point[0] - start[0])
