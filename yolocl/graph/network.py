"""A network: its layers, and the trained values that go with them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.graph.layers import INPUT, Head, Layer, Shape

Floats = NDArray[np.float32]

BATCH_NORM_EPSILON = 1e-5


class Norm(NamedTuple):
    scale: Floats
    mean: Floats
    variance: Floats


@dataclass(frozen=True)
class Parameters:
    """One layer's trained values, with batch norm not yet folded. `bias` is added after `norm`.

    | layer       | kernel                         | bias              |
    | Convolution | [filters, C / groups, kh, kw]  | [filters]         |
    | Connected   | [outputs, C * H * W]           | [outputs]         |
    | Local       | [oh, ow, filters, C, kh, kw]   | [filters, oh, ow] |
    | BatchNorm   | empty                          | [C]               |
    | Shortcut    | [inputs, 1] or [inputs, C]     | empty             |
    """

    kernel: Floats
    bias: Floats
    norm: Norm | None = None


Weights = Mapping[int, Parameters]  # by layer index


@dataclass(frozen=True)
class Network:
    input_shape: Shape
    layers: tuple[Layer, ...]
    letterbox: bool = False

    def shape_of(self, index: int) -> Shape:
        return self.input_shape if index == INPUT else self.layers[index].shape

    @property
    def heads(self) -> list[Head]:
        return [layer for layer in self.layers if isinstance(layer, Head)]

    @property
    def outputs(self) -> list[int]:
        """The layers whose outputs `forward` returns by default: the heads' inputs, or else the last layer."""
        return [head.inputs[0] for head in self.heads] or [len(self.layers) - 1]
