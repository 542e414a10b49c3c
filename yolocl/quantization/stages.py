"""The stages that only int8 has. Moves are the usual stages, on tensors of bytes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from yolocl.graph.network import Floats
from yolocl.plan.stages import Conv, Gather, Stage, Unary, describe, describe_window
from yolocl.quantization.scales import Int8Filters, Int8s

BYTES = 4  # the packing of an int8 tensor in an arena of floats


@dataclass(eq=False, kw_only=True)
class Int8Conv(Conv):
    """The sums are rescaled to int8 and looked up in the table. The shortcut then weighs them with the residual."""

    integers: Callable[[], Int8Filters]
    table: Callable[[], Int8s] | None = None  # [filters, 256]
    shortcut: Callable[[], Int8Filters] | None = None

    @property
    def label(self) -> str:
        return f"int8 {super().label}"


@dataclass(eq=False, kw_only=True)
class Int8Depthwise(Int8Conv):
    """One filter for each channel. The source may be several maps side by side, which a shortcut adds."""

    @property
    def label(self) -> str:
        work = "shortcut" if self.depth > 1 else f"depthwise {describe_window(self.window)}"
        return f"int8 {work} {describe(self.shape)}"


@dataclass(eq=False, kw_only=True)
class Quantize(Unary):
    scales: Floats


@dataclass(eq=False, kw_only=True)
class Dequantize(Unary):
    scales: Floats


def gathered_places(stage: Gather) -> NDArray[np.int32]:
    """[H, W, C]: each value's distance from the source's start, or -1 for zero."""
    indices = stage.table().transpose(1, 2, 0)
    channel, pixel = np.divmod(indices, stage.source.shape.pixels)
    return np.where(indices < 0, -1, pixel * stage.source.pitch + channel).astype(np.int32)


def is_int8(stage: Stage) -> bool:
    return any(tensor.packing == BYTES for tensor in stage.tensors().values())
