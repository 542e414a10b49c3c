"""The NumPy reference as a backend."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from yolocl.engine.interface import Batch, Pending
from yolocl.errors import InputError
from yolocl.graph import reference
from yolocl.graph.decode import decode
from yolocl.graph.layers import Shape
from yolocl.graph.network import Floats, Network, Weights
from yolocl.graph.resize import as_planes, place
from yolocl.plan.precision import FP32, INT8, Precision
from yolocl.quantization.reference import Int8Reference
from yolocl.quantization.scales import Quantization


def as_tensor(batch: Batch, shape: Shape) -> Floats:
    """The network's [N, C, H, W] input, with frames resized on the host."""
    if isinstance(batch, np.ndarray):
        return batch
    planes = (as_planes(np.asarray(frame.pixels)) for frame in batch)
    sides = shape.width, shape.height
    return np.stack([place(x, frame.placement, *sides) for x, frame in zip(planes, batch, strict=True)])


class ReferenceEngine:
    def __init__(
        self, network: Network, weights: Weights, wanted: Sequence[int], quantization: Quantization | None = None
    ) -> None:
        self.network, self.weights, self.wanted = network, weights, wanted
        self._int8 = Int8Reference(network, weights, quantization, wanted) if quantization else None

    def forward(self, batch: Batch) -> list[Floats]:
        x = as_tensor(batch, self.network.input_shape)
        if self._int8:
            return [np.stack(outputs) for outputs in zip(*map(self._int8.run, x), strict=True)]
        return reference.run(self.network, self.weights, x, self.wanted)

    def submit(self, batch: Batch, thresh: float) -> Pending:
        found = decode(self.network, self.forward(batch), thresh)
        return lambda: found

    def network_call(self, batch: Batch) -> NoReturn:
        raise InputError("bench needs an OpenCL device, not the reference. Choose one with --device.")

    profile = network_call


@dataclass(frozen=True)
class ReferenceBackend:
    precision: Precision = FP32

    name = "reference"
    precisions = (FP32, INT8)
    device = None

    def accept(self, network: Network, batch: int) -> None:
        """It runs every network."""

    def engine(
        self, network: Network, weights: Weights, wanted: Sequence[int], batch: int, quantization: Quantization | None
    ) -> ReferenceEngine:
        return ReferenceEngine(network, weights, wanted, quantization)
