"""Pairs the categories of a data set with the classes of a model."""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from yolocl.errors import InputError, YoloclWarning

_MOST_SHOWN = 12


def pair_categories(categories: Sequence[str], names: Sequence[str], path: Path) -> dict[int, int]:
    """From a category's place in order of id to its class: by name, and the rest in order if they are as many."""
    if list(categories) == list(names):
        return {place: place for place in range(len(names))}
    pairs: dict[int, int] = {}
    spellings: tuple[Callable[[str], str], ...] = (str, _folded)
    for spelling in spellings:
        by_name = {spelling(name): class_id for class_id, name in reversed(list(enumerate(names)))}
        matched = ((place, by_name.get(spelling(name))) for place, name in enumerate(categories))
        pairs = {place: class_id for place, class_id in matched if class_id is not None} | pairs
    if is_nameless(names) and len(pairs) < len(categories) == len(names):
        pairs = {}  # the categories 1 and 2 are not the classes 1 and 0
    places = [place for place in range(len(categories)) if place not in pairs]
    class_ids = sorted(set(range(len(names))) - set(pairs.values()))
    if places and len(places) == len(class_ids):
        rest = dict(zip(places, class_ids, strict=True))
        shown = _some([f"{categories[place]!r} with {names[class_id]!r}" for place, class_id in rest.items()])
        _warn(f"{path}: categories whose names no class has are paired with classes in order of id: {shown}")
        return pairs | rest
    if not pairs:
        raise InputError(
            f"{path}: its {len(categories)} categories match the model's {len(names)} classes neither by name "
            "nor in number; give the right model, or --names that are the categories'"
        )
    return pairs


def is_nameless(names: Sequence[str]) -> bool:
    return all(name == str(class_id) for class_id, name in enumerate(names))


def report_strays(path: Path, objects: int, strays: Mapping[str, Counter[str]]) -> None:
    """`strays` counts the objects that are left out: for what they lack, and then by their id or name for it."""
    causes = [
        f"{counts.total()} match no {what} ({_some([key for key, _ in counts.most_common()])})"
        for what, counts in strays.items()
        if counts
    ]
    if causes and sum(counts.total() for counts in strays.values()) == objects:
        raise InputError(f"{path}: none of its objects can be scored: {'; '.join(causes)}. Is it for this model?")
    if causes:
        _warn(f"{path}: of its {objects} objects, some are left out: {'; '.join(causes)}")


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def _some(items: Sequence[str]) -> str:
    more = f" and {len(items) - _MOST_SHOWN} more" if len(items) > _MOST_SHOWN else ""
    return ", ".join(items[:_MOST_SHOWN]) + more


def _warn(message: str) -> None:
    warnings.warn(message, YoloclWarning, stacklevel=3)
