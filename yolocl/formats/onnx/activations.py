"""Darknet's activations as ONNX nodes."""

from __future__ import annotations

from collections.abc import Callable

from yolocl.formats.onnx.graph import Graph

Emit = Callable[[Graph, str], str]

_NORMALIZE_EPSILON = 1e-4


def _node(kind: str, *constants: float, **attributes: float) -> Emit:
    return lambda graph, x: graph.op(kind, x, *constants, name=None, **attributes)


def _clamped(low: float, high: float, outer_slope: float, slope: float = 1.0, offset: float = 0.0) -> Emit:
    def emit(graph: Graph, x: str) -> str:
        inner = graph.op("Mul", graph.op("Clip", x, low, high), slope - outer_slope)
        return graph.op("Add", graph.op("Add", inner, graph.op("Mul", x, outer_slope)), offset)

    return emit


def _stair(graph: Graph, x: str) -> str:
    steps = graph.op("Floor", graph.op("Mul", x, 0.5))
    rise = graph.op("Sub", graph.op("Sub", x, graph.op("Mul", steps, 2.0)), 1.0)
    return graph.op("Add", steps, graph.op("Relu", rise))


def _hard_mish(graph: Graph, x: str) -> str:
    return graph.op("Mul", x, graph.op("HardSigmoid", x, alpha=0.5, beta=1.0))


def _gelu(graph: Graph, x: str) -> str:
    bounded = graph.op("Clip", x, -10.0, 10.0)
    factor = graph.op("Add", graph.op("Mul", graph.op("Mul", bounded, bounded), 2 * 0.035677), 2 * 0.797885)
    return graph.op("Mul", x, graph.op("Sigmoid", graph.op("Mul", bounded, factor)))


def _normalized(graph: Graph, x: str, epsilon: str | float = _NORMALIZE_EPSILON) -> str:
    return graph.op("Div", x, graph.op("Add", graph.op("ReduceSum", x, [1]), epsilon))


def _normalize_softmax(graph: Graph, x: str) -> str:
    shift = graph.op("Relu", graph.op("ReduceMax", x, [1]))
    epsilon = graph.op("Mul", graph.op("Exp", graph.op("Neg", shift)), _NORMALIZE_EPSILON)
    return _normalized(graph, graph.op("Exp", graph.op("Sub", x, shift)), epsilon)


def _normalize_softmax_maxval(graph: Graph, x: str) -> str:
    return _normalized(graph, graph.op("Exp", graph.op("Sub", x, graph.op("ReduceMax", x, [1]))))


ACTIVATIONS: dict[str, Emit] = {
    "linear": lambda graph, x: x,
    "relu": _node("Relu"),
    "leaky": _node("LeakyRelu", alpha=0.1),
    "relie": _node("LeakyRelu", alpha=0.01),
    "ramp": lambda graph, x: graph.op("Add", graph.op("Relu", x), graph.op("Mul", x, 0.1)),
    "relu6": _node("Clip", 0.0, 6.0),
    "hardtan": _node("Clip", -1.0, 1.0),
    "lhtan": _clamped(0.0, 1.0, outer_slope=0.001),
    "plse": _clamped(-4.0, 4.0, outer_slope=0.01, slope=0.125, offset=0.5),
    "stair": _stair,
    "logistic": _node("Sigmoid"),
    "loggy": lambda graph, x: graph.op("Tanh", graph.op("Mul", x, 0.5)),
    "tanh": _node("Tanh"),
    "swish": lambda graph, x: graph.op("Mul", x, graph.op("Sigmoid", x)),
    "mish": _node("Mish"),
    "hard_mish": _hard_mish,
    "gelu": _gelu,
    "elu": _node("Elu"),
    "selu": _node("Selu", alpha=1.6732, gamma=1.0507),
    "normalize_channels": lambda graph, x: _normalized(graph, graph.op("Relu", x)),
    "normalize_channels_softmax": _normalize_softmax,
    "normalize_channels_softmax_maxval": _normalize_softmax_maxval,
}
