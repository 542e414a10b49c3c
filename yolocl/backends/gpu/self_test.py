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

_SIDE = 16
_LAYERS = ((32, 1), (128, 1), (40, 2))  # filters and stride. Hopper has one way to load pixels for each
_TOLERANCE = 1e-2


def self_test(backend: KernelBackend) -> str | None:
    """What went wrong, or None."""
    network = small_network()
    weights = random_weights(network)
    x = np.random.default_rng(0).random((2, *network.input_shape), np.float32)
    try:
        (got,) = DeviceEngine(backend, network, weights, network.outputs, len(x)).forward(x)
    except DeviceError as error:
        return str(error)
    (want,) = reference.run(network, weights, x, network.outputs)
    return None if np.abs(got - want).max() <= _TOLERANCE * np.abs(want).max() else "they compute wrong results"


def small_network() -> Network:
    layers = []
    for index, (filters, stride) in enumerate(_LAYERS):
        shape, window = (
            Shape(filters, _SIDE // stride, _SIDE // stride),
            Window((3, 3), (stride, stride), before=(1, 1)),
        )
        layers.append(Convolution(index=index, inputs=(index - 1,), shape=shape, window=window, activation="leaky"))
    return Network(Shape(3, _SIDE, _SIDE), tuple(layers))
