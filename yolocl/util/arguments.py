"""Checks on what callers pass to the Python interface."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolocl.errors import InputError

PathArgument = str | os.PathLike[str]


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
    return int(value)


def fraction(name: str, value: Any) -> float:
    number: Any = value
    if isinstance(value, bool) or not isinstance(value, float | Real) or not 0 <= number <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}")
    return float(value)


def seconds(name: str, value: Any) -> float:
    """From a number, or from text such as 90, 1:30 or 1:02:03.5."""
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,9}(:[0-5][0-9]){0,2}(\.[0-9]*)?|\.[0-9]+", value):
        return float(sum(float(part) * 60**place for place, part in enumerate(reversed(value.split(":")))))
    number: Any = value
    if isinstance(value, bool) or not isinstance(value, float | Real) or not 0 <= number < 1e12:
        raise InputError(f"{name} must be a time in seconds or as M:SS, such as 90 or 1:30, not {value!r}")
    return float(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> Any:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


def width_and_height(name: str, value: Any, most: int) -> tuple[int, int]:
    """A pair, or one number for a square."""
    pair = (value, value) if isinstance(value, Integral) else value
    if not isinstance(pair, tuple | list | np.ndarray) or np.shape(np.array(pair, object)) != (2,):
        raise InputError(f"{name} must be (width, height), not {value!r}")
    return whole_number(f"{name}'s width", pair[0], 1, most), whole_number(f"{name}'s height", pair[1], 1, most)


def as_path(value: object, role: str) -> Path | None:
    if value is None:
        return None
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{role} must be a path, not {type(value).__name__}")
    return Path(value)


def is_iterable(value: Any) -> bool:
    return isinstance(value, Iterable) and getattr(value, "ndim", 1) != 0


def input_tensor(x: Any, shape: tuple[int, int, int], *, batched: bool) -> NDArray[np.float32]:
    """A contiguous float32 [N, C, H, W], from that or from [C, H, W]."""
    expected = f"[{'N, ' if batched else ''}{', '.join(map(str, shape))}]"
    if not isinstance(x, np.ndarray) or x.dtype.kind != "f":
        given = f"{x.dtype}" if isinstance(x, np.ndarray) else type(x).__name__
        raise InputError(f"x must be a float32 array {expected}, not {given}. For uint8 images, use detect.")
    if x.shape[int(batched) :] != shape:
        raise InputError(f"x must have the shape {expected}, not {list(x.shape)}")
    return np.ascontiguousarray(x if batched else x[None], np.float32)
