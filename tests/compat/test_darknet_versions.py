"""The calls of pjreddie's and hank-ai's darknet.py, and of AlexeyAB's until 2020."""

import ctypes
import random
from pathlib import Path

import cv2
import numpy as np
import pytest

import yolocl
from tests.support.cfg_text import read_layers, weights_bytes
from tests.support.models import CLASSIFIER, picture, write_model
from yolocl.compat import darknet

NAMES = ["ant", "bee", "cat"]
FILES = b"model.cfg", b"model.weights"
WIDE = picture(width=40, height=14)


@pytest.fixture(autouse=True)
def meta(on_the_reference, tmp_path, monkeypatch):
    for name in ("netMain", "metaMain", "altNames"):
        monkeypatch.setattr(darknet, name, None)
    write_model(tmp_path)
    Path("model.names").write_text("\n".join(NAMES))
    Path("model.data").write_text("classes=3\nnames=model.names\n")
    cv2.imwrite("wide.png", WIDE)
    return darknet.load_meta(b"model.data")


def detect(**settings):
    """As the old calls report: (name, score, box), best first."""
    found = yolocl.load("model.cfg", "model.weights", "model.names").detect(WIDE, 0.3, nms_kind="default", **settings)
    boxes = np.hstack([(found.xyxy[:, :2] + found.xyxy[:, 2:]) / 2, found.xyxy[:, 2:] - found.xyxy[:, :2]])
    return list(zip([name.encode() for name in found.names], found.confidence, boxes, strict=True))


def assert_same(got, want):
    assert [name for name, _, _ in got] == [name for name, _, _ in want] != []
    np.testing.assert_allclose(*([[score, *box] for _, score, box in each] for each in (got, want)), atol=1e-3)


def three_boxes(tmp_path):
    """Nearly the same box three times: the likeliest object has no likely class, and the others differ in class."""
    read_layers(tmp_path, "[avgpool] [conv] filters=24 activation=linear [yolo] classes=3 num=3 anchors=8,8,8,7,8,6")
    biases = [0, 0, 0, 0, 9, -9, -9, -9, 0, 0, 0, 0, 4, 9, -9, -9, 0, 0, 0, 0, 3, -9, 9, -9]
    Path("model.weights").write_bytes(weights_bytes(biases + [0] * 72))


def test_detect_image_with_metadata_is_the_call_of_2020(meta):
    net, image = darknet.load_net_custom(*FILES, 0, 1), darknet.load_image(b"wide.png", 0, 0)
    assert_same(darknet.detect_image(net, meta, image, 0.3, 0.5, 0.45, False), detect())
    assert_same(darknet.detect_image(net=net, meta=meta, im=image, thresh=0.3, nms=0), detect(nms=0))
    darknet.altNames = ["a", "b", "c"]
    assert {name for name, _, _ in darknet.detect_image(net, meta, image, 0.3)} <= {"a", "b", "c"}


def test_a_scripts_own_metadata_structure(meta):
    class Metadata(ctypes.Structure):
        _fields_ = (("classes", ctypes.c_int), ("names", ctypes.POINTER(ctypes.c_char_p)))

    own = Metadata(3, darknet.c_array(darknet.c_char_p, meta.names))
    assert_same(darknet.detect(darknet.load_net_custom(*FILES), own, b"wide.png", 0.3), detect())


def test_the_loader_decides_whose_detect_it_is(meta, tmp_path):
    assert_same(
        darknet.detect(darknet.load_net(*FILES, 0), meta, b"wide.png", 0.3, nms=0), detect(nms=0, letterbox=True)
    )
    assert_same(darknet.detect(darknet.load_net(*FILES, 0, 1), meta, b"wide.png", 0.3), detect())
    assert_same(darknet.detect(darknet.load_net(*FILES, 0), meta, b"wide.png", 0.3, debug=False), detect())
    three_boxes(tmp_path)
    assert [row[0] for row in darknet.detect(darknet.load_net_custom(*FILES), meta, "wide.png")] == [b"ant", b"bee"]
    assert darknet.detect(darknet.load_net(*FILES, 0), meta, "wide.png") == []  # NMS by objectness, across classes
    assert [row[0] for row in darknet.detect(darknet.load_net(*FILES, 0), meta, "wide.png", nms=0.8)] == [b"bee"]


