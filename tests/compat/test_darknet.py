import ctypes
import gc
import json
import random
from pathlib import Path

import cv2
import numpy as np
import pytest

import yolocl
from tests.support.conformance import SHARED, Case, needs_shared
from tests.support.models import CLASSIFIER, DETECTOR, picture, write_model, yolo
from yolocl.compat import darknet

NAMES = ["ant", "bee", "caf\N{LATIN SMALL LETTER E WITH ACUTE}"]


@pytest.fixture
def net(tmp_path):
    write_model(tmp_path, DETECTOR + "nms_kind=diounms [route] layers=0" + yolo(3) + "nms_kind=diounms")
    Path("model.names").write_text("\n".join(NAMES), encoding="utf-8")
    Path("model.data").write_text("classes=3\nnames=model.names\n")
    network, names, colours = darknet.load_network("model.cfg", "model.data", "model.weights", batch_size=2)
    assert names == list(colours) == NAMES
    return network


def image_of(bgr):
    image = darknet.make_image(bgr.shape[1], bgr.shape[0], 3)
    darknet.copy_image_from_bytes(image, bgr[..., ::-1].tobytes())
    return image


def values(image):
    return np.ctypeslib.as_array(image.data, (image.c, image.h, image.w)).copy()


def assert_same(reports, found):
    """`reports` have scores as numbers."""
    reports = sorted(reports, key=lambda report: -report[1])
    assert [name for name, _, _ in reports] == found.names != []
    np.testing.assert_allclose([score for _, score, _ in reports], found.confidence, atol=1e-6)
    boxes = np.array([box for _, _, box in reports])
    np.testing.assert_allclose(boxes[:, :2] - boxes[:, 2:] / 2, found.xyxy[:, :2], atol=1e-4)


def detect(bgr, **settings):
    return yolocl.load("model.cfg", "model.weights", "model.names").detect(bgr, nms_kind="default", **settings)


def test_detect_image_gives_text_in_its_order_with_plain_nms(net):
    reports = darknet.detect_image(net, NAMES, image_of(picture()), thresh=0.3)
    found = detect(picture(), thresh=0.3)
    assert [score for _, score, _ in reports] == sorted(str(round(100 * s, 2)) for s in found.confidence.tolist())
    left, top, right, bottom = found.xyxy[0]
    assert reports[-1][0] == found.names[0]
    assert reports[-1][2] == pytest.approx(((left + right) / 2, (top + bottom) / 2, right - left, bottom - top))
    assert len(darknet.detect_image(net, NAMES, image_of(picture()), 0.3, nms=0)) > len(reports)


@needs_shared
def test_detect_image_gives_darknets_boxes():
    case = Case(SHARED / "real" / "yolo-fastest-1.1.json")
    net = darknet.load_net_custom(bytes(case.cfg_path), bytes(case.weights_path(None)), 0, 1)
    wanted = next(one for one in case.spec["detections"] if one["nms"] == "default" and not one["letterbox"])
    image = darknet.load_image(bytes(case.path.parent / wanted["image"]), 0, 0)
    reports = darknet.detect_image(net, list(map(str, range(80))), image, wanted["thresh"])
    size = [image.w, image.h] * 2
    case.check_rows(wanted, [[int(name), float(score) / 100, *np.divide(box, size)] for name, score, box in reports])


@pytest.mark.parametrize("letterbox", [False, True])
def test_the_lower_level_calls_give_the_same_boxes(net, letterbox):
    bgr, count = picture(width=30, height=14), darknet.pointer(darknet.c_int(0))
    output = (darknet.predict_image_letterbox if letterbox else darknet.predict_image)(net, image_of(bgr))
    assert len(output) == 16 * 12 * 16 and 0 < output[0] < 1
    boxes = darknet.get_network_boxes(net, 30, 14, 0.3, 0.5, None, 0, count, letterbox)
    assert all(box.objectness > box.prob[box.best_class_idx] == max(box.prob) for box in boxes)
    darknet.do_nms_sort(boxes, count[0], 3, 0.45)
    assert_same(darknet.remove_negatives(boxes, NAMES, count[0]), detect(bgr, thresh=0.3, letterbox=letterbox))
    darknet.free_detections(boxes, count[0])


def test_boxes_can_be_had_after_detect_image_and_as_fractions(net):
    image, count = image_of(picture()), ctypes.c_int()
    darknet.detect_image(net, NAMES, image)
    darknet.copy_image_from_bytes(image, bytes(20 * 15 * 3))
    boxes = darknet.get_network_boxes(net, 20, 15, 0.3, 0.5, None, 1, ctypes.byref(count), 0)
    reports = darknet.remove_negatives(boxes, NAMES, count.value)
    in_pixels = [(name, score, np.multiply(box, [20, 15] * 2)) for name, score, box in reports]
    assert_same(in_pixels, detect(picture(), thresh=0.3, nms=0))


