"""Darknet's activations. Each maps a float32 [C, H, W] array to another, and stays finite for any finite input."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from yolocl.graph.network import Floats

Activate = Callable[[Floats], Floats]

_NORMALIZE_EPSILON = 1e-4


def logistic(x: Floats) -> Floats:
    small = np.exp(-np.abs(x))
    result: Floats = np.where(x >= 0, np.float32(1), small) / (1 + small)
    return result


def _mish(x: Floats) -> Floats:
    result: Floats = x * np.tanh(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))
    return result


def _hard_mish(x: Floats) -> Floats:
    bend = np.clip(x, -2, 0)
    return np.where(x > 0, x, bend * bend / 2 + bend)


def _gelu(x: Floats) -> Floats:
    bounded = np.clip(x, -10, 10)  # tanh is saturated there, and the cube cannot overflow
    result: Floats = 0.5 * x * (1 + np.tanh(0.797885 * bounded + 0.035677 * bounded * bounded * bounded))
    return result


def _stair(x: Floats) -> Floats:
    whole = np.floor(x)
    result: Floats = np.floor(x / 2) + (whole % 2) * (x - whole)
    return result


def _clamped(low: float, high: float, outer_slope: float, slope: float = 1, offset: float = 0) -> Activate:
    """A line between `low` and `high` that goes on at `outer_slope` beyond them."""

    def activate(x: Floats) -> Floats:
        inner = np.clip(x, low, high)
        result: Floats = inner * slope + offset + (x - inner) * outer_slope
        return result

    return activate


def _elu(gain: float, depth: float) -> Activate:
    def activate(x: Floats) -> Floats:
        return np.asarray(gain * (np.maximum(x, 0) + depth * np.expm1(np.minimum(x, 0))), np.float32)

    return activate


def _normalized(x: Floats, epsilon: float | Floats = _NORMALIZE_EPSILON) -> Floats:
    result: Floats = x / (x.sum(axis=0) + epsilon)
    return result


def _normalize_softmax(x: Floats) -> Floats:
    """e^x / (sum of e^x + epsilon), with both sides scaled so that neither overflows."""
    shift = np.maximum(x.max(axis=0), 0)
    return _normalized(np.exp(x - shift), _NORMALIZE_EPSILON * np.exp(-shift))


ACTIVATIONS: dict[str, Activate] = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "leaky": lambda x: np.maximum(x, 0.1 * x),
    "relie": lambda x: np.maximum(x, 0.01 * x),
    "ramp": lambda x: np.maximum(x, 0) + 0.1 * x,
    "relu6": lambda x: np.clip(x, 0, 6),
    "hardtan": lambda x: np.clip(x, -1, 1),
    "lhtan": _clamped(0, 1, outer_slope=0.001),
    "plse": _clamped(-4, 4, outer_slope=0.01, slope=0.125, offset=0.5),
    "stair": _stair,
    "logistic": logistic,
    "loggy": lambda x: np.tanh(x / 2),
    "tanh": np.tanh,
    "swish": lambda x: x * logistic(x),
    "mish": _mish,
    "hard_mish": _hard_mish,
    "gelu": _gelu,
    "elu": _elu(gain=1, depth=1),
    "selu": _elu(gain=1.0507, depth=1.6732),
    "normalize_channels": lambda x: _normalized(np.maximum(x, 0)),
    "normalize_channels_softmax": _normalize_softmax,
    "normalize_channels_softmax_maxval": lambda x: _normalized(np.exp(x - x.max(axis=0))),
}