@pytest.mark.parametrize("loader", ["load_net", "load_net_custom"])
def test_the_steps_mean_the_same_after_either_loader(meta, loader):
    net, count = getattr(darknet, loader)(*FILES, 0), darknet.c_int()
    darknet.detect(net, meta, b"wide.png")
    for predict, letter in [(darknet.predict_image, ()), (darknet.predict_image_letterbox, (1,))] * 2:
        predict(net, darknet.array_to_image(WIDE[..., ::-1])[0])
        boxes = darknet.get_network_boxes(net, 40, 14, 0.3, 0.5, None, 0, count, *letter)
        got = sorted(darknet.remove_negatives(boxes, meta.names, count.value), key=lambda row: -row[1])
        assert_same(got, detect(nms=0, letterbox=bool(letter)))


@pytest.mark.parametrize(
    ("loader", "method"), [("load_net", "predict_image_letterbox"), ("load_net_custom", "predict_image")]
)
def test_classify(meta, tmp_path, loader, method):
    write_model(tmp_path, CLASSIFIER)
    net, image = getattr(darknet, loader)(*FILES, 0), darknet.load_image(b"wide.png", 0, 0)
    scores = getattr(darknet, method)(net, image)
    assert darknet.classify(net, meta, image) == [(meta.names[i], scores[i]) for i in np.argsort(scores[:3])[::-1]]


def test_perform_detect(capsys):
    files = {"configPath": "model.cfg", "weightPath": "model.weights", "metaPath": "model.data"}
    assert darknet.performDetect(initOnly=True, **files) is None
    assert (darknet.network_width(darknet.netMain), darknet.altNames) == (16, NAMES)
    found = darknet.performDetect("wide.png", 0.3, showImage=False)
    assert_same([(name.encode(), score, box) for name, score, box in found], detect())
    report = darknet.performDetect("wide.png", 0.3, makeImageOnly=True)
    first = f"{found[0][0]}: {round(100 * found[0][1])}.0%"
    assert report["detections"] == found and report["caption"].startswith(f"{first}\n<br/>")
    assert report["image"].shape == WIDE.shape and (report["image"] != WIDE[..., ::-1]).any()
    assert f"*** {len(found)} Results, color coded by confidence ***\n{first}\n" in capsys.readouterr().out


def test_predict_takes_a_pointer_to_the_input():
    net, image = darknet.load_net(*FILES, 0), darknet.load_image(b"wide.png", 16, 12)
    want = darknet.predict_image(net, image)[:]
    assert darknet.predict(net, image.data)[:] == want
    assert darknet.network_predict(net, darknet.c_array(darknet.c_float, image.data[:576]))[:] == want
    with pytest.raises(yolocl.YoloclError, match="576 c_float values"):
        darknet.predict(net, darknet.c_array(darknet.c_float, [0.0]))


def test_c_functions_take_what_ctypes_takes():
    net = darknet.lib.load_network_custom(darknet.c_char_p(FILES[0]), darknet.create_string_buffer(FILES[1]), 0, 1, 0)
    darknet.lib.network_width.argtypes = [darknet.c_void_p]
    assert darknet.make_image(darknet.c_int(darknet.lib.network_width(net)), 2, 3, "surplus").w == 16


def test_the_faster_filter_gives_each_boxs_best_class(meta, tmp_path):
    three_boxes(tmp_path)
    net, count = darknet.load_net_custom(*FILES), darknet.pointer(darknet.c_int())
    darknet.predict_image(net, darknet.make_image(16, 12, 3))
    boxes = darknet.get_network_boxes(net, 16, 12, 0.5, 0.5, None, 0, count, 0)
    assert [box.best_class_idx for box in boxes] == [0, 1]
    rows = darknet.remove_negatives_faster(boxes, NAMES, count[0])
    assert [(name, box) for name, _, box in rows] == [("ant", (8, 6, 8, pytest.approx(7))), ("bee", (8, 6, 8, 6))]


