"""What `quantize` holds out, keeps in float32 and reports."""

import json

import cv2
import numpy as np
import pytest

import yolocl
from tests.support.conformance import SHARED, needs_shared
from tests.support.models import CLASSIFIER, case_of, conv, picture, write_model, yolo
from tests.support.toys import write_toys
from yolocl.backends.reference import ReferenceBackend
from yolocl.cli.main import main
from yolocl.graph.candidates import CANDIDATE
from yolocl.plan.precision import FP32, INT8
from yolocl.runtime import devices
from yolocl.tools.agreement import agreement, drift
from yolocl.tools.quantize import Quantizer


@pytest.fixture
def quantize(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_model(tmp_path)

    def run(pictures, *flags):
        for seed in range(pictures):
            cv2.imwrite(f"{seed}.png", picture(seed) // np.uint8([1, 9, 9] if seed % 2 else [9, 9, 1]))
        status = main(["quantize", "*.png", "--weights", "model.weights", "--out", "a.json", "--json", "log", *flags])
        printed = capsys.readouterr()
        return status, json.loads((tmp_path / "log").read_text()), printed.out + printed.err

    return run


def test_a_fifth_is_held_out_and_reported_on(quantize):
    write_toys()
    _, record, text = quantize(19, "--device", "reference", "--weights", "toy.weights")  # and red.png
    assert (record["images"], record["held_out"]) == (16, 4)
    assert (record["boxes"], record["kept"]) == (4, 4) and "4 images that were kept back, int8 keeps 4 of the 4" in text


def test_nothing_is_held_out_of_fewer_than_twenty_good_images(quantize, tmp_path):
    (tmp_path / "bad.png").write_text("no picture")
    status, record, _ = quantize(19, "--device", "reference")
    assert (status, record["images"], record["held_out"], record["kept"]) == (1, 19, 0, None)


def test_nothing_is_held_out_for_a_classifier(quantize, tmp_path):
    write_model(tmp_path, CLASSIFIER)
    _, record, _ = quantize(20, "--device", "reference")
    assert (record["images"], record["held_out"]) == (20, 0)


def test_with_no_device_it_uses_numpy_unless_one_is_named(quantize, monkeypatch):
    monkeypatch.setattr(devices, "_discover", tuple)
    status, record, text = quantize(1)
    assert (status, record["device"]) == (0, "reference") and "calibrating with NumPy" in text
    assert main(["quantize", "0.png", "--weights", "model.weights", "--out", "b.json", "--device", "cpu"]) == 1


def test_too_few_boxes_to_test_the_layers_by_is_said(quantize):
    write_toys()
    _, record, text = quantize(1, "--device", "reference", "--weights", "toy.weights")
    assert not record["layers_tested"] and "too few boxes" in text
    _, record, text = quantize(15, "--device", "reference", "--weights", "toy.weights")
    assert record["layers_tested"] and "too few boxes" not in text


def test_numpy_takes_over_from_int8_kernels_that_fail(quantize, monkeypatch):
    monkeypatch.setattr("yolocl.backends.cpu.int8.selection._outcome", lambda *_: "no")
    status, record, text = quantize(20, "--device", "cpu")
    assert (status, record["held_out"]) == (0, 4) and "Testing int8 with NumPy" in text


def test_an_unwritable_out_is_refused_before_the_work(quantize, monkeypatch):
    quantize(1, "--device", "reference")
    monkeypatch.delattr(Quantizer, "run")
    status, _, text = quantize(1, "--device", "reference", "--out", "0.png/a.json")
    assert status == 1 and "cannot save 0.png" in text


def test_only_the_layer_that_loses_too_much_stays_in_float32(tmp_path):
    """Layer 1 adds an offset that dwarfs its signal, and layer 2 takes it away."""
    network, weights, x = case_of(tmp_path, conv(8) + conv(8, 1, "linear") * 2 + conv(8) + yolo(2), batch=6)
    weights[4].kernel[[4, 5, 6, 11, 12, 13]] *= 6  # the scores
    weights[1].bias[:] += 300
    weights[2].bias[:] -= 300 * weights[2].kernel.sum(axis=(1, 2, 3))
    quantizer = Quantizer(network, weights, ReferenceBackend(FP32), ReferenceBackend(INT8))
    chosen, none = (quantizer.run(x[:, None], len(x), all_int8=flag).calibration for flag in (False, True))
    assert (chosen.float_layers, none.float_layers) == ({1, 2}, set())


def test_a_box_is_kept_if_its_class_and_place_are(tmp_path):
    def rows(*boxes):
        return [
            np.array([(0, i, kind, score, (x, 0.5, 0.1, 0.1)) for i, (kind, score, x) in enumerate(boxes)], CANDIDATE)
        ]

    network = case_of(tmp_path, yolo(2))[0]
    exact = rows((0, 0.9, 0.1), (0, 0.9, 0.3), (0, 0.9, 0.5), (0, 0.9, 0.7), (0, 0.4, 0.9))
    rounded = rows((0, 0.3, 0.105), (1, 0.9, 0.3), (0, 0.9, 0.52), (0, 0.2, 0.7))
    assert agreement(network, exact, rounded) == (4, 1)
    assert drift(exact, exact) == pytest.approx(0, abs=1e-6)
    assert drift(exact, rounded) == pytest.approx((0.6 + 0.8 + 0.7 + 0.3) / 5 + (2 / 21 + 1 / 3) / 3, abs=1e-4)


@needs_shared
def test_a_trained_model_keeps_its_boxes_on_other_photographs(tmp_path, capsys):
    real, out = SHARED / "real", tmp_path / "a.json"
    files = real / "yolo-fastest-1.1.cfg", real / "yolo-fastest-1.1.weights"
    *others, dog = sorted((real / "images").glob("*.jpg"), key=lambda path: path.name == "dog.jpg")
    assert main(["quantize", *map(str, others), "--weights", str(files[1]), "--device", "cpu", "--out", str(out)]) == 0
    assert "stay in float32: 0-" in capsys.readouterr().out
    want = yolocl.load(*files, device="cpu").detect(dog, 0.5)
    got = yolocl.load(*files, device="cpu", precision="int8", calibration=out).detect(dog)
    assert len(want)
    for box, class_id in zip(want.xyxy, want.class_id, strict=True):
        assert np.abs(got.xyxy[got.class_id == class_id] - box).max(axis=1).min() < 0.1 * (box[2:] - box[:2]).max()
