"""The two protocols through which all other code reaches a backend, whichever it is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from yolocl.graph.network import Floats, Network, Weights
from yolocl.graph.resize import Placement
from yolocl.graph.yuv import YuvFrame
from yolocl.plan.precision import Precision
from yolocl.plan.stages import Stage
from yolocl.quantization.scales import Quantization
from yolocl.runtime.devices import Device


class PlacedFrame(NamedTuple):
    pixels: NDArray[np.uint8] | YuvFrame  # contiguous [H, W, C], BGR or grey; planes only if the backend `converts_yuv`
    placement: Placement


Batch = Sequence[PlacedFrame] | Floats  # frames to resize, or a ready [N, C, H, W] input; at most the engine's batch
Pending = Callable[[], NDArray[Any]]  # waits, and gives rows of graph.candidates.CANDIDATE


class StepTime(NamedTuple):
    label: str
    ms: float
    flops: int  # of the whole batch, as a direct convolution would need them
    stages: Sequence[Stage] = ()  # if the engine has a plan


class Engine(Protocol):
    """Safe to call from several threads. The inputs of a call may be changed as soon as it returns."""

    def forward(self, batch: Batch) -> list[Floats]:
        """The outputs of the layers that the engine was made for."""

    def submit(self, batch: Batch, thresh: float) -> Pending:
        """Start looking for boxes. Further batches may be submitted before this one is waited for."""

    def network_call(self, batch: Batch) -> Callable[[], None]:
        """Uploads the batch, and gives a call that runs it from the input to the outputs on the device, and waits."""

    def profile(self, batch: Batch) -> list[StepTime]:
        """The time of each step. Stages that normally share one long kernel run apart here."""


class Backend(Protocol):
    """A way to run networks in one precision: a family of kernels on a device, an FPGA's circuit, or the reference."""

    @property
    def name(self) -> str: ...

    @property
    def precision(self) -> Precision: ...

    @property
    def device(self) -> Device | None:
        """None if it runs in NumPy."""

    def accept(self, network: Network, batch: int) -> None:
        """Raises a YoloclError if it cannot run this network. It needs no weights, and allocates nothing."""

    def engine(
        self, network: Network, weights: Weights, wanted: Sequence[int], batch: int, quantization: Quantization | None
    ) -> Engine:
        """An engine for the outputs of the `wanted` layers. A calibrated precision comes with its `quantization`."""
