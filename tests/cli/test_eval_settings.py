"""`eval` scores what `detect` would give, and keeps its promises about thresholds."""

import json
import re
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.support.labelled import prediction
from tests.support.models import picture, write_model
from yolocl.evaluation.advice import advise
from yolocl.evaluation.scores import score

MODEL = "--weights model.weights --no-save --json -"


@pytest.fixture
def noise(yolocl, tmp_path):
    """Pictures of noise for a model with random weights. Every other box that it finds is a label."""
    write_model(tmp_path)
    Path("set").mkdir()
    for seed in range(3):
        cv2.imwrite(f"set/{seed}.png", np.roll(picture(width=70, height=50), 7 * seed, axis=1))
    yolocl(f"detect set {MODEL} --txt --thresh 0.1 --agnostic")
    for path in Path("predictions/labels").iterdir():
        Path("set", path.name).write_text("".join(path.read_text().splitlines(True)[::2]))


@pytest.mark.usefixtures("noise")
@pytest.mark.parametrize(
    "flags",
    [
        "--letterbox",
        "--nms 0.1",
        "--nms 0",
        "--nms-kind diounms",
        "--classes 1",
        "--agnostic",
        "--thresh 0.2,1=0.4",
    ],
)
def test_it_counts_the_boxes_of_detect(yolocl, flags):
    [usual], [record] = (yolocl(f"eval set {MODEL} {more}").records for more in ("", flags))
    found = [row["class_id"] for line in yolocl(f"detect set {MODEL} {flags}").records for row in line["detections"]]
    assert [row["tp"] + row["fp"] for row in record["classes"]] == [
        found.count(row["class_id"]) for row in record["classes"]
    ]
    assert record["classes"] != usual["classes"]


@pytest.mark.usefixtures("noise")
def test_other_classes_labels_are_left_out(yolocl):
    [usual], [record] = (yolocl(f"eval set {MODEL} {more}").records for more in ("", "--classes 1"))
    assert record["map_labelled"] == usual["classes"][1]["ap"] > 0
    assert record["total"]["fn"] == usual["classes"][1]["fn"]


@pytest.mark.usefixtures("noise")
@pytest.mark.parametrize("flags", ["", "--agnostic"])
def test_a_recommended_threshold_gives_its_f1(yolocl, flags):
    [record] = yolocl(f"eval set {MODEL} {flags}").records
    [again] = yolocl(f"eval set {MODEL} {flags} --thresh {record['best_thresh']}").records
    assert again["f1"] == record["best_f1"] > record["f1"]
    labelled = [row for row in record["classes"] if row["best_thresh"] is not None]
    by_class = ",".join(f"{row['class_id']}={row['best_thresh']}" for row in labelled)
    [again] = yolocl(f"eval set {MODEL} {flags} --thresh {by_class}").records
    assert [row["f1"] for row in again["classes"]] == [row["best_f1"] for row in record["classes"]]


@pytest.mark.usefixtures("noise")
def test_tiles_give_the_boxes_of_detect_and_the_promised_f1(yolocl):
    tiled = f"set/0.png {MODEL} --tile 60"
    [record], [found], [whole] = (
        yolocl(words).records for words in (f"eval {tiled}", f"detect {tiled}", f"detect set/0.png {MODEL}")
    )
    assert record["total"]["tp"] + record["total"]["fp"] == len(found["detections"]) != len(whole["detections"])
    outcome = yolocl(f"eval {tiled} --thresh {record['best_thresh']} --json out.json")
    assert json.loads(Path("out.json").read_text())["f1"] == record["best_f1"] > record["f1"]
    assert "Tiles are merged as at 0.25" in outcome.out


def test_the_advice_can_be_pasted(yolocl):
    Path("toy.names").write_text("fire engine\n$(blue), 'sky'\n")
    Path("set").mkdir()
    for class_id, (right, false) in enumerate([((0, 0, 255), (0, 0, 200)), ((160, 0, 0), (60, 0, 0))]):
        for number, colour in enumerate([false, *10 * [right]]):
            cv2.imwrite(f"set/{class_id}-{number}.png", np.full((8, 8, 3), colour, np.uint8))
            Path(f"set/{class_id}-{number}.txt").write_text(f"{class_id} .5 .5 .5 .5" if number else "")
    out = yolocl("eval set --weights toy.weights --no-save --json out.json").out
    [flag] = re.findall(r'its own: --thresh "([\d.]+,fire engine=[\d.]+)"\n', out)
    [again] = yolocl("eval set --weights toy.weights --no-save --json - --thresh", flag).records
    first = json.loads(Path("out.json").read_text())
    assert [row["f1"] for row in again["classes"]] == [row["best_f1"] for row in first["classes"]]


@pytest.mark.parametrize(("name", "word"), [("кот", "кот"), ("$(a), 'b'", "1"), ("other", "1")])
def test_an_awkward_name_gives_way_to_its_number(name, word):
    box = 0, 0, 50, 50
    images = 10 * [prediction([(0, *box), (1, *box)], [(0.3, 0, *box), (0.9, 1, *box)])]
    scores = score([*images, prediction([], [(0.5, 1, *box)])], 2)
    assert advise(scores, ["other", name]) == ("0.15", f"0.15,{word}=0.7")


def test_nms_kind_is_ignored_without_nms(yolocl):
    Path("red.txt").write_text("0 .5 .5 .5 .5")
    err = yolocl("eval red.png --weights toy.weights --no-save --nms 0 --nms-kind diounms").err
    assert "--nms-kind has no effect" in err
