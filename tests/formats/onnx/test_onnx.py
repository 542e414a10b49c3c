"""ONNX Runtime gives Darknet's tensors and boxes from an exported model."""

import numpy as np
import pytest

from tests.support.conformance import LAYERS, Case, cases
from yolocl.errors import InputError, ModelError
from yolocl.graph import reference
from yolocl.graph.activations import ACTIVATIONS
from yolocl.graph.decode import decode
from yolocl.tools.verify import relative_error

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

from yolocl.formats.onnx import activations as onnx_activations  # noqa: E402
from yolocl.formats.onnx.model import to_onnx  # noqa: E402

REFUSED = {"local": r"this \[local\]", "softmax_tree": "a softmax over a tree"}
NOT_DECODED = {"region_tree": "decoding with a class tree"}


def run(model, x):
    onnx.checker.check_model(model, full_check=True)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"images": x})


def check_boxes(network, model, x, head_inputs):
    boxes, scores = run(model, x)
    want = decode(network, head_inputs, 0.05)
    assert len(want)
    np.testing.assert_allclose(boxes[want["image"], want["origin"]], want["box"], rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(scores[want["image"], want["origin"], want["class_id"]], want["score"], atol=1e-4)


def check_case(case, folder):
    network, weights = case.load(folder)
    x = np.stack([case.input(), case.input()[:, ::-1]])
    got, want = run(to_onnx(network, weights), x), reference.run(network, weights, x, network.outputs)
    for got_output, want_output in zip(got, want, strict=True):
        assert got_output.shape == want_output.shape
        assert relative_error(got_output, want_output) < 1e-4
    if network.heads and case.name not in NOT_DECODED:
        check_boxes(network, to_onnx(network, weights, decode=True), x, want)


@pytest.mark.parametrize("case", [case for case in cases("layers") if case.id not in REFUSED])
def test_every_kind_of_layer(case, tmp_path):
    check_case(case, tmp_path)


@pytest.mark.parametrize("case", [case for case in cases("networks") if "tiny" in case.id or case.id == "networks"])
def test_stock_networks(case, tmp_path):
    check_case(case, tmp_path)


def test_every_activation_has_its_nodes():
    assert set(onnx_activations.ACTIVATIONS) == set(ACTIVATIONS)


@pytest.mark.parametrize(("name", "reason"), [*REFUSED.items(), *NOT_DECODED.items()])
def test_a_refusal_names_the_layer(name, reason, tmp_path):
    network, weights = Case(LAYERS / f"{name}.json").load(tmp_path)
    with pytest.raises(ModelError, match=rf"layer \d+ \(line \d+\): {reason} cannot be exported"):
        to_onnx(network, weights, decode=name in NOT_DECODED)


def test_only_a_detector_can_be_decoded(tmp_path):
    with pytest.raises(InputError, match="not a detector"):
        to_onnx(*Case(LAYERS / "conv_1x1.json").load(tmp_path), decode=True)
