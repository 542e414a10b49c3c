"""The CPU peers in int8, on yolocl's ONNX export as ONNX Runtime quantises it."""

from __future__ import annotations

from pathlib import Path
from types import SimpleNamespace

import onnx
from onnxruntime import quantization

from comparison.cpu_peers import ONNX_RUNTIME, OPENVINO, fix_batch, onnxruntime_call, openvino_call
from comparison.race import Call
from yolocl.graph.network import Floats

# With only convolutions' inputs quantised, OpenVINO fuses each activation between a product and its requantisation.
_SETTINGS = {
    OPENVINO: {
        "op_types_to_quantize": ["Conv"],
        "extra_options": {"OpTypesToExcludeOutputQuantization": ["Conv"], "QuantizeBias": False},
    },
    ONNX_RUNTIME: {},
}


def write_int8_models(exported: onnx.ModelProto, x: Floats, folder: Path) -> None:
    """One for each peer, in the form that it runs fastest."""
    fix_batch(exported, len(x))
    onnx.save(onnx.shape_inference.infer_shapes(exported), plain := folder / "plain.onnx")
    for peer, settings in _SETTINGS.items():
        reader = SimpleNamespace(get_next=[None, {exported.graph.input[0].name: x}].pop)
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            plain, folder / peer, reader, per_channel=True, activation_type=unsigned, **settings
        )


def int8_calls(folder: Path, x: Floats, threads: int) -> dict[str, Call]:
    return {
        OPENVINO: openvino_call((folder / OPENVINO).read_bytes(), x, INFERENCE_NUM_THREADS=threads),
        ONNX_RUNTIME: onnxruntime_call((folder / ONNX_RUNTIME).read_bytes(), x, threads),
    }
