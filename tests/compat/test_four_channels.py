"""`channels=4`: a network that takes RGBA, as Darknet gives it."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

import yolocl
from tests.support.models import assert_same_boxes, picture, write_model
from yolocl.cli.main import main
from yolocl.graph import resize

BGRA = picture(channels=4)
RGBA = BGRA[..., [2, 1, 0, 3]]
OPAQUE = np.dstack([RGBA[..., :3], np.full(RGBA.shape[:2], 255, np.uint8)])


@pytest.fixture
def files(tmp_path):
    return tuple(map(str, write_model(tmp_path, channels=4)))


def expected(files, rgba, letterbox=False):
    fit = resize.letterbox if letterbox else resize.resize
    x = fit(rgba.transpose(2, 0, 1) / np.float32(255), 16, 12)
    found = yolocl.load(*files, device="reference").detect_tensor(x, rgba.shape[1::-1], letterbox=letterbox)
    assert len(found)
    return found


@pytest.mark.parametrize(
    ("name", "write", "rgba"),
    [
        ("a.png", lambda name: cv2.imwrite(name, BGRA), RGBA),
        ("deep.png", lambda name: cv2.imwrite(name, BGRA.astype(np.uint16) * 257), RGBA),
        ("a.webp", lambda name: Image.fromarray(RGBA).save(name, lossless=True, exact=True), RGBA),
        ("grey.png", lambda name: Image.fromarray(RGBA[..., [0, 3]]).save(name), RGBA[..., [0, 0, 0, 3]]),
        ("opaque.png", lambda name: cv2.imwrite(name, BGRA[..., :3]), OPAQUE),
    ],
)
def test_files_give_their_alpha_or_are_opaque(files, name, write, rgba):
    write(name)
    assert_same_boxes(yolocl.load(*files).detect(name), expected(files, rgba), 0.25)


def test_as_in_darknet_exif_does_not_turn_a_file_with_alpha(files):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(RGBA).save("turned.png", exif=exif)
    assert_same_boxes(yolocl.load(*files).detect("turned.png"), expected(files, RGBA), 0.25)


@pytest.mark.parametrize("letterbox", [False, True])
def test_the_device_resizes_all_four(files, monkeypatch, letterbox):
    monkeypatch.delenv("YOLOCL_DEVICE")
    model = yolocl.load(*files)
    assert_same_boxes(model.detect(BGRA[:9], letterbox=letterbox), expected(files, RGBA[:9], letterbox), 0.25)
    assert_same_boxes(model.detect(BGRA[..., :3], letterbox=letterbox), expected(files, OPAQUE, letterbox), 0.25)


def test_both_commands(files, capsys):
    cv2.imwrite("a.png", BGRA)
    want = expected(files, RGBA).confidence
    assert main(["detect", "a.png", "--model", files[0], "--weights", files[1], "--json", "new.json"]) == 0
    found = json.loads(Path("new.json").read_text())["detections"]
    np.testing.assert_allclose([each["confidence"] for each in found], want, atol=1e-3)
    Path("model.data").write_text("classes=3\n")
    assert main(["darknet", "detector", "test", "model.data", *files, "a.png", "-dont_show", "-out", "old.json"]) == 0
    found = json.loads(Path("old.json").read_text())[0]["objects"]
    np.testing.assert_allclose(sorted((each["confidence"] for each in found), reverse=True), want, atol=1e-5)
    assert cv2.imread("predictions.jpg").shape == (15, 20, 3)
