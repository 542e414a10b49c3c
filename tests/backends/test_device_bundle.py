"""`compile --device`, and loading its bundle with no compiler."""

import cv2
import numpy as np
import pytest

import yolocl
from tests.support.devices import BACKENDS, device_for, load_open
from tests.support.fpga import FORMATS, forbid_source_builds
from tests.support.models import assert_identical, conv, picture, write_model, yolo
from yolocl.cli.main import main
from yolocl.runtime.bundles import Bundle, read_bundle
from yolocl.runtime.tuning_format import TuningKey


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_bundle_needs_no_compiler_and_no_cache(backend, tmp_path, monkeypatch):
    files, path, device = write_model(tmp_path, yolo(3)), tmp_path / "bundle", device_for(backend).index
    options = ["--cfg", str(files[0]), "--device", str(device), "--backend", backend]
    assert main(["compile", *options, "--out", str(path)]) == 0
    usual, x = yolocl.load(*files, device=device, backend=backend), np.ones((1, 3, 12, 16), np.float32)
    want = usual.detect(picture()), usual.detect_tensor(x[0]), usual.forward(x)

    forbid_source_builds(monkeypatch)
    monkeypatch.setenv("YOLOCL_HOME", str(tmp_path / "empty home"))
    model = yolocl.load(*files, bundle=path)
    assert model.backend == backend and len(want[0])
    assert_identical(model.detect(picture()), want[0])
    assert_identical(model.detect_tensor(x[0]), want[1])
    np.testing.assert_array_equal(model.forward(x), want[2])

    bundle = read_bundle(path)
    Bundle(path, bundle.fields | {"tuning": {"a stage": [1, 2]}, "tuned_stages": []}, bundle.files).write()
    assert load_open(*files, bundle=path).runner.backend.tuning.known == {"a stage": (1, 2)}
    Bundle(path, bundle.fields, {}).write()
    with pytest.raises(yolocl.YoloclError, match=r"lacks a kernel.*made for model, 16x12, fp32"):
        yolocl.load(*write_model(tmp_path, conv(5)), bundle=path)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_int8_bundle_compiles_and_tests_nothing(backend, tmp_path, monkeypatch):
    files, path, ranges = write_model(tmp_path, yolo(3)), tmp_path / "bundle", tmp_path / "ranges.json"
    model, int8 = ["--weights", str(files[1])], {"precision": "int8", "calibration": ranges}
    cv2.imwrite(str(tmp_path / "a.png"), picture())
    assert main(["quantize", str(tmp_path / "a.png"), *model, "--device", "reference", "--out", str(ranges)]) == 0
    options = ["--device", str(device_for(backend).index), "--backend", backend, "--precision", "int8"]
    assert main(["compile", *model, *options, "--calibration", str(ranges), "--out", str(path)]) == 0

    forbid_source_builds(monkeypatch)
    monkeypatch.setenv("YOLOCL_HOME", str(tmp_path / "empty home"))
    monkeypatch.delattr("yolocl.backends.cpu.int8.selection._outcome")
    x = np.random.default_rng(0).random((1, 3, 12, 16), np.float32)
    bundled, exact = yolocl.load(*files, bundle=path, **int8), yolocl.load(*files, device="reference", **int8)
    np.testing.assert_array_equal(bundled.forward(x), exact.forward(x))
    bundle = read_bundle(path)
    Bundle(path, bundle.fields | {"instructions": "amx"}, bundle.files).write()
    monkeypatch.setattr("yolocl.backends.device_bundle.processor_features", frozenset)
    with pytest.raises(yolocl.YoloclError, match="needs amx, which this CPU lacks"):
        yolocl.load(*files, bundle=path, **int8)


def test_tuning_of_either_version_applies_from_a_bundle(tmp_path, monkeypatch):
    monkeypatch.setattr("yolocl.runtime.tuning.home", lambda: tmp_path / "home")
    files, path = write_model(tmp_path, conv(8) + conv(8)), tmp_path / "bundle"
    engine = load_open(*files, device=device_for("cpu").index).runner.engine()
    stage = engine.plan.stages[1]
    usual, other, *_ = dict.fromkeys(engine.backend.choices(stage, 1))
    engine.backend.tuning.store(TuningKey.of(stage, 1), other)
    assert main(["compile", "--cfg", str(files[0]), "--device", "cpu", "--out", str(path)]) == 0
    bundle = read_bundle(path)
    released = {name: value for name, value in bundle.fields.items() if name != "tuned_stages"}
    labelled = released | {"tuning": {"conv 3x3 8 > 8x12x16 batch 1": list(other)}}
    for fields, want in (bundle.fields, other), (labelled, other), (released, usual):
        Bundle(path, fields, bundle.files).write()
        backend = load_open(*files, bundle=path).runner.backend
        assert backend.choose(stage, 1) == want
        assert backend.tuning.own_batches() == set()


def test_another_releases_bundle_still_runs(tmp_path):
    files, path = write_model(tmp_path, yolo(3)), tmp_path / "bundle"
    assert main(["compile", "--cfg", str(files[0]), "--device", "cpu", "--out", str(path)]) == 0
    Bundle(path, read_bundle(path).fields | {"release": "one with other kernels"}, {}).write()
    with pytest.warns(yolocl.YoloclWarning, match="from another release") as warned:
        found = yolocl.load(*files, bundle=path).detect(picture())
    assert len(warned) == 1
    assert_identical(found, yolocl.load(*files, device="cpu").detect(picture()))


def test_the_first_bundle_is_still_read_and_refused_on_another_device(tmp_path):
    with pytest.raises(yolocl.YoloclError, match=r"compiled for Example GPU with driver 1\.0, not for"):
        yolocl.load(*write_model(tmp_path), bundle=FORMATS / "device-bundle-1")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--device reference", "nothing to compile"),
        ("--vec-size 8", "needs --board"),
        ("--board DE5-Net --device gpu", "no other --device"),
        ("--board DE5-Net --precision fp16", "no precision 'fp16'"),
        ("--board DE5-Net --vec-size 12", "power of two"),
        ("--board DE5-Net --model yolov2-tiny --size 2048", "max_width is 1024"),
    ],
)
def test_what_cannot_be_compiled_is_refused(options, reason, tmp_path, capsys):
    assert main(["compile", *options.split(), "--out", str(tmp_path / "bundle")]) == 1
    assert reason in capsys.readouterr().err and not (tmp_path / "bundle").exists()
