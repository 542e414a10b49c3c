import json
import sys
from argparse import Namespace
from pathlib import Path

import cv2
import pytest

from yolocl.cli import options
from yolocl.outputs import replacing
from yolocl.util.paths import data_folder

TOY = "--weights toy.weights"


@pytest.fixture(autouse=True)
def labels(yolocl):
    """The toy finds the red object exactly, and one of two blue objects with an IoU of 0.625."""
    Path("red.txt").write_text("0 .5 .5 .5 .5")
    Path("blue.txt").write_text("1 .5 .5 .5 .8\n1 .1 .1 .1 .1")


def write_coco(names=("red", "blue"), path="set.json"):
    images = [{"id": i, "file_name": name, "width": 80, "height": 40} for i, name in enumerate(["red.png", "blue.jpg"])]
    objects = [(0, 7, [20, 10, 40, 20]), (1, 3, [20, 4, 40, 32])]
    content = {
        "images": images,
        "categories": [{"id": 7, "name": names[0]}, {"id": 3, "name": names[1]}],
        "annotations": [{"id": i, "image_id": i, "category_id": kind, "bbox": box} for i, kind, box in objects],
    }
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps(content))


def test_table_json_and_plot(yolocl):
    outcome = yolocl(f"eval . {TOY} --json out.json")
    assert outcome.status == 0
    assert "blue 2 50.00% 100.0% 50.0% 1 0 1" in " ".join(outcome.out.split())
    assert "mAP@0.50 is 75.00%" in outcome.out
    record = json.loads(Path("out.json").read_text())
    assert (record["map"], record["images"]) == (0.75, 2)
    assert record["total"] == {"precision": 1, "recall": 0.666667, "tp": 2, "fp": 0, "fn": 1}
    assert [(row["name"], row["ap"]) for row in record["classes"]] == [("red", 1), ("blue", 0.5)]
    assert cv2.imread("predictions/precision-recall.png").std() > 5
    assert yolocl(f"eval . {TOY} --no-save --json -").records == [record]  # the plot has not joined the data set


@pytest.mark.parametrize(("flags", "expected"), [("--iou 0.7", 0.5), ("--points 11", 17 / 22), ("--thresh 1", 0.75)])
def test_settings(yolocl, flags, expected):
    assert yolocl(f"eval . {TOY} --json - --no-save {flags}").records[0]["map"] == pytest.approx(expected, abs=1e-6)
    assert not Path("predictions").exists()


def test_a_data_file_names_the_classes(yolocl):
    Path("my.data").write_text("valid=list\nnames=my.names")
    Path("list").write_text("red.png")
    Path("my.names").write_text("rouge\nbleu")
    out = yolocl(f"eval my.data --cfg toy.cfg {TOY} --no-save").out
    assert "rouge" in out
    assert "is 100.00% over the 1 with objects, and 50.00% over all 2 classes, as in Darknet" in out


def test_a_bad_image_is_left_out(yolocl):
    Path("blue.jpg").write_text("not an image")
    outcome = yolocl(f"eval . {TOY} --no-save --json - --batch 2")
    assert (outcome.status, outcome.records[0]["images"], outcome.records[0]["total"]["tp"]) == (1, 1, 1)
    assert "error: blue.jpg" in outcome.err


def test_a_data_set_without_objects(yolocl):
    Path("red.txt").write_text("")
    outcome = yolocl(f"eval red.png {TOY} --no-save")
    assert (outcome.status, "red.png has no labelled object" in outcome.err) == (0, True)


def test_the_cost_of_fp16(yolocl):
    outcome = yolocl(f"eval . {TOY} --device cpu --precision fp16 --no-save --json out.json")
    assert "In fp32 it is 75.00%: fp16 changes it by +0.00 points" in outcome.out
    assert json.loads(Path("out.json").read_text())["map_fp32"] == 0.75


def test_the_run_in_fp32_takes_its_own_backend(yolocl, monkeypatch):
    asked, load = [], options.load_runner

    def load_on_the_reference(files, arguments):
        asked.append((arguments.precision, arguments.backend))
        return load(files, Namespace(**vars(arguments) | {"precision": "fp32", "backend": None}))

    monkeypatch.setattr(options, "load_runner", load_on_the_reference)
    assert yolocl(f"eval . {TOY} --precision fp16 --backend nvidia --no-save").status == 0
    assert asked == [("fp16", "nvidia"), ("fp32", None)]


