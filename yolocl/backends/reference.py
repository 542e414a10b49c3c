"""The NumPy reference as an engine."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from yolocl.backends.interface import Batch, Pending
from yolocl.graph import reference
from yolocl.graph.decode import decode
from yolocl.graph.network import Floats, Network, Weights
from yolocl.graph.resize import place


class ReferenceEngine:
    def __init__(self, network: Network, weights: Weights, wanted: Sequence[int]) -> None:
        self.network, self.weights, self.wanted = network, weights, wanted

    def forward(self, batch: Batch) -> list[Floats]:
        if not isinstance(batch, np.ndarray):
            _, height, width = self.network.input_shape
            planes = (np.divide(frame.pixels.transpose(2, 0, 1)[::-1], 255, dtype=np.float32) for frame in batch)
            batch = np.stack([place(x, frame.placement, width, height) for x, frame in zip(planes, batch, strict=True)])
        return reference.run(self.network, self.weights, batch, self.wanted)

    def submit(self, batch: Batch, thresh: float) -> Pending:
        found = decode(self.network, self.forward(batch), thresh)
        return lambda: found
