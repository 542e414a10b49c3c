"""Every backend gives real Darknet's tensors and boxes."""

import numpy as np
import pytest

import yolocl
from tests.support.conformance import SHARED, cases, needs_shared, rows_of_pixels
from tests.support.devices import BACKENDS, device_for, model_of
from tests.support.official import yolov4_tiny_weights
from yolocl.graph.layers import Head
from yolocl.graph.resize import resize
from yolocl.media.images import as_frame


def settings_of(detections):
    plain = detections["nms"] == "none"
    nms = {"nms": 0} if plain else {"nms": detections["nms_thresh"], "nms_kind": detections["nms"]}
    return {"thresh": detections["thresh"], "letterbox": detections["letterbox"], **nms}


def check_boxes(case, detections, found):
    case.check_rows(detections, rows_of_pixels(found.xyxy, found.confidence, found.class_id, found.image_size))


def check_tensors(case, model, network, x):
    """The usual outputs come from the usual plan, with all of its fusion."""
    recorded = case.output_layers()
    got = {layer: y[0] for layer, y in zip(network.outputs, model.forward(x[None]), strict=True) if layer in recorded}
    if others := [layer for layer in recorded if layer not in got]:
        heads_only = all(isinstance(network.layers[layer], Head) for layer in others)
        others = [head.index for head in network.heads] if heads_only else others
        outputs = zip(others, model.forward(x[None], others), strict=True)
        got |= {layer: y[0] for layer, y in outputs if layer in recorded}
    case.check_outputs(got)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("case", [*cases("layers"), *cases("networks")])
def test_synthetic_case(case, backend, tmp_path):
    network, weights = case.load(tmp_path)
    with model_of(network, weights, backend) as model:
        check_tensors(case, model, network, case.input())
        for detections in case.spec.get("detections", []):
            found = model.detect_tensor(case.input(), tuple(detections["image_size"]), **settings_of(detections))
            check_boxes(case, detections, found)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("case", cases("real"))
def test_trained_model(case, backend, tmp_path):
    official = case.name == "yolov4-tiny"
    files = ("yolov4-tiny", yolov4_tiny_weights()) if official else (case.cfg_path, case.weights_path(tmp_path))
    with yolocl.load(*files, size=case.size, device=device_for(backend).index, backend=backend) as model:
        for detections in case.spec["detections"]:
            check_boxes(
                case, detections, model.detect(case.path.parent / detections["image"], **settings_of(detections))
            )
        if not official:
            pixels = as_frame(case.path.parent / case.spec["input"]["image"], 3)
            x = resize(pixels.transpose(2, 0, 1)[::-1] / np.float32(255), *case.size)
            check_tensors(case, model, case.load(tmp_path)[0], x)


@needs_shared
def test_no_case_is_missing():
    assert [len(list((SHARED / folder).glob("*.json"))) for folder in ("networks", "real")] == [23, 5]