def test_coco(yolocl):
    write_coco()
    [record] = yolocl(f"eval set.json {TOY} --no-save --json -").records
    assert [row["ap"] for row in record["classes"]] == [1, 0.3]  # 0.625 passes three of the ten IoUs
    assert (record["map"], record["coco"]["ap50"], record["coco"]["ap_large"]) == (0.65, 1, None)
    assert record["total"]["tp"] == 2


def test_coco_categories_of_other_names_go_by_id(yolocl):
    write_coco(("seven", "three"), "notes/set.json")
    assert "give the images' folder as --images" in yolocl(f"eval notes/set.json {TOY}").err
    outcome = yolocl(f"eval notes/set.json {TOY} --images . --no-save --json -")
    assert outcome.records[0]["total"]["tp"] == 0
    assert "in order of id: 'three' with 'red', 'seven' with 'blue'" in outcome.err


def test_coco_needs_its_extra(yolocl, monkeypatch):
    write_coco()
    monkeypatch.setitem(sys.modules, "pycocotools.coco", None)
    assert "`coco` extra" in yolocl(f"eval set.json {TOY}").err


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"categories": [3]}'])
def test_other_json_is_refused(yolocl, text):
    Path("set.json").write_text(text)
    assert "set.json: not a COCO annotation file" in yolocl(f"eval set.json {TOY}").err


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        (f"nowhere {TOY}", 1, "no such file"),
        (". --weights sorter.weights", 1, "only detectors"),
        (f". {TOY} --points 1", 2, "must be 0"),
        (f". {TOY} --images .", 1, "is for a COCO"),
        (f"set.json {TOY} --points 11", 1, "is for Darknet"),
        (f"set.json {TOY} --json set.json", 1, "would overwrite"),
    ],
)
def test_refusals(yolocl, command, status, message):
    write_coco()
    outcome = yolocl(f"eval {command}")
    assert (outcome.status, outcome.out) == (status, "")
    assert message in outcome.err


def test_the_cost_of_int8(yolocl):
    Path("one.jpg").write_bytes((data_folder("samples") / "codes.jpg").read_bytes())
    Path("one.txt").write_text("0 .145 .72 .18 .3\n1 .828 .783 .217 .182")
    assert yolocl("quantize one.jpg --model codes --out ranges.json").status == 0
    outcome = yolocl("eval one.jpg --model codes --precision int8 --calibration ranges.json --no-save --json -")
    assert [(record["precision"], record["map"], record["map_fp32"]) for record in outcome.records] == [("int8", 1, 1)]


@pytest.mark.parametrize(("size", "hint"), [((160, 80), "resized"), ((40, 80), "EXIF")])
def test_coco_sizes_must_be_the_images(yolocl, size, hint):
    write_coco()
    content = json.loads(Path("set.json").read_text())
    content["images"][0] |= {"width": size[0], "height": size[1]}
    Path("set.json").write_text(json.dumps(content))
    outcome = yolocl(f"eval set.json {TOY} --no-save --json -")
    assert (outcome.status, outcome.records[0]["images"], hint in outcome.err) == (1, 1, True)
    assert "red.png is 80x40, but its annotations are for {}x{}".format(*size) in outcome.err


def test_a_data_yaml_names_the_classes(yolocl):
    Path("toy.names").unlink()
    Path("data.yaml").write_text("val: .\nnames: [rouge, bleu]")
    [record] = yolocl(f"eval data.yaml {TOY} --no-save --json - --thresh bleu=1").records
    assert [(row["name"], row["ap"], row["tp"]) for row in record["classes"]] == [("rouge", 1, 1), ("bleu", 0.5, 0)]


def test_only_a_report_is_replaced(yolocl, monkeypatch):
    monkeypatch.setattr("yolocl.evaluation.report.svg_plots", lambda *_: (b"", b""))  # slow, and tested elsewhere
    monkeypatch.setattr("yolocl.cli.commands.eval.plot_precision_recall", lambda *_: cv2.imread("red.png"))
    Path("report.html").write_text("<!doctype html>mine")
    Path("report-2.html").write_bytes(b'<!doctype html>\n<meta name="generator" content="yolocl eval">')
    assert "the report is saved as report-2.html" in yolocl(f"eval red.png {TOY} --out .").err
    assert Path("report.html").read_text() == "<!doctype html>mine"
    assert "Confusion matrix" in Path("report-2.html").read_text(encoding="utf-8")
    assert replacing.may_replace(Path("report-2.html"), replacing.REPORT)
