"""A kernel with its arguments and its size, before anything is built or uploaded."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from yolocl.engine.workspace import WINDOW, Workspace, window_fields
from yolocl.graph.layers import Window
from yolocl.plan.stages import Tensor
from yolocl.runtime.sources import Macros


class Call(NamedTuple):
    file: str
    name: str
    items: int  # work-items for each image
    arguments: tuple[Any, ...]  # those after the arena
    macros: Macros


class Scratch(NamedTuple):
    """An argument in which one call of a step leaves values for the next."""

    name: str
    size: int


def pack_argument(value: Any, workspace: Workspace) -> Any:
    """As a kernel takes it."""
    match value:
        case Tensor():
            return workspace.tensor(value)
        case Window():
            return WINDOW.pack(window_fields(value))
        case Scratch():
            return workspace.scratch(*value)
        case np.ndarray():
            return workspace.context.upload(value)
    return value
