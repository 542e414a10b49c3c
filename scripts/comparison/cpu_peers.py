"""The CPU peers, on yolocl's ONNX export of the same network with the same weights."""

from __future__ import annotations

import cv2
import numpy as np
import onnx
import onnxruntime
import openvino

from comparison.race import Call
from yolocl.graph.network import Floats

ONNX_RUNTIME, OPENVINO, OPENVINO_DEFAULT, OPENCV = "ONNX Runtime", "OpenVINO", "OpenVINO below fp32", "OpenCV 4"


def cpu_calls(exported: onnx.ModelProto, x: Floats, threads: int) -> dict[str, Call]:
    """OpenCV only if its version is 4, and OpenVINO's default precision only if that is lower than float32."""
    fix_batch(exported, len(x))
    model = exported.SerializeToString()
    calls = {
        ONNX_RUNTIME: onnxruntime_call(model, x, threads),
        OPENVINO: openvino_call(model, x, INFERENCE_PRECISION_HINT="f32"),
    }
    if openvino.Core().get_property("CPU", "INFERENCE_PRECISION_HINT") != openvino.Type.f32:
        calls[OPENVINO_DEFAULT] = openvino_call(model, x)

    if cv2.__version__.startswith("4"):
        net = cv2.dnn.readNetFromONNX(np.frombuffer(model, np.uint8))
        outputs = net.getUnconnectedOutLayersNames()

        def opencv_call() -> object:
            net.setInput(x)
            return net.forward(outputs)

        calls[OPENCV] = opencv_call
    return calls


def fix_batch(exported: onnx.ModelProto, batch: int) -> None:
    """The peers are fastest with fixed shapes."""
    for value in (*exported.graph.input, *exported.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = batch


def onnxruntime_call(model: bytes, x: Floats, threads: int) -> Call:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feed = {session.get_inputs()[0].name: x}
    return lambda: session.run(None, feed)


def openvino_call(model: bytes, x: Floats, **hints: str | int) -> Call:
    core = openvino.Core()
    compiled = core.compile_model(core.read_model(model), "CPU", {"PERFORMANCE_HINT": "LATENCY", **hints})
    request = compiled.create_infer_request()
    return lambda: request.infer([x])


def versions() -> str:
    opencv = f", OpenCV {cv2.__version__}" if cv2.__version__.startswith("4") else ""
    return f"ONNX Runtime {onnxruntime.__version__}, OpenVINO {openvino.__version__.split('-')[0]}{opencv}"