def test_a_batch_behind_the_scripts_own_pointer(net):
    frames = [picture(seed, 16, 12) for seed in (1, 2)]
    batch = np.ascontiguousarray(np.stack(frames)[..., ::-1].transpose(0, 3, 1, 2) / 255, np.float32)
    image = darknet.IMAGE(640, 480, 3, batch.ctypes.data_as(darknet.POINTER(darknet.c_float)))
    pairs = darknet.network_predict_batch(net, image, 2, 16, 12, 0.3, 0.5, None, 0, 0)
    for pair, frame in zip(pairs, frames, strict=True):
        assert_same(darknet.remove_negatives(pair.dets, NAMES, pair.num), detect(frame, thresh=0.3, nms=0))


def test_nms_by_objectness_ignores_classes():
    def box(x, objectness, prob):
        return darknet.DETECTION(darknet.BOX(x, 0, 10, 10), 2, 0, prob, objectness)

    boxes = [box(0, 0.8, [0.8, 0]), box(1, 0.9, [0, 0.4]), box(50, 0.5, [0.5, 0])]
    darknet.do_nms_obj(boxes, 3, 2, 0.45)
    assert [report[:2] for report in darknet.remove_negatives(boxes, "ab", 3)] == [("b", 0.4), ("a", 0.5)]
    darknet.do_nms_sort([], 0, 2, 0.45)


def test_a_classifiers_output_is_indexable(tmp_path):
    net = darknet.load_net(*map(bytes, write_model(tmp_path, CLASSIFIER)), 0)
    assert (darknet.network_width(net), darknet.network_height(net)) == (16, 12)
    output = darknet.predict_image(net, image_of(picture()))
    assert sum(output[index] for index in range(9)) == pytest.approx(1)
    json.dumps(output[:9])


def test_images_are_rgb_planes():
    cv2.imwrite("picture.png", picture())
    data = darknet.load_image(b"picture.png", 0, 0).data  # it outlives its image
    gc.collect()
    image = darknet.make_image(20, 15, 3)
    darknet.copy_image_from_bytes(image, picture().ctypes.data_as(darknet.c_char_p))
    darknet.rgbgr_image(image)
    np.testing.assert_array_equal(values(image), picture().transpose(2, 0, 1)[::-1] / np.float32(255))
    assert data[:900] == image.data[:900]
    assert values(darknet.load_image("picture.png", 8, 6)).shape == (3, 6, 8)
    assert (values(darknet.letterbox_image(image, 20, 21))[:, :3] == 0.5).all()


def test_printing_and_drawing(capsys):
    reports = [("ant", "91.5", (20.5, 30.0, 10.0, 21.0))]
    darknet.print_detections(reports)
    darknet.print_detections(reports, True)
    box = "    (left_x: 20   top_y:  30   width:   10   height:  21)"
    assert capsys.readouterr().out == f"\nObjects:\nant: 91.5%\n\nObjects:\nant: 91.5%{box}\n"
    assert darknet.bbox2points(reports[0][2]) == (16, 20, 26, 40)
    canvas, infinite = np.zeros((50, 50, 3), np.uint8), ("ant", 0.5, (np.nan, 1, np.inf, np.inf))
    assert darknet.draw_boxes([*reports, infinite], canvas, {"ant": (1, 2, 3)}) is canvas
    assert canvas[40, 26].tolist() == [1, 2, 3] and not canvas[30, 20].any()
    random.seed(3)
    colours = darknet.class_colors(["ant"])
    random.seed(3)
    assert colours == {"ant": tuple(random.randint(0, 255) for _ in range(3))}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda net: darknet.detect_image(net, NAMES, picture()), "expected an IMAGE.*not ndarray"),
        (lambda net: darknet.detect_image((net, NAMES), NAMES, image_of(picture())), "first value"),
        (lambda net: darknet.detect_image(net, NAMES, darknet.IMAGE()), "no pixels"),
        (lambda net: darknet.predict_image(net, darknet.make_image(4, 4, 1)), "takes 3 channels"),
        (lambda net: darknet.copy_image_from_bytes(darknet.make_image(4, 4, 3), b"short"), "takes 48 bytes, not 5"),
        (lambda net: darknet.copy_image_from_bytes(darknet.make_image(4, 4, 3), None), "must be bytes"),
        (lambda net: darknet.make_image(-1, 4, 3), "width"),
        (lambda net: darknet.load_image(b"missing.jpg", 0, 0), r"missing\.jpg"),
        (lambda net: darknet.get_network_boxes(net, 1, 1, 0.5, 0.5, None, 0, None, 0), "predict_image first"),
        (lambda net: darknet.network_predict_batch(net, image_of(picture()), 2, 1, 1, 0.5, 0, None, 0, 0), "too few"),
        (lambda net: darknet.free_network_ptr(net) or darknet.predict_image(net, image_of(picture())), "closed"),
    ],
)
def test_mistakes_are_errors_and_not_crashes(net, mistake, message):
    with pytest.raises(yolocl.YoloclError, match=message):
        mistake(net)
