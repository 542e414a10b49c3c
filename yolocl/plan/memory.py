"""Gives every tensor its place: routes become offsets where they can, and memory is reused once it is dead."""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Iterable

from yolocl.plan.stages import Concat, Copy, Depthwise, Slice, Stage, Tensor
from yolocl.plan.target import Target, round_up

_ALIGNMENT = 128  # elements: whole cache lines on any device
_ENDLESS = 1 << 62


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
    return Tensor(like.shape, span, parent, first, packing=parent.packing)


def _aligned(view: Tensor, target: Target) -> bool:
    return view.first % target.vector == 0 and view.span % target.vector == 0


def allocate(stages: list[Stage], source: Tensor, kept: Collection[Tensor], target: Target) -> int:
    """Set every tensor's offset and pitch, and return the elements that one image's arena needs.

    The input and `kept` stay valid after a run. A stage's output never shares memory with what the stage before it
    reads, so a backend may run two neighbouring stages as one. So it may three, if the middle one is depthwise.
    """
    uses = [[source], *(stage.reads + stage.writes for stage in stages), [source, *kept]]
    roots = _roots(tensor for used in uses for tensor in used)
    last_use = {roots[tensor][0]: time for time, used in enumerate(uses) for tensor in used}
    before_depthwise = {time for time, stage in enumerate(stages) if isinstance(stage, Depthwise)}
    arena, placed = _Arena(), set()
    freed_at: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for time, used in enumerate(uses):
        for start, end in freed_at.pop(time, ()):
            arena.free(start, end)
        for tensor in used:
            root, first = roots[tensor]
            if root not in placed:
                placed.add(root)
                root.pitch = target.pitch(root.span // root.packing) * root.packing
                length = round_up(root.shape.pixels * root.pitch // root.packing, _ALIGNMENT)
                start = arena.take(length)
                root.offset = start * root.packing
                last = last_use[root]
                freed_at[last + 2 + (last in before_depthwise)].append((start, start + length))
            tensor.offset, tensor.pitch = root.offset + first, root.pitch
    return arena.size


def _roots(tensors: Iterable[Tensor]) -> dict[Tensor, tuple[Tensor, int]]:
    """Each tensor's root, and its first channel there. A chain of nested routes is only walked once."""
    found: dict[Tensor, tuple[Tensor, int]] = {}
    for tensor in tensors:
        chain = []
        while tensor not in found and tensor.parent is not None:
            chain.append(tensor)
            tensor = tensor.parent
        root, first = found.setdefault(tensor, (tensor, 0))
        for view in reversed(chain):
            first += view.first
            found[view] = root, first
    return found


class _Arena:
    """Hands out the first gap that fits."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps = [(0, _ENDLESS)]  # in order, and never touching

    def take(self, length: int) -> int:
        index = next(index for index, (start, end) in enumerate(self._gaps) if end - start >= length)
        start, end = self._gaps[index]
        self._gaps[index : index + 1] = [(start + length, end)] if start + length < end else []
        self.size = max(self.size, start + length)
        return start

    def free(self, start: int, end: int) -> None:
        index = bisect(self._gaps, (start, end))
        if self._gaps[index][0] == end:
            end = self._gaps.pop(index)[1]
        if index and self._gaps[index - 1][1] == start:
            index -= 1
            start = self._gaps.pop(index)[0]
        self._gaps.insert(index, (start, end))
