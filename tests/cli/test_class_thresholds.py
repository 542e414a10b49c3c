import json
from pathlib import Path

import pytest

import yolocl as library
from tests.support.videos import write_video
from yolocl.pipeline.thresholds import ClassThresholds, parse_thresh

TOY = "--weights toy.weights --no-save"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.3", 0.3),
        ("0.3,person=0.5", ClassThresholds(0.3, (("person", 0.5),))),
        ("traffic light = .5, 1e-1", ClassThresholds(0.1, (("traffic light", 0.5),))),
        ("tench, Tinca=0,a=b=1", ClassThresholds(0.25, (("tench, Tinca", 0), ("a=b", 1)))),
    ],
)
def test_the_written_form(text, expected):
    assert parse_thresh(text) == expected
    assert parse_thresh(str(expected)) == expected


@pytest.mark.parametrize("text", ["", "0,3", "0.3,", "red", "red=", "red=2", "red=nan", "0.3,red=0,5", "red:0.5"])
def test_other_forms_are_refused(yolocl, text):
    outcome = yolocl(f"detect red.png {TOY} --thresh", text)
    assert (outcome.status, "like 0.3,person=0.5" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("red=0.99", [[], ["blue"]]),
        ("0.99,0=0.5", [["red"], []]),
        ("0.5,blue=0.0001", [["red", "blue"], ["blue"]]),
        ("0.0001,red=0.99 --agnostic", [[], ["blue"]]),  # a box that fails its own threshold takes no other class
    ],
)
def test_each_class_has_its_own(yolocl, flags, expected):
    records = yolocl(f"detect red.png blue.jpg {TOY} --json - --thresh {flags}").records
    assert [[row["name"] for row in record["detections"]] for record in records] == expected


def test_in_webcam(yolocl):
    write_video("clip.avi", 3)
    command = "webcam clip.avi --weights toy.weights --frames 1 --json - --thresh 0.0001,"
    assert [row["name"] for row in yolocl(command + "red=1").records[0]["detections"]] == ["blue"]


def test_in_python(yolocl):
    with library.load(weights="toy.weights") as model:
        assert model.detect("red.png", {"blue": 0.0001}).names == ["red", "blue"]
        assert model.detect("red.png", {0: 0.99, None: 0.0001}).names == ["blue"]
        with pytest.raises(ValueError, match="thresh for 'red' must be a number"):
            model.detect("red.png", {"red": 2})


@pytest.mark.parametrize(("text", "message"), [("rad=0.5", "did you mean 'red'"), ("red=0.5,0=0.6", "two thresholds")])
def test_a_wrong_class(yolocl, text, message):
    outcome = yolocl(f"detect red.png {TOY} --thresh {text}")
    assert (outcome.status, "--thresh: " in outcome.err, message in outcome.err) == (1, True, True)


def test_resuming_needs_the_same_thresholds(yolocl):
    command = f"detect red.png blue.jpg {TOY} --json log --resume --thresh"
    yolocl(command, "0.3,red=0.5")
    assert "2 of 2 are done" in yolocl(command, "0=0.5,blue=0.3").err
    assert "another --thresh" in yolocl(command, "0.3").err
    assert json.loads(Path(".log.resume").read_text().splitlines()[0])["version"] == 1
