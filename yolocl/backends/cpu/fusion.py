"""Finds the 1x1 convolutions that can run in one task with a depthwise stage."""

from __future__ import annotations

from collections.abc import Sequence

from yolocl.backends.cpu.direct import is_pointwise
from yolocl.plan.planner import Plan
from yolocl.plan.stages import Conv, Depthwise, Stage


class DepthwiseFuser:
    def __init__(self, plan: Plan) -> None:
        self._private = plan.private_tensors()

    def count(self, stages: Sequence[Stage]) -> int:
        """How many of the first stages run as one. The tensors between them are then never written."""
        match stages[:3]:
            case [Conv() as expand, Depthwise() as middle, *rest] if self._expands(expand, middle):
                return 3 if rest and isinstance(rest[0], Conv) and self._projects(rest[0], middle) else 2
            case [Depthwise() as middle, Conv() as project, *_] if self._projects(project, middle):
                return 2
        return 1

    def _expands(self, conv: Conv, depthwise: Depthwise) -> bool:
        only_output = conv.output is depthwise.source and len(conv.writes) == 1
        return _is_plain(conv) and only_output and conv.residual is None and depthwise.source in self._private

    def _projects(self, conv: Conv, depthwise: Depthwise) -> bool:
        return _is_plain(conv) and conv.source is depthwise.output and not conv.pooled and conv.source in self._private


def _is_plain(conv: Conv) -> bool:
    return is_pointwise(conv) and conv.groups == 1
