"""The matrix cores are the default only where they beat the portable kernels."""

from __future__ import annotations

import logging
from functools import cache

from yolocl.backends.amd.backend import AmdBackend
from yolocl.backends.gpu.backend import GpuBackend
from yolocl.engine.device_engine import DeviceEngine
from yolocl.engine.interface import Backend
from yolocl.engine.steps import device_times
from yolocl.graph.layers import Convolution, Shape, Window
from yolocl.graph.network import Network
from yolocl.graph.random_weights import random_weights
from yolocl.plan.precision import FP16
from yolocl.runtime.context import Context, device_errors

_ROUNDS = 15
_CLEAR_WIN = 0.95  # so that noise seldom changes the winner from one run to the next

# As in the middle of a YOLO, with a 3x3 layer at stride 1, where the portable kernels have Winograd.
_INPUT = Shape(64, 104, 104)
_LAYERS = (
    (Shape(128, 52, 52), Window((3, 3), (2, 2), (1, 1))),
    (Shape(256, 52, 52), Window((3, 3), before=(1, 1))),
    (Shape(128, 52, 52), Window((1, 1))),
)


def beats_portable_kernels(backend: Backend) -> bool:
    assert isinstance(backend, AmdBackend)
    matrix, portable = race(backend.context)
    wins = matrix < _CLEAR_WIN * portable
    if not wins:
        message = "using the portable kernels: they take %.2f ms where the matrix cores take %.2f"
        logging.getLogger("yolocl").info(message, portable, matrix)
    return wins


@cache
def race(shared: Context) -> list[float]:
    """The milliseconds that each takes: first the matrix cores, then the portable kernels."""
    layers = tuple(
        Convolution(index=index, inputs=(index - 1,), shape=shape, window=window, activation="leaky")
        for index, (shape, window) in enumerate(_LAYERS)
    )
    network, context = Network(_INPUT, layers), Context(shared.device, shared.device.handle)
    weights = random_weights(network)
    backends = AmdBackend(context, FP16), GpuBackend(context, FP16)
    engines = [DeviceEngine(backend, network, weights, network.outputs, 1) for backend in backends]
    runs = [[launch for step in engine.steps for launch in step.launches] for engine in engines]
    with device_errors(context.device):
        return device_times(engines[0].workspace, runs, _ROUNDS)
