"""The options of `/detect`, from a query. They have the names and values of `yolocl detect`'s flags."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException

from yolocl.errors import InputError
from yolocl.pipeline.detector import Detector
from yolocl.pipeline.thresholds import parse_thresh

_SWITCHES = {"": True, "1": True, "true": True, "0": False, "false": False}
_NOT_OPTIONS = ("api_key", "model")


def with_query(detector: Detector, query: QueryParams) -> Detector:
    changes: dict[str, Any] = {}
    for given in query.keys() - set(_NOT_OPTIONS):
        name = given.replace("-", "_")
        if name == "classes":
            lists = ([text] if text in detector.runner.names else text.split(",") for text in query.getlist(given))
            changes[name] = tuple(word.strip() for words in lists for word in words)
        elif name in _PARSERS:
            changes[name] = _PARSERS[name](name, query[given])
        else:
            known = ", ".join(sorted([*_PARSERS, *_NOT_OPTIONS, "classes"]))
            raise HTTPException(400, f"there is no option {given!r}; the options are {known}")
    try:
        return detector.with_options(replace(detector.options, **changes)) if changes else detector
    except InputError as error:
        raise HTTPException(400, str(error)) from None


def fraction(name: str, text: str | bytes) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1:
        raise HTTPException(400, f"{name} must be a number from 0 to 1, not {text[:40]!r}")
    return value


def _thresh(name: str, text: str) -> object:
    try:
        return parse_thresh(text)
    except InputError as error:
        raise HTTPException(400, f"{name}: {error}") from None


def _switch(name: str, text: str) -> bool:
    if text.lower() not in _SWITCHES:
        raise HTTPException(400, f"{name} must be true or false, not {text!r}")
    return _SWITCHES[text.lower()]


def _tile(name: str, text: str) -> bool | tuple[int, int]:
    if text.lower() in _SWITCHES:
        return _switch(name, text)
    if not (match := re.fullmatch(r"([0-9]{1,6})(?:[xX]([0-9]{1,6}))?", text)):
        raise HTTPException(400, f"{name} must be true, or like 416 or 608x352, not {text!r}")
    return int(match[1]), int(match[2] or match[1])


_PARSERS: dict[str, Callable[[str, str], object]] = {
    "thresh": _thresh,
    "nms": fraction,
    "nms_kind": lambda name, text: text,
    "letterbox": _switch,
    "agnostic": _switch,
    "tile": _tile,
}
