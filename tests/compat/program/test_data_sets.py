"""`detector valid` and `detector map`."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.cfg_text import cfg_text, weights_bytes


def add_to_data(line):
    Path("toy.data").write_text(f"{Path('toy.data').read_text()}{line}\n")


def test_valid_writes_a_file_for_each_class(darknet):
    Path("toy.names").write_text("red\n../blue\n")
    Path("list.txt").write_text("red.png\nmissing.png\ngrey.png\n")
    status, out, err = darknet("detector valid TOY")
    assert (status, out) == (1, " Detection layer: 2 - type = 28 \n") and "missing.png" in err
    box = "21.000000 11.000000 61.000000 31.000000"
    assert {file.name: file.read_text() for file in Path("results").iterdir()} == {
        "comp4_det_test_red.txt": f"red 0.981893 {box}\ngrey 0.119188 {box}\n",
        "comp4_det_test_.._blue.txt": f"grey 0.119188 {box}\n",
    }


def test_valid_for_coco_numbers_images_and_categories_and_clips(darknet):
    Path("toy.cfg").write_text(
        cfg_text("[avgpool] [conv] filters=85 activation=linear [yolo] anchors=4,40 classes=80", 8, 8)
    )
    Path("toy.weights").write_bytes(weights_bytes([0, 0, 0, 0, 30] + [-30] * 79 + [0] + [0] * 255))
    Path("toy.data").write_text("valid=list.txt\neval=coco\nresults=scores\n")
    Path("list.txt").write_text(f"{shutil.copy('red.png', '000139.v2.png')}\nblue.png\n")
    status, _, err = darknet("detector valid TOY -out mine")
    assert status == 0 and "image_id 0" in err
    row = '"category_id":90, "bbox":[20.000000, 0.000000, 40.000000, 40.000000], "score":0.500000}'
    assert Path("scores/mine.json").read_text() == f'[\n{{"image_id":139, {row},\n{{"image_id":0, {row}\n]\n'
    assert len(json.loads(Path("scores/mine.json").read_text())) == 2


@pytest.mark.parametrize(
    ("line", "flags", "message"), [("eval=kitti", "", "eval=kitti is not supported"), ("results=.", "-out li", "input")]
)
def test_valid_refuses(darknet, line, flags, message):
    Path("toy.names").write_text("st\nblue\n")
    add_to_data(line)
    status, _, err = darknet(f"detector valid TOY {flags}")
    assert status == 1 and message in err
    assert Path("list.txt").read_text() == "red.png\nblue.png\n"


def test_map(darknet):
    Path("red.txt").write_text("0 0.5 0.5 0.5 0.4\n")
    Path("blue.txt").write_text("1 0.1 0.1 0.1 0.1\n")
    assert darknet("detector map TOY -points 101 -thresh 0.5") == (
        0,
        " detections_count = 2, unique_truth_count = 2  \n"
        "class_id = 0, name = red, ap = 100.00%   \t (TP = 1, FP = 0) \n"
        "class_id = 1, name = blue, ap = 0.00%   \t (TP = 0, FP = 1) \n\n"
        " for conf_thresh = 0.50, precision = 0.50, recall = 0.50, F1-score = 0.50 \n"
        " for conf_thresh = 0.50, TP = 1, FP = 1, FN = 1, average IoU = 40.00 % \n\n"
        " IoU threshold = 50 %, used 101 Recall-points \n"
        " mean average precision (mAP@0.50) = 0.500000, or 50.00 % \n",
        "",
    )
