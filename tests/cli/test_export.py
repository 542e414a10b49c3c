import json
from pathlib import Path

import numpy as np
import pytest

from yolocl.cli.commands import export


def test_the_written_model_finds_the_box(yolocl):
    onnxruntime = pytest.importorskip("onnxruntime")
    (record,) = yolocl("export --onnx --decode --weights toy.weights --size 16x8 --json -").records
    assert record["inputs"] == {"images": ["batch", 3, 8, 16]}
    assert record["outputs"] == {"boxes": ["batch", 1, 4], "scores": ["batch", 1, 2]}
    session = onnxruntime.InferenceSession("toy.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["names"]) == ["red", "blue"]
    red = np.zeros((1, 3, 8, 16), np.float32)
    red[:, 0] = 1
    boxes, scores = session.run(None, {"images": red})
    np.testing.assert_allclose(boxes, [[[0.5, 0.5, 0.25, 0.5]]])
    np.testing.assert_allclose(scores, [[[0.98, 0]]], atol=0.01)


def test_it_says_what_it_wrote(yolocl):
    pytest.importorskip("onnx")
    status, out, _ = yolocl("export --weights sorter.weights --onnx out/classifier.onnx")
    assert status == 0
    assert Path("out/classifier.onnx").is_file()
    assert out.splitlines()[1:] == ["input   images  [batch, 3, 8, 8]", "output  output_0  [batch, 2, 1, 1]"]


def test_it_never_replaces_the_weights(yolocl):
    before = Path("toy.weights").read_bytes()
    status, _, err = yolocl("export --onnx toy.weights")
    assert status == 1
    assert "must end in .onnx" in err
    assert Path("toy.weights").read_bytes() == before


def test_without_the_package_it_says_what_to_install(yolocl, monkeypatch):
    monkeypatch.setattr(export, "find_spec", lambda name: None)
    status, _, err = yolocl("export --onnx --weights toy.weights")
    assert status == 1
    assert "pip install onnx" in err