def test_a_box_with_no_likely_class_is_not_listed_and_removes_no_other(tmp_path):
    three_boxes(tmp_path)
    net, count = darknet.load_net(*FILES, 0), darknet.c_int()
    darknet.predict_image(net, darknet.make_image(16, 12, 3))
    boxes = darknet.get_network_boxes(net, 16, 12, 0.5, 0.5, None, 0, count)
    darknet.do_nms_obj(boxes, count.value, 3, 0.45)
    assert (count.value, [row[0] for row in darknet.remove_negatives(boxes, NAMES, count.value)]) == (2, ["ant"])


def test_the_fast_nms_keeps_the_lowest_box_and_measures_the_share_covered():
    large, inside, apart = ("a", 0.1, (10, 10, 20, 20)), ("b", 0.9, (10, 10, 4, 4)), ("c", 0.5, (50, 0, 4, 4))
    assert darknet.non_max_suppression_fast([inside, apart, large], 0.5) == [large, apart]
    assert darknet.non_max_suppression_fast([], 0.5) == []


def test_sample_follows_the_weights():
    random.seed(0)
    assert np.bincount([darknet.sample([0, 1, 3]) for _ in range(400)]) == pytest.approx([0, 100, 300], abs=30)


@pytest.mark.parametrize(("data_file", "names"), [("model.data", NAMES), ("model.names", NAMES), ("", list("012"))])
def test_what_load_network_gives_serves_as_hank_ais_network(data_file, names):
    net, pointers = darknet.load_network("model.cfg", data_file, "model.weights"), [darknet.c_int() for _ in range(3)]
    assert net[1] == names and len(net) == 3
    assert darknet.network_dimensions(net, pointers[0], darknet.byref(pointers[1]), darknet.pointer(pointers[2]))
    assert darknet.network_dimensions(net) == tuple(each.value for each in pointers) == (16, 12, 3)
    assert len(darknet.detect_image(net, NAMES, darknet.load_image(b"wide.png", 0, 0, 3), 0.3)) == len(detect())
    darknet.free_network_ptr(net)


@pytest.mark.parametrize("original", ["model.data", "model.names"])
def test_load_network_knows_a_file_of_another_suffix_by_its_lines(original):
    Path("classes.txt").write_text(Path(original).read_text())
    assert darknet.load_network("model.cfg", "classes.txt", "model.weights")[1] == NAMES


def test_skipped_classes(tmp_path):
    three_boxes(tmp_path)
    net, image = darknet.load_net_custom(*FILES), darknet.make_image(16, 12, 3)

    def names():
        found = sorted(name for name, _, _ in darknet.detect_image(net, NAMES, image))
        boxes = darknet.get_network_boxes(net, 16, 12, 0.5, 0.5, None, 0, None, 0)
        assert [name for name, _, _ in darknet.remove_negatives(boxes, NAMES, 3)] == found
        return found

    darknet.add_skipped_class(net, 0)
    darknet.add_skipped_class(net, 1)
    assert names() == []
    darknet.del_skipped_class(net, 1)
    assert names() == ["bee"]
    darknet.clear_skipped_classes(net)
    assert names() == ["ant", "bee"]


def test_hank_ais_load_image_scales_the_bytes():
    grey = darknet.load_image(b"wide.png", 8, 6, 1)
    want = cv2.cvtColor(cv2.resize(WIDE, (8, 6), interpolation=cv2.INTER_LINEAR_EXACT), cv2.COLOR_BGR2GRAY)
    assert (grey.w, grey.h, grey.c) == (8, 6, 1)
    np.testing.assert_allclose(grey.data[:48], want.ravel() / 255, atol=1e-6)


def test_the_version_is_yolocls(capsys):
    darknet.show_version_info()
    assert capsys.readouterr().out == f"yolocl {darknet.version_short().decode()}\n" == f"yolocl {yolocl.__version__}\n"
