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
# Filters, size, stride and groups. On Hopper these are the stem, patches, im2col, and a separable block as a guest.
_LAYERS = ((32, 3, 1, 1), (128, 3, 1, 1), (24, 3, 2, 1), (24, 3, 1, 24), (40, 1, 1, 1))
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
    layers, side = [], _SIDE
    for index, (filters, size, stride, groups) in enumerate(_LAYERS):
        side //= stride
        shape, window = Shape(filters, side, side), Window((size, size), (stride, stride), (size // 2, size // 2))
        layers.append(
            Convolution(index=index, inputs=(index - 1,), shape=shape, window=window, groups=groups, activation="leaky")
        )
    return Network(Shape(3, _SIDE, _SIDE), tuple(layers))
