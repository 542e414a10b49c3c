"""A small network that must come out right before kernels with a vendor's matrix instructions are trusted."""

from __future__ import annotations

import numpy as np

from yolocl.engine.device_engine import DeviceEngine
from yolocl.engine.kernel_backend import KernelBackend
from yolocl.errors import DeviceError
from yolocl.graph import reference
from yolocl.graph.layers import Convolution, Shape, Window
from yolocl.graph.network import Network
from yolocl.graph.random_weights import random_weights

_SIDE = 12
_FILTERS = (32, 128, 40)
_TOLERANCE = 1e-2


def self_test(backend: KernelBackend) -> str | None:
    """What went wrong, or None."""
    window = Window((3, 3), before=(1, 1))
    layers = tuple(
        Convolution(index=i, inputs=(i - 1,), shape=Shape(filters, _SIDE, _SIDE), window=window, activation="leaky")
        for i, filters in enumerate(_FILTERS)
    )
    network = Network(Shape(3, _SIDE, _SIDE), layers)
    weights = random_weights(network)
    x = np.random.default_rng(0).random((2, *network.input_shape), np.float32)
    try:
        (got,) = DeviceEngine(backend, network, weights, network.outputs, len(x)).forward(x)
    except DeviceError as error:
        return str(error)
    (want,) = reference.run(network, weights, x, network.outputs)
    return None if np.abs(got - want).max() <= _TOLERANCE * np.abs(want).max() else "they compute wrong results"
