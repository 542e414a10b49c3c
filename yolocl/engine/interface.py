"""What a Model needs from whatever runs its network: an OpenCL device or the NumPy reference."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from yolocl.graph.network import Floats
from yolocl.graph.resize import Placement


class Frame(NamedTuple):
    pixels: NDArray[np.uint8]  # contiguous [H, W, C], BGR or grey
    placement: Placement


Batch = Sequence[Frame] | Floats  # frames to resize, or a ready [N, C, H, W] input; at most the engine's batch
Pending = Callable[[], NDArray[Any]]  # waits, and gives rows of graph.candidates.CANDIDATE


class Engine(Protocol):
    """Safe to call from several threads. The inputs of a call may be changed as soon as it returns."""

    def forward(self, batch: Batch) -> list[Floats]:
        """The outputs of the layers that the engine was made for."""

    def submit(self, batch: Batch, thresh: float) -> Pending:
        """Start looking for boxes. Further batches may be submitted before this one is waited for."""
