"""The error for a name that Darknet or OpenCV has, and yolocl lacks."""

from __future__ import annotations

from collections.abc import Mapping

from yolocl.errors import YoloclError


class UnsupportedError(YoloclError, AttributeError):
    """Also an AttributeError, so that `hasattr` works."""


def ways_out(grouped: Mapping[str, str]) -> dict[str, str]:
    """From names, several to a key, to what a script should do without each."""
    return {name: way_out for names, way_out in grouped.items() for name in names.split()}


def missing(owner: str, name: str, unsupported: Mapping[str, str]) -> AttributeError:
    """What `__getattr__` raises."""
    if name in unsupported:
        return UnsupportedError(f"{owner}.{name} is not supported by yolocl; {unsupported[name]}")
    return AttributeError(f"{owner} has no attribute {name!r}")
