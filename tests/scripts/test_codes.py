"""The generator of scripts/codes, and the shipped weights against it."""

import json

import cv2
import numpy as np
import pytest

import yolocl
from scripts.codes.chance import Chance
from scripts.codes.generate import write_dataset
from scripts.codes.scenes import scene
from scripts.codes.stickers import stick
from scripts.codes.symbols import Symbol, qr_code
from tests.support.conformance import SHARED, needs_shared
from yolocl.cli.main import main
from yolocl.util.paths import data_folder
from yolocl.zoo.manifest import zoo_model

SAMPLES = data_folder("samples")
PHOTOGRAPHS = sorted((SHARED.parent / "code-photos").glob("*.png"))


@pytest.fixture(scope="module")
def model():
    with yolocl.load("codes") as model:
        yield model


def test_a_scene_depends_only_on_its_seed_and_index():
    photographs = [cv2.imread(str(SAMPLES / "cat.jpg"))]
    first, *others, again = (scene(*key, photographs).pixels for key in [(1, 2), (1, 3), (2, 2), (1, 2)])
    assert np.array_equal(first, again)
    assert not any(np.array_equal(first, other) for other in others)


def test_generated_qr_codes_are_real():
    papers = [np.pad(255 - qr_code(Chance(seed), 120).ink, 30, constant_values=255) for seed in range(10)]
    assert sum(bool(cv2.QRCodeDetector().detectAndDecode(paper)[0]) for paper in papers) >= 5  # some have logos or dots


def test_a_sticker_leaves_an_earlier_code_alone():
    canvas = np.full((200, 200, 3), 7, np.uint8)
    solid = Symbol(np.full((50, 50), 255, np.uint8))
    boxes = [stick(Chance(seed), canvas, solid, 60, 1, [(0, 0, 80, 80)]) for seed in range(20)]
    assert (canvas[:80, :80] == 7).all()
    assert [box for box in boxes if box and max(box[:2]) < 80] == []
    assert sum(map(bool, boxes)) > 15


def test_the_weights_are_small_and_whole():
    codes = zoo_model("codes")
    assert codes.size <= 2_000_000
    assert codes.matches(codes.weights)


def test_map_on_fresh_pictures(tmp_path, capsys):
    write_dataset(tmp_path, count=150, seed=2)
    assert main(["eval", str(tmp_path), "--model", "codes", "--no-save", "--json", "-"]) == 0
    assert json.loads(capsys.readouterr().out)["map"] >= 0.9


def test_the_first_command_needs_no_download(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("YOLOCL_MIRROR", "none")
    monkeypatch.chdir(tmp_path)
    assert main(["detect", "--model", "codes", str(SAMPLES / "codes.jpg"), "--json", "-"]) == 0
    found = json.loads(capsys.readouterr().out)["detections"]
    assert sorted(row["name"] for row in found) == ["barcode", "qr"]
    boxes = [row["xyxy"] for row in sorted(found, key=lambda row: row["class_id"])]
    np.testing.assert_allclose(boxes, [[50, 343, 212, 521], [648, 415, 843, 524]], atol=15)
    assert cv2.imread("predictions/codes.jpg").shape == (600, 900, 3)


@pytest.mark.parametrize("name", ["astronaut.jpg", "coffee.jpg"])
def test_no_box_in_a_photograph_without_codes(model, name):
    assert len(model.detect(SAMPLES / name)) == 0


@needs_shared
def test_no_box_in_darknets_photographs(model):
    found = model.detect_batch(sorted((SHARED / "real" / "images").glob("*.jpg")))
    assert [len(boxes) for boxes in found] == [0] * 4


@pytest.mark.skipif(not PHOTOGRAPHS, reason="the photographs of codes are absent: they lie beside the conformance data")
def test_photographs_of_codes(model):
    best = [found.names[:1] for found in model.detect_batch(PHOTOGRAPHS)]
    assert np.mean([names == [path.stem.split("-")[0]] for names, path in zip(best, PHOTOGRAPHS, strict=True)]) >= 0.9
