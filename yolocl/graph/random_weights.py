"""Random weights that behave like trained ones, for benchmarks and tests.

Each kernel is scaled by an estimate of its input's mean square, so that every layer's values stay near 1. Biases
supply a fixed share of that, which keeps errors of the estimate from compounding through a deep network.
"""

from __future__ import annotations

import math

import numpy as np

from yolocl.graph.activations import ACTIVATIONS
from yolocl.graph.cost import ParameterShapes, parameter_shapes
from yolocl.graph.layers import (
    INPUT,
    Activation,
    BatchNorm,
    Connected,
    Convolution,
    Head,
    Layer,
    Local,
    Pool,
    Product,
    Region,
    Route,
    Shortcut,
    Upsample,
    Yolo,
    YoloV1,
)
from yolocl.graph.network import Floats, Network, Norm, Parameters, Weights

_INPUT_POWER = 1 / 3  # the mean square of pixels spread evenly over [0, 1]
_BIAS_SHARE = 0.1
_OBJECTNESS_BIAS = -4.0


def random_weights(network: Network, seed: int = 0) -> Weights:
    rng = np.random.default_rng(seed)
    normal = rng.standard_normal((16, 16, 16), np.float32)
    weights: dict[int, Parameters] = {}
    power = {INPUT: _INPUT_POWER}
    for layer in network.layers:
        powers = [power[index] for index in layer.inputs]
        if shapes := parameter_shapes(network, layer):
            weights[layer.index] = _draw(rng, layer, shapes, powers[0])
        estimate = _power_before_activation(network, layer, powers)
        if isinstance(layer, Convolution | Connected | Local | Shortcut | Product | Activation):
            estimate = float(np.mean(ACTIVATIONS[layer.activation](normal * math.sqrt(estimate)) ** 2))
        power[layer.index] = min(max(estimate, 1e-6), 1e6)
    for head in network.heads:
        if isinstance(network.layers[head.inputs[0]], Convolution | Connected) and head.inputs[0] != INPUT:
            _discourage_boxes(head, weights[head.inputs[0]])
    return weights


def _uniform(rng: np.random.Generator, shape: tuple[int, ...], centre: float, deviation: float) -> Floats:
    values = rng.random(shape, np.float32)
    values -= 0.5
    values *= deviation * math.sqrt(12)
    values += centre
    return values


def _draw(rng: np.random.Generator, layer: Layer, shapes: ParameterShapes, input_power: float) -> Parameters:
    bias = _uniform(rng, shapes.bias, 0, math.sqrt(_BIAS_SHARE))
    if isinstance(layer, Shortcut):
        return Parameters(_uniform(rng, shapes.kernel, 1, 0.4), bias)
    if isinstance(layer, Convolution) and layer.xnor:
        input_power = 1.0
    fan_in = max(1, math.prod(shapes.kernel) // bias.size)
    kernel = _uniform(rng, shapes.kernel, 0, math.sqrt((1 - _BIAS_SHARE) / (fan_in * input_power)))
    if not shapes.norm:
        return Parameters(kernel, bias)
    variance = _uniform(rng, shapes.bias, 1, 0.3)
    signs = np.where(rng.random(shapes.bias) < 0.1, np.float32(-1), np.float32(1))  # trained scales can be negative
    scale = signs * np.sqrt(variance) * _uniform(rng, shapes.bias, 1, 0.1)
    return Parameters(kernel, bias, Norm(scale, _uniform(rng, shapes.bias, 0, 0.1), variance))


def _power_before_activation(network: Network, layer: Layer, powers: list[float]) -> float:
    match layer:
        case Convolution() | Connected() | Local():
            return 1.0
        case BatchNorm():
            return powers[0] + _BIAS_SHARE
        case Route():
            return float(np.average(powers, weights=[network.shape_of(index).channels for index in layer.inputs]))
        case Shortcut() if layer.weighting:
            return sum(powers) / len(powers)
        case Shortcut():
            return sum(powers) + 0.6 * sum(math.sqrt(powers[0] * other) for other in powers[1:])  # both lean positive
        case Product():
            return math.prod(powers)
        case Pool(kind="max"):
            return powers[0] * (1 + 0.3 * math.log(layer.window.taps))
        case Upsample():
            return powers[0] * layer.scale**2 * (layer.stride**3 if layer.reverse else 1)
    return powers[0]


def _discourage_boxes(head: Head, producer: Parameters) -> None:
    """Lowers the objectness that the layer before `head` gives, so that few boxes pass a threshold."""
    if isinstance(head, Yolo | Region):
        producer.bias.reshape(len(head.anchors), -1)[:, -head.classes - 1] = _OBJECTNESS_BIAS
    elif isinstance(head, YoloV1):  # its scores are products of raw values
        producer.kernel[:] *= 0.2
        producer.bias[:] *= 0.2
