"""OpenCV's `Model` classes, as they are and as scripts extend them."""

from pathlib import Path

import cv2
import numpy as np
import pytest

import yolocl
from tests.support.models import CLASSIFIER, conv, picture, write_model
from tests.support.processes import run_python
from yolocl.cli.main import main
from yolocl.compat import dnn


@pytest.fixture
def files(tmp_path):
    return tuple(map(str, write_model(tmp_path)))


def prepared(model):
    model.setInputParams(1 / 255, (16, 12), swapRB=True)
    return model


def last_output(files):
    blob = dnn.blobFromImage(picture(), 1 / 255, (16, 12), swapRB=True)
    return yolocl.load(*files).forward(blob)[0][0]


def test_a_subclass_has_its_own_arguments_and_attributes(files):
    class Finder(dnn.DetectionModel):
        def __init__(self, least, *, label):
            super().__init__(*files)
            self._net = self._size = self._scale = self._predict = label
            self.least = least

        def detect(self, frame):
            return super().detect(frame, self.least, 0.4)

    want = prepared(dnn.DetectionModel(*files)).detect(picture(), 0.3, 0.4)
    finder = prepared(Finder(0.3, label="model.onnx"))
    np.testing.assert_equal(finder.detect(picture()), want)
    assert len(want[0]) and isinstance(finder, dnn.Model)


def test_a_subclass_with_another_format_runs_on_opencv(tmp_path):
    pytest.importorskip("onnx")

    class Sorter(dnn.ClassificationModel):
        def __init__(self, *paths):
            super().__init__(*paths)
            assert self.setInputScale(1 / 255).setInputSize(16, 12) is self

    files = tuple(map(str, write_model(tmp_path, CLASSIFIER)))
    assert main(["export", "--cfg", files[0], "--weights", files[1], "--onnx", "model.onnx"]) == 0
    assert Sorter("model.onnx").classify(picture()) == pytest.approx(Sorter(*files).classify(picture()), abs=1e-5)
    assert type(dnn.ClassificationModel("model.onnx")).__module__ == "cv2.dnn"


def test_umat_serves_for_an_array(files):
    net, blob = dnn.readNet(*files), dnn.blobFromImage(picture(), 1 / 255, (16, 12), swapRB=True)
    net.setInput(cv2.UMat(blob))
    rows, model = net.forward(), prepared(dnn.DetectionModel(net))
    np.testing.assert_allclose(model.predict(cv2.UMat(picture()))[0].get(), rows, atol=1e-5)
    np.testing.assert_equal(model.detect(cv2.UMat(picture()), 0.3), model.detect(picture(), 0.3))


def test_only_a_detection_model_drops_the_heads_nms(files):
    Path(files[0]).write_text(Path(files[0]).read_text() + "nms_threshold=0.1\n")
    plain, detector = (prepared(kind(*files)).predict(picture())[0] for kind in (dnn.Model, dnn.DetectionModel))
    assert 0 < np.count_nonzero(plain[:, 5:]) < np.count_nonzero(detector[:, 5:])


def test_classification(tmp_path):
    files = write_model(tmp_path, conv(9) + "[avgpool]")
    model, scores = prepared(dnn.ClassificationModel(*files)), last_output(files).ravel()
    assert model.classify(picture()) == (scores.argmax(), pytest.approx(scores.max()))
    assert model.setEnableSoftmaxPostProcessing(True).getEnableSoftmaxPostProcessing()
    assert model.classify(cv2.UMat(picture()))[1] == pytest.approx(np.exp(scores.max()) / np.exp(scores).sum())


def test_segmentation_and_keypoints(tmp_path):
    files = write_model(tmp_path, conv(4))
    maps, mask = last_output(files), prepared(dnn.SegmentationModel(*files)).segment(picture())
    assert mask.dtype == np.uint8 and mask.tolist() == maps.argmax(axis=0).tolist()
    peaks = maps[:3].max(axis=(1, 2))
    points = prepared(dnn.KeypointsModel(*files)).estimate(picture(), peaks.min() + 1e-3)
    row, column = np.unravel_index(maps[peaks.argmax()].argmax(), (12, 16))
    assert points.shape == (3, 2) and points[peaks.argmin()].tolist() == [-1, -1]
    assert points[peaks.argmax()].tolist() == [column * 1.25, row * 1.25]


def test_install_replaces_both_names_of_each_class(files):
    script = """
        import sys, cv2, yolocl
        yolocl.compat.install()
        for kind in ("", "Detection", "Classification", "Segmentation", "Keypoints"):
            assert getattr(cv2, f"dnn_{kind}Model") is getattr(cv2.dnn, f"{kind}Model")
            print(type(getattr(cv2.dnn, f"{kind}Model")(*sys.argv[1:])).__module__.partition(".")[0])
    """
    assert run_python(script, *files).split() == ["yolocl"] * 5
