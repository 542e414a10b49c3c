"""Finds the 1x1 convolutions that can run in one task with a depthwise stage."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from yolocl.backends.cpu.direct import is_pointwise
from yolocl.plan.planner import Plan
from yolocl.plan.stages import Conv, Depthwise, Stage, Tensor


class DepthwiseFuser:
    def __init__(self, plan: Plan) -> None:
        reads = [*plan.outputs.values(), *(tensor for stage in plan.stages for tensor in stage.reads)]
        self._reads = Counter(map(_root, reads))

    def count(self, stages: Sequence[Stage]) -> int:
        """How many of the first stages run as one. The tensors between them are then never written."""
        match stages[:3]:
            case [Conv() as expand, Depthwise() as middle, *rest] if self._expands(expand, middle):
                if not (rest and isinstance(project := rest[0], Conv) and self._projects(project, middle)):
                    return 2
                return 2 if any(_overlap(expand.source, tensor) for tensor in project.writes) else 3
            case [Depthwise() as middle, Conv() as project, *_] if self._projects(project, middle):
                return 2
        return 1

    def _expands(self, conv: Conv, depthwise: Depthwise) -> bool:
        only_output = conv.output is depthwise.source and len(conv.writes) == 1
        return _is_plain(conv) and only_output and conv.residual is None and self._is_private(depthwise.source)

    def _projects(self, conv: Conv, depthwise: Depthwise) -> bool:
        return _is_plain(conv) and conv.source is depthwise.output and not conv.pooled and self._is_private(conv.source)

    def _is_private(self, tensor: Tensor) -> bool:
        return self._reads[_root(tensor)] == 1


def _is_plain(conv: Conv) -> bool:
    return is_pointwise(conv) and conv.groups == 1


def _root(tensor: Tensor) -> Tensor:
    while tensor.parent is not None:
        tensor = tensor.parent
    return tensor


def _overlap(one: Tensor, other: Tensor) -> bool:
    """Whether the planner has given them the same memory."""
    first, second = sorted((_root(one), _root(other)), key=lambda root: root.offset)
    return first is not second and first.offset + first.shape.pixels * first.pitch > second.offset
