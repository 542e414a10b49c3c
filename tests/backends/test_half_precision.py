"""What fp16 promises: every network runs, and the trained models' boxes stay where float32 has them."""

import numpy as np
import pytest

import yolocl
from tests.support.conformance import cases
from tests.support.devices import device_for, model_of
from tests.support.models import POOL, assert_as_reference, case_of, conv, picture, yolo
from tests.support.official import yolov4_tiny_weights
from tests.support.tensor_cores import NVIDIA_BACKENDS, half_backend
from tests.support.tilings import SMALL_TILE, force
from yolocl.backends.registry import open_backend
from yolocl.plan.precision import FP16
from yolocl.runtime.context import context_for
from yolocl.runtime.devices import list_devices
from yolocl.tools.verify import relative_error

NETWORK_TOLERANCE = 0.05  # of the largest output: the deepest synthetic networks multiply rounding errors many times


def overlaps(box, others):
    shared = np.clip(np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]), 0, None).prod(axis=1)
    return shared / ((box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1) - shared)


@pytest.mark.parametrize("name", ["gpu", *NVIDIA_BACKENDS])
@pytest.mark.parametrize("case", cases("real"))
def test_trained_boxes_survive(case, name, tmp_path):
    half_backend(name)
    official = case.name == "yolov4-tiny"
    files = ("yolov4-tiny", yolov4_tiny_weights()) if official else (case.cfg_path, case.weights_path(tmp_path))
    settings = {"size": case.size, "device": device_for(name).index}
    compared = 0
    with (
        yolocl.load(*files, **settings) as exact,
        yolocl.load(*files, **settings, backend=name, precision="fp16") as half,
    ):
        for image, letterbox in {(found["image"], found["letterbox"]) for found in case.spec["detections"]}:
            want = exact.detect(case.path.parent / image, 0.3, 0, letterbox=letterbox)
            got = half.detect(case.path.parent / image, 0.25, 0, letterbox=letterbox)
            for box, score, class_id in zip(want.xyxy, want.confidence, want.class_id, strict=True):
                alike = (got.class_id == class_id) & (np.abs(got.confidence - score) <= 0.03)
                assert (overlaps(box, got.xyxy[alike]) >= 0.95).any(), (image, class_id, score)
            compared += len(want)
    assert compared


@pytest.mark.parametrize("name", ["gpu", *NVIDIA_BACKENDS])
@pytest.mark.parametrize("case", cases("networks"))
def test_every_network_runs(case, name, tmp_path):
    if device_for(name).kind != "gpu":
        pytest.skip("there is no GPU")
    backend = half_backend(name)
    network, weights = case.load(tmp_path)
    with model_of(network, weights, backend) as half, model_of(network, weights, "gpu") as exact:
        outputs = (model.forward(case.input()[None]) for model in (half, exact))
        assert max(map(relative_error, *outputs)) <= NETWORK_TOLERANCE


@pytest.mark.parametrize("method", ["direct", "split"])
def test_half_arithmetic(method, tmp_path):
    capable = [device for device in list_devices() if device.has("cl_khr_fp16")]
    if not capable:
        pytest.skip("no device has half arithmetic")
    backend = open_backend(context_for(capable[0]), "gpu", FP16)
    backend.half_terms = True
    force(backend, SMALL_TILE, method)
    network, weights, x = case_of(tmp_path, conv(17) + conv(9) + POOL, batch=2, width=6, height=4)
    assert_as_reference(model_of(network, weights, backend, batch=2), network, weights, x)


@pytest.mark.parametrize("name", ["gpu", *NVIDIA_BACKENDS])
@pytest.mark.parametrize("end", [yolo(3), "[avgpool] [softmax]"], ids=["detector", "classifier"])
def test_an_overflow_is_an_error_that_names_the_way_out(name, end, tmp_path):
    network, weights, _ = case_of(tmp_path, conv(8) + conv(8) + end)
    for layer in (0, 1):
        weights[layer].kernel[:] *= 3000
    model = model_of(network, weights, half_backend(name))
    with pytest.raises(yolocl.ModelError, match=r"overflow in fp16.*fp32"):
        (model.detect if network.heads else model.classify)(picture())
