"""Whole networks on the emulator, all from one bundle for each precision, with no compiler."""

import numpy as np
import pytest

import yolocl
from tests.backends.test_conformance import check_boxes, settings_of
from tests.support.conformance import REPOSITORY, SHARED, Case, needs_shared
from tests.support.devices import load_open
from tests.support.fpga import emulator_device, forbid_source_builds
from tests.support.models import assert_identical
from tests.support.official import yolov4_tiny_weights
from yolocl.cli.main import main

pytestmark = [needs_shared, pytest.mark.usefixtures("emulator")]

DOG = SHARED / "real" / "images" / "dog.jpg"


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    emulator_device()
    folder = tmp_path_factory.mktemp("bundles")
    for precision in ("fp32", "int8"):
        assert main(["compile", "--board", "emulator", "--precision", precision, "--out", str(folder / precision)]) == 0
    return folder


@pytest.fixture(autouse=True)
def no_compiler(bundles, monkeypatch):
    forbid_source_builds(monkeypatch)


@pytest.mark.parametrize("name", ["yolov2-tiny", "yolov2-tiny-voc", "yolov3-tiny", "yolov4-tiny", "yolov2", "alexnet"])
def test_conformance_case(name, bundles, tmp_path):
    case = Case(SHARED / "networks" / f"{name}.json")
    weights = case.weights_path(tmp_path)
    with load_open(case.cfg_path, weights, size=case.size, bundle=bundles / "fp32") as model:
        weights.unlink()
        assert model.backend == "fpga"
        on_host = [step.label for step in model.runner.engine().schedule.steps if "host" in step.label]
        assert on_host == (["softmax on the host"] if name == "alexnet" else [])
        layers = case.output_layers()
        case.check_outputs({i: y[0] for i, y in zip(layers, model.forward(case.input()[None], layers), strict=True)})
        for detections in case.spec.get("detections", []):
            found = model.detect_tensor(case.input(), tuple(detections["image_size"]), **settings_of(detections))
            check_boxes(case, detections, found)


def test_the_official_model_gives_darknets_boxes(bundles):
    case = Case(SHARED / "real" / "yolov4-tiny.json")
    detections = next(each for each in case.spec["detections"] if each["image"].endswith("dog.jpg"))
    with yolocl.load("yolov4-tiny", yolov4_tiny_weights(), bundle=bundles / "fp32") as model:
        check_boxes(case, detections, model.detect(DOG, **settings_of(detections)))


def test_int8_keeps_the_confident_boxes(bundles, tmp_path):
    weights, calibration = yolov4_tiny_weights(), tmp_path / "ranges.json"
    model = ["--model", "yolov4-tiny", "--weights", str(weights)]
    others = [str(REPOSITORY / "samples" / name) for name in ("astronaut.jpg", "coffee.jpg")]
    assert main(["quantize", *others, *model, "--device", "reference", "--out", str(calibration)]) == 0
    int8 = {"precision": "int8", "calibration": calibration}
    exact = yolocl.load("yolov4-tiny", weights, device="reference")
    reference = yolocl.load("yolov4-tiny", weights, device="reference", **int8)
    device = yolocl.load("yolov4-tiny", weights, bundle=bundles / "int8", **int8)
    overlaps = []
    for photograph in sorted(DOG.parent.glob("*.jpg")):
        want, got = exact.detect(photograph, thresh=0.5), device.detect(photograph)
        assert_identical(got, reference.detect(photograph))
        for box, class_id in zip(want.xyxy, want.class_id, strict=True):
            overlaps.append(max((iou(box, other) for other in got.xyxy[got.class_id == class_id]), default=0))
    assert len(overlaps) == 12
    assert np.mean(np.array(overlaps) >= 0.8) >= 0.9


def iou(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)
