"""Reads .names files: one class on each line."""

from __future__ import annotations

from pathlib import Path

from yolocl.errors import ModelError
from yolocl.formats.darknet.files import UNDECODABLE, PathLike, read_lines, warn
from yolocl.formats.darknet.foreign import looks_like_cfg
from yolocl.util.limits import MAX_NAMES_BYTES


def read_names(path: PathLike) -> list[str]:
    """Spaces around a name and blank lines at the end are dropped. Other blank lines count, as in Darknet."""
    path = Path(path)
    lines = read_lines(path, "names", MAX_NAMES_BYTES)
    names = [line.replace("\ufeff", "").strip() for line in lines]
    while names and not names[-1]:
        names.pop()
    if not names:
        raise ModelError(f"{path} holds no class names; write one on each line")
    if looks_like_cfg("\n".join(names)):
        raise ModelError(f"{path} is a cfg file, not a names file; check the order of the arguments")
    if {"classes", "names"} <= {name.partition("=")[0].strip() for name in names[:100] if "=" in name}:
        raise ModelError(f"{path} is a .data file, not a names file; pass it as --data, or give the file it names")
    if any(line.startswith("names:") for line in lines):
        raise ModelError(f"{path} is a YAML description of a data set, not a names file; write one class on each line")
    if "" in names:
        warn(
            f"{path}, line {names.index('') + 1}: a blank line counts as a class, as in Darknet; delete it if it is not"
        )
    garbled = next((number for number, name in enumerate(names, 1) if UNDECODABLE in name), None)
    if garbled:
        warn(f"{path}, line {garbled}: the name is not UTF-8, so some of its letters are lost; save the file as UTF-8")
    return names
