import json
import shutil

import cv2
import numpy as np
import pytest

import yolocl
from tests.support.cfg_text import cfg_text, weights_bytes
from tests.support.fpga import FORMATS
from tests.support.models import conv, picture, write_model
from yolocl.cli.main import main
from yolocl.errors import InputError
from yolocl.graph.resize import resize
from yolocl.tools.verify import relative_error

INT8 = {"device": "reference", "precision": "int8"}


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A model, and a folder of pictures."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pictures").mkdir()
    for seed in range(3):
        cv2.imwrite(f"pictures/{seed}.png", picture(seed))
    return write_model(tmp_path)


def quantize(*more):
    return main(
        ["quantize", "pictures", "--weights", "model.weights", "--out", "ranges.json", "--device", "reference", *more]
    )


def test_a_calibration_serves_int8_at_any_size(files, capsys):
    assert quantize("--json", "-") == 0
    record = {"calibration": "ranges.json", "model": "model", "images": 3, "held_out": 0, "boxes": None, "kept": None}
    assert json.loads(capsys.readouterr().out).items() >= record.items()
    model = yolocl.load(*files, size=8, calibration="ranges.json", **INT8)
    x = resize(picture(0).transpose(2, 0, 1)[::-1] / np.float32(255), 16, 12)[None, :, :8, :8]
    assert model.precision == "int8"
    assert 0 < relative_error(model.forward(x)[0], yolocl.load(*files, size=8, device="reference").forward(x)[0]) < 0.05


def test_a_bad_image_is_reported_and_the_rest_are_used(files, tmp_path, capsys):
    (tmp_path / "pictures" / "1.png").write_text("no picture")
    assert quantize() == 1
    assert "1.png" in capsys.readouterr().err and json.loads((tmp_path / "ranges.json").read_text())["images"] == 2


def test_nothing_is_written_without_images_or_over_another_file(files, tmp_path):
    before = files[1].read_bytes()
    assert (quantize("--out", "model.weights"), files[1].read_bytes()) == (1, before)
    shutil.rmtree("pictures")
    assert quantize() == 1 and not (tmp_path / "ranges.json").exists()


def test_a_log_is_never_written_over_a_calibration(files):
    quantize()
    assert main(["info", "--json", "ranges.json"]) == 1
    assert yolocl.load(*files, calibration="ranges.json", **INT8).precision == "int8"


def test_int8_and_a_calibration_need_each_other(files):
    with pytest.raises(InputError, match=r"(?s)needs a calibration.*yolocl quantize"):
        yolocl.load(*files, **INT8)
    quantize()
    with pytest.raises(InputError, match="only for int8"):
        yolocl.load(*files, calibration="ranges.json")


def test_a_backend_without_int8_says_so_before_a_calibration_is_asked_for(files):
    with pytest.raises(InputError, match="nvidia backend has no precision 'int8'") as refusal:
        yolocl.load(*files, backend="nvidia", precision="int8")
    assert "quantize" not in str(refusal.value)


@pytest.mark.parametrize("command", [["tune"], ["compile", "--out", "bundle"]])
def test_trained_weights_need_a_calibration_to_tune_or_compile(command, files, capsys):
    assert main([*command, "--weights", "model.weights", "--precision", "int8"]) == 1
    assert "Then give --calibration FILE" in capsys.readouterr().err


def test_another_models_calibration_is_refused(files, tmp_path):
    quantize()
    files[1].write_bytes(files[1].read_bytes()[:-4] + bytes(4))
    with pytest.raises(InputError, match="other weights"):
        yolocl.load(*files, calibration="ranges.json", **INT8)
    with pytest.raises(InputError, match="other layers"):
        yolocl.load(*write_model(tmp_path, conv(5)), calibration="ranges.json", **INT8)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"version": 3}, "version 3"),
        ({"version": 2}, "lacks the field 'means'"),
        ({"version": 2, "means": {"input": [None]}, "float_layers": []}, "mean is not a number"),
        ({"version": 2, "means": {}, "float_layers": [0.5]}, "layers' numbers"),
        ({"format": "yolocl board"}, "not a calibration"),
        ({"ranges": {"input": [1, 0, 1]}}, "not a positive number"),
        ({"ranges": {"input": [1, None, 1e60]}}, "not a positive number"),
        ({"ranges": []}, "wrong field"),
    ],
)
def test_a_damaged_calibration_is_refused(change, reason, files, tmp_path):
    path = tmp_path / "ranges.json"
    path.write_text(json.dumps(json.loads((FORMATS / "calibration-1.json").read_text()) | change))
    with pytest.raises(InputError, match=reason):
        yolocl.load(*files, calibration=path, **INT8)


def test_the_first_calibration_still_gives_the_same_integers(tmp_path):
    (tmp_path / "a.cfg").write_text(cfg_text(conv(2, 1) + conv(1, 1, "hardtan"), width=2, height=1, channels=1))
    (tmp_path / "a.weights").write_bytes(weights_bytes([0, 0.5, 1, -2, 0.25, 0.5, -1]))
    model = yolocl.load(tmp_path / "a.cfg", tmp_path / "a.weights", calibration=FORMATS / "calibration-1.json", **INT8)
    first, last = model.forward(np.float32([0.1, 1]).reshape(1, 1, 1, 2), [0, 1])
    assert np.rint(first.ravel() * 100).tolist() == [10, 100, 30, -15]
    np.testing.assert_allclose(last.ravel(), [0, 0.9], atol=1e-6)


def test_the_second_calibration_still_gives_the_same_integers(tmp_path):
    """Its first layer has a table, and its last stays in float32."""
    layers = conv(2, 1, "mish") + conv(1, 1, "linear")
    (tmp_path / "a.cfg").write_text(cfg_text(layers, width=2, height=1, channels=1))
    (tmp_path / "a.weights").write_bytes(weights_bytes([0, 0.5, 1, -2, 0.25, 0.5, -1]))
    model = yolocl.load(tmp_path / "a.cfg", tmp_path / "a.weights", calibration=FORMATS / "calibration-2.json", **INT8)
    first, last = model.forward(np.float32([0.1, 1]).reshape(1, 1, 1, 2), [0, 1])
    assert np.rint(first.ravel() * 100).tolist() == [6, 87, 21, -30]
    np.testing.assert_allclose(last.ravel(), [0.07, 0.985], atol=1e-6)


@pytest.mark.parametrize("change", [{"float_layers": [9]}, {"means": {"input": [0.5]}}, {"means": {"up": [0.5]}}])
def test_means_and_float_layers_must_fit_the_model(change, files, tmp_path):
    quantize()
    path = tmp_path / "ranges.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match="other layers" if "means" in change else "has 9, and the layers go from 0"):
        yolocl.load(*files, calibration=path, **INT8)
