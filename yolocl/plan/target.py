"""What the planner needs to know about a backend."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from yolocl.graph.layers import Shape
from yolocl.plan.stages import Conv, Tensor

NARROW_SPAN = 4


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


@dataclass(frozen=True)
class Target:
    vector: int  # tensors start at, and are padded to, a multiple of this many channels
    pitch: Callable[[int], int] = lambda span: span  # elements from one pixel to the next
    reads_narrow: Callable[[Conv], bool] = lambda conv: False  # whether it takes an image of NARROW_SPAN channels
    overlaps_stages: bool = False  # whether one starts on the first images while the one before ends the last

    def tensor(self, shape: Shape, packing: int = 1) -> Tensor:
        return Tensor(shape, round_up(shape.channels, self.vector), packing=packing)
