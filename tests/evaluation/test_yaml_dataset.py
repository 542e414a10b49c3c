from pathlib import Path

import pytest

from yolocl.errors import YoloclError, YoloclWarning
from yolocl.evaluation.yaml_dataset import read_yaml_dataset

NAMES = "names: [no, 007]"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("images", "labels"):
        Path("set/valid", folder).mkdir(parents=True)
    Path("set/valid/images/a.jpg").touch()
    Path("set/list.txt").write_text("./valid/images/a.jpg\n")

    def write_and_read(text, label="1 .5 .5 .5 .5", names=("no", "007")):
        Path("set/data.yaml").write_text(text, encoding="utf-8")
        Path("set/valid/labels/a.txt").write_text(label)
        [sample], _ = read_yaml_dataset(Path("set/data.yaml"), names, pytest.fail)
        return sample.truths.class_id.tolist(), sample.truths.xyxy.tolist()

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        f"val: valid/images\n{NAMES}",
        f"\ufeffval: ../valid/images\r\nnc: 2\r\n{NAMES}",
        "path: valid\nval: [images]\ntest:\nnames:\n  1: '007'\n  0: NO",
        "path: set/valid\nval: images",
        "path: /content/elsewhere\nval: valid\\images",
        "path: null\nval: list.txt",
    ],
)
def test_its_forms(read, text):
    assert read(text) == ([1], [[0.25, 0.25, 0.75, 0.75]])


def test_classes_go_by_name(read):
    assert read("val: valid\nnames: [cat, Dog]", names=("dog", "cow", "cat"))[0] == [0]
    with pytest.warns(YoloclWarning, match=r"1 match no class of the model \('cat'\)"):
        assert read("val: valid\nnames: [cat, dog]", "0 .5 .5 1 1\n1 .5 .5 1 1", names=["dog"])[0] == [0]


@pytest.mark.parametrize(
    ("more", "label"), [("", "1 .25 .5 .5 .25 .75 .75"), ("kpt_shape: [1, 2]", "1 .5 .5 .5 .5 .1 .1")]
)
def test_polygons_and_keypoints_give_their_boxes(read, more, label):
    assert read(f"val: valid\n{more}", label) == ([1], [[0.25, 0.25, 0.75, 0.75]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: valid", "no `val:`"),
        ("val: absent", "which is missing"),
        ("val: valid\n\tnames: []", "line 2: not YAML"),
        ("- a", "not a data set's YAML"),
        ("val: valid\nnames: cat", "must list the classes"),
        ("val: valid\nnames: [no]", r"data\.yaml's classes are 0 to 0, not 1"),
    ],
)
def test_mistakes(read, text, message):
    with pytest.raises(YoloclError, match=message):
        read(text)
