"""`yolocl info`: a model's layers, arithmetic and memory. It needs neither weights nor a device."""

from __future__ import annotations

import argparse

from yolocl.cli import options
from yolocl.cli.boards import add_board_options, board_report, check_board_options
from yolocl.cli.results import Results, byte_size, table
from yolocl.formats.model import read_model
from yolocl.graph import layers
from yolocl.graph.cost import flops, parameter_count
from yolocl.graph.network import Network
from yolocl.plan.precision import PRECISIONS
from yolocl.tools.measure import device_memory

_TITLES = ("layer", "type", "details", "output WxHxC", "parameters", "MFLOP")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_board_options(parser, exploring=True)
    options.add_model_options(parser, from_source=True)


def run(arguments: argparse.Namespace) -> int:
    check_board_options(arguments)
    files = options.locate_model(arguments, need_weights=False)
    model = read_model(files, arguments.size)
    if arguments.weights and files.weights:
        model.read_weights()  # an error if they do not fit
    network = model.network
    parameters = sum(parameter_count(network, layer) for layer in network.layers)
    work = sum(flops(network, layer) for layer in network.layers)
    activations = device_memory(network, arguments.batch, PRECISIONS[arguments.precision])
    classes = network.heads[-1].classes if network.heads else None
    channels, height, width = network.input_shape
    board_lines, board_fields = board_report(network, files.name, arguments) if arguments.board else ([], {})

    with Results(arguments.json) as results:
        results.text(
            *table(_TITLES, [_row(network, layer) for layer in network.layers], "><<>>>"),
            "",
            f"{files.name}: input {width}x{height}x{channels}, {len(network.layers)} layers"
            + (f", {classes} classes" if classes else ""),
            f"work:    {work / 1e9:.3f} GFLOP for each image",
            f"weights: {parameters:,} parameters, {byte_size(4 * parameters)} in float32",
            f"memory:  {byte_size(activations)} of activations at batch {arguments.batch} in {arguments.precision}",
            *(["", *board_lines] if board_lines else []),
        )
        results.record(
            {"model": files.name, "size": [width, height], "channels": channels, "classes": classes}
            | {"flops": work, "parameters": parameters, "batch": arguments.batch, "precision": arguments.precision}
            | {"activation_bytes": activations, "layers": [_record(network, layer) for layer in network.layers]}
            | board_fields
        )
    return 0


def _record(network: Network, layer: layers.Layer) -> dict[str, object]:
    return {
        "index": layer.index,
        "type": layer.section,
        "inputs": layer.inputs,
        "shape": layer.shape,
        "parameters": parameter_count(network, layer),
        "flops": flops(network, layer),
    }


def _row(network: Network, layer: layers.Layer) -> tuple[object, ...]:
    parameters, work = parameter_count(network, layer), flops(network, layer)
    output = "" if isinstance(layer, layers.Head) else "x".join(map(str, reversed(layer.shape)))
    costs = (f"{parameters:,}" if parameters else "", f"{work / 1e6:,.1f}" if work else "")
    return layer.index, layer.section, ", ".join(_details(layer)), output, *costs


def _details(layer: layers.Layer) -> list[str]:
    details = []
    if layer.inputs != (layer.index - 1,) or isinstance(layer, layers.Route):
        details.append("from " + " ".join(map(str, layer.inputs)))
    if isinstance(layer, layers.Convolution | layers.Local | layers.Pool):
        (height, width), (down, across) = layer.window.size, layer.window.stride
        details.append(f"{width}x{height}/{across}" + ("" if down == across else f"x{down}"))
    match layer:
        case layers.Convolution() if layer.groups > 1:
            details.append(f"{layer.groups} groups")
        case layers.Route() if layer.groups > 1:
            details.append(f"part {layer.group_id + 1} of {layer.groups}")
        case layers.Upsample() | layers.Reorg():
            details.append(f"stride {layer.stride}")
        case layers.Head():
            details.append(f"{layer.classes} classes")
    if (activation := getattr(layer, "activation", "linear")) != "linear":
        details.append(activation)
    return details
