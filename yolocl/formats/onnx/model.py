"""A whole network as an ONNX model."""

from __future__ import annotations

import json
from collections.abc import Sequence

from onnx import ModelProto

from yolocl.errors import InputError, ModelError
from yolocl.formats.onnx.graph import Graph, Shapes
from yolocl.formats.onnx.heads import emit_head
from yolocl.formats.onnx.layers import Value, emit_layer, refuse
from yolocl.graph.cost import parameter_count
from yolocl.graph.layers import INPUT
from yolocl.graph.network import Network, Weights

_LARGEST_WEIGHTS = 2_000_000_000  # bytes: a protocol buffer must stay under 2 GiB


def to_onnx(
    network: Network, weights: Weights, *, decode: bool = False, name: str = "darknet", names: Sequence[str] = ()
) -> ModelProto:
    """The input is `images`. The outputs are those of `forward`, or with `decode` they are `boxes` and `scores`."""
    if decode and not network.heads:
        raise InputError(f"{name} is not a detector, so it has no boxes to decode. Export it without decoding.")
    if 4 * sum(parameter_count(network, layer) for layer in network.layers) > _LARGEST_WEIGHTS:
        raise ModelError(f"{name} has over 2 GB of weights, which is more than an ONNX file can hold.")
    graph = Graph()
    values = _emit_layers(graph, network, weights)
    outputs = _emit_boxes(graph, network, values) if decode else _emit_outputs(graph, values)
    model = graph.model(name, {"images": network.input_shape}, outputs)
    if names:
        model.metadata_props.add(key="names", value=json.dumps(list(names)))
    return model


def _emit_layers(graph: Graph, network: Network, weights: Weights) -> list[Value]:
    """The network's outputs, and only the layers that lead to them."""
    needed = set(network.outputs)
    for layer in reversed(network.layers):
        if layer.index in needed:
            needed.update(layer.inputs)
    values = {INPUT: Value("images", network.input_shape)}
    for layer in network.layers:
        if layer.index in needed:
            graph.scope = f"layer_{layer.index}"
            values[layer.index] = emit_layer(graph, layer, [values[index] for index in layer.inputs], weights)
    return [values[index] for index in network.outputs]


def _emit_outputs(graph: Graph, values: list[Value]) -> Shapes:
    return {graph.op("Identity", x, name=f"output_{index}"): shape for index, (x, shape) in enumerate(values)}


def _emit_boxes(graph: Graph, network: Network, values: list[Value]) -> Shapes:
    classes, decoded = network.heads[0].classes, []
    for head, value in zip(network.heads, values, strict=True):
        if head.classes != classes:
            refuse(head, "decoding heads with different numbers of classes", " Export the network without decoding.")
        graph.scope = f"layer_{head.index}"
        decoded.append(emit_head(graph, head, value, network.input_shape))
    count = sum(part.total for part in decoded)
    return {
        graph.op("Concat", *(part.boxes for part in decoded), axis=1, name="boxes"): (count, 4),
        graph.op("Concat", *(part.scores for part in decoded), axis=1, name="scores"): (count, classes),
    }
