"""The output and files of Darknet itself, for yolo-fastest-1.1."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support.conformance import SHARED, needs_shared

pytestmark = needs_shared

MODEL = "cli/coco.data yolo-fastest-1.1.cfg yolo-fastest-1.1.weights"
DECIMAL = re.compile(r"\d\.\d+")


@pytest.fixture(autouse=True)
def copy_of_the_cases(on_the_reference):
    for pattern in ("cli/**/*.*", "images/*", "coco.names", "yolo-fastest-1.1.[cw]*"):
        for file in (SHARED / "real").glob(pattern):
            copy = file.relative_to(SHARED / "real")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def assert_same_file(got, want, tolerance):
    """Letter for letter, but for rounding in the last decimal."""
    texts = got.read_text(), want.read_text()
    assert len({DECIMAL.sub(lambda number: "#" * len(number[0]), text) for text in texts}) == 1, texts
    np.testing.assert_allclose(*(np.array(DECIMAL.findall(text), float) for text in texts), rtol=0, atol=tolerance)


def test_detector_test(darknet):
    flags = "-dont_show -ext_output -save_labels -out out.json"
    outcome = darknet(f"detector test {MODEL} {flags}", Path("cli/list.txt").read_text())
    assert outcome == (0, re.sub(r"(?<=Predicted in )[\d.]+", "T", Path("cli/test_stdout.txt").read_text()), "")
    assert_same_file(Path("out.json"), Path("cli/test_out.json"), 2e-5)
    for name in ("dog", "eagle", "horses", "person"):
        assert_same_file(Path(f"images/{name}.txt"), Path(f"cli/save_labels/{name}.txt"), 1.01e-4)


@pytest.mark.parametrize(("flags", "name"), [("", "map"), ("-points 11 -iou_thresh 0.75", "map_points11_iou75")])
def test_detector_map(darknet, flags, name):
    shutil.copytree("cli/truth", "images", dirs_exist_ok=True)
    assert darknet(f"detector map {MODEL} {flags}") == (0, Path(f"cli/{name}_stdout.txt").read_text(), "")


def test_detect_knows_cocos_names_without_a_data_file(darknet):
    outcome = darknet("detect yolo-fastest-1.1.cfg yolo-fastest-1.1.weights images/eagle.jpg -dont_show")
    assert outcome.out.endswith("milli-seconds.\nbird: 89%\n")
