"""Reads tree files: `name parent_index` for each class of a hierarchy."""

from __future__ import annotations

import re
from pathlib import Path

from yolocl.errors import ModelError
from yolocl.formats.darknet.files import PathLike, excerpt, read_lines
from yolocl.graph.layers import Tree
from yolocl.util.limits import MAX_NAMES_BYTES


def read_tree(path: PathLike) -> Tree:
    path = Path(path)
    names: list[str] = []
    parents: list[int] = []
    for number, line in enumerate(read_lines(path, "tree", MAX_NAMES_BYTES), 1):
        words = line.strip().rsplit(maxsplit=1)
        if not words:
            continue
        if len(words) != 2 or not re.fullmatch(r"-?[0-9]{1,9}", words[1]):
            raise ModelError(f"{path}, line {number}: expected a name and its parent's index, found {excerpt(line)}")
        parent = int(words[1])
        if not -1 <= parent < len(parents):
            raise ModelError(f"{path}, line {number}: parent {parent} must be an earlier class, or -1 for a root")
        names.append(words[0])
        parents.append(parent)
    if not names:
        raise ModelError(f"{path} holds no classes; write `name parent_index` on each line")
    return Tree(tuple(parents), tuple(names))
