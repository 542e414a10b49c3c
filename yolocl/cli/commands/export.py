"""`yolocl export`: the network with its weights, for other runtimes. It needs no device."""

from __future__ import annotations

import argparse
from importlib.util import find_spec
from pathlib import Path

from yolocl.cli import options
from yolocl.cli.results import Results, byte_size
from yolocl.errors import InputError, YoloclError
from yolocl.formats.model import read_model
from yolocl.outputs import replacing
from yolocl.util.files import write_whole


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--onnx", metavar="FILE", nargs="?", const="", required=True, help="default: MODEL.onnx")
    parser.add_argument("--decode", action="store_true", help="output boxes and scores, in place of the heads' inputs")
    options.add_model_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.onnx and Path(arguments.onnx).suffix.lower() != ".onnx":
        raise InputError(f"--onnx takes the file to write, whose name must end in .onnx, not {arguments.onnx}")
    if arguments.precision != "fp32":
        raise InputError(f"ONNX models are written in fp32, not {arguments.precision}")
    if find_spec("onnx") is None:
        raise YoloclError("Exporting needs the onnx package. Run `pip install onnx`.")
    from yolocl.formats.onnx.model import to_onnx

    files = options.locate_model(arguments)
    path = Path(arguments.onnx or f"{files.name}.onnx")
    replacing.check_replaceable("--onnx", path, replacing.ONNX_MODEL)
    parsed = read_model(files, arguments.size)
    names = parsed.names if files.names else []
    model = to_onnx(parsed.network, parsed.read_weights(), decode=arguments.decode, name=files.name, names=names)
    data = model.SerializeToString()
    inputs, outputs = (
        {
            value.name: [axis.dim_param or axis.dim_value for axis in value.type.tensor_type.shape.dim]
            for value in values
        }
        for values in (model.graph.input, model.graph.output)
    )
    with Results(arguments.json) as results:
        write_whole(path, data)
        results.text(f"{path}: {byte_size(len(data))}")
        for role, shapes in (("input", inputs), ("output", outputs)):
            results.text(*(f"{role:6}  {name}  [{', '.join(map(str, shape))}]" for name, shape in shapes.items()))
        results.record(
            {"model": files.name, "path": str(path), "bytes": len(data), "inputs": inputs, "outputs": outputs}
        )
    return 0
