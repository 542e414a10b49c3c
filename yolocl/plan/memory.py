"""Gives every tensor its place: routes become offsets where they can, and memory is reused once it is dead."""

from __future__ import annotations

from collections.abc import Collection

from yolocl.plan.stages import Concat, Copy, Slice, Stage, Tensor
from yolocl.plan.target import Target, round_up

_ALIGNMENT = 128  # elements: whole cache lines on any device


def resolve_routes(stages: list[Stage], source: Tensor, target: Target) -> list[Stage]:
    """Replace each Concat and Slice by views, with a copy for any part that is unaligned or already placed."""
    result: list[Stage] = []
    for stage in stages:
        if isinstance(stage, Concat):
            first = 0
            for part in stage.parts:
                view = _view(stage.output, first, part)
                if _aligned(view, target) and part.parent is None and part is not source:
                    part.parent, part.first = stage.output, first
                else:
                    result.append(Copy(layer=stage.layer, source=part, output=view))
                first += part.shape.channels
        elif isinstance(stage, Slice):
            view = _view(stage.source, stage.first, stage.output)
            if _aligned(view, target):
                stage.output.parent, stage.output.first = stage.source, stage.first
            else:
                result.append(Copy(layer=stage.layer, source=view, output=stage.output))
        else:
            result.append(stage)
    return result


def _view(parent: Tensor, first: int, like: Tensor) -> Tensor:
    """The last run of a tensor's channels also owns its padding."""
    channels = like.shape.channels
    span = parent.span - first if first + channels == parent.shape.channels else channels
    return Tensor(like.shape, span, parent, first)


def _aligned(view: Tensor, target: Target) -> bool:
    return view.first % target.vector == 0 and view.span % target.vector == 0


def allocate(stages: list[Stage], source: Tensor, kept: Collection[Tensor], target: Target) -> int:
    """Set every tensor's offset and pitch, and return the elements that one image's arena needs.

    The input and `kept` stay valid after a run. A stage's output never shares memory with what the stage before it
    reads, so a backend may run two neighbouring stages as one.
    """
    uses = [[source], *(stage.reads + stage.writes for stage in stages), [source, *kept]]
    last_use = {tensor.root: time for time, used in enumerate(uses) for tensor in used}
    live: dict[Tensor, int] = {}  # the end of each live root
    size = 0
    for time, used in enumerate(uses):
        live = {root: end for root, end in live.items() if last_use[root] >= time - 1}
        for tensor in used:
            root = tensor.root
            if root not in live:
                root.pitch = target.pitch(root.span)
                length = round_up(root.shape.pixels * root.pitch, _ALIGNMENT)
                root.offset = _first_gap(live, length)
                live[root] = root.offset + length
                size = max(size, live[root])
            _place_view(tensor)
    return size


def _first_gap(live: dict[Tensor, int], length: int) -> int:
    start = 0
    for offset, end in sorted((root.offset, end) for root, end in live.items()):
        if offset - start >= length:
            break
        start = end
    return start


def _place_view(tensor: Tensor) -> None:
    first, root = 0, tensor
    while root.parent is not None:
        first, root = first + root.first, root.parent
    tensor.offset, tensor.pitch = root.offset + first, root.pitch
