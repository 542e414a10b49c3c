from pathlib import Path

import pytest

from yolocl.errors import YoloclError, YoloclWarning
from yolocl.evaluation.datasets import read_dataset
from yolocl.evaluation.labels import label_path


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Writes files, and reads one of them as a data set of two classes."""
    monkeypatch.chdir(tmp_path)

    def write_and_read(dataset, files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text, encoding="utf-8")
        return read_dataset(Path(dataset), 2, pytest.fail)

    return write_and_read


@pytest.mark.parametrize(
    ("image", "labels"),
    [
        ("a.b.jpg", "a.b.txt"),
        ("/voc/JPEGImages/a.jpg", "/voc/labels/a.txt"),
        ("coco/images/val2017/a.png", "coco/labels/val2017/a.txt"),
        ("set/images/a.jpg", "set/images/a.txt"),
    ],
)
def test_darknets_place_for_labels(image, labels):
    assert label_path(Path(image)) == Path(labels)


@pytest.mark.parametrize("dataset", ["set", "set/list.txt", "my.data", "set/images/*.jpg"])
@pytest.mark.parametrize("folder", ["images", "labels"])
def test_forms_of_a_data_set(read, dataset, folder):
    files = {"set/images/a.jpg": "", "set/images/b.jpg": "", "my.data": "classes=2\nvalid=set/list.txt"}
    files |= {f"set/{folder}/a.txt": "\ufeff1 0.5 0.5 0.5 0.25\r\n\r\n", f"set/{folder}/b.txt": ""}
    first, second = read(dataset, files | {"set/list.txt": "set/images/a.jpg\nimages/b.jpg\n"})
    assert (first.truths.class_id.tolist(), first.truths.xyxy.tolist()) == ([1], [[0.25, 0.375, 0.75, 0.625]])
    assert second.truths.xyxy.shape == (0, 4)


def test_difficult_objects(read):
    files = {"a.jpg": "", "a.txt": "", "hard_a.txt": "1 .5 .5 1 1", "valid": "a.jpg", "hard": "hard_a.jpg"}
    [sample] = read("my.data", files | {"my.data": "valid=valid\ndifficult=hard"})
    assert sample.difficult.xyxy.tolist() == [[0, 0, 1, 1]]
    with pytest.raises(YoloclError, match="must pair off"):
        read("my.data", {"hard": "a.jpg\nb.jpg"})


def test_missing_label_files(read):
    with pytest.raises(YoloclError, match="no image has a label file"):
        read(".", {"a.jpg": "", "b.jpg": ""})
    with pytest.warns(YoloclWarning, match=r"1 of 2 images, such as b\.jpg"):
        assert len(read(".", {"a.txt": ""})) == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dog .5 .5 .1 .1", "five numbers"),
        ("0 .5 .5 .1 .1 .9", "five numbers"),
        ("0 nan .5 .1 .1", "five numbers"),
        ("2 .5 .5 .1 .1", "classes are 0 to 1"),
        ("-1 .5 .5 .1 .1", "classes are 0 to 1"),
        ("0 120 80 30 30", "fractions"),
        ("0 .5 .5 -.1 .1", "fractions"),
    ],
)
def test_a_wrong_label_names_its_line(read, line, message):
    with pytest.raises(YoloclError, match=rf"a\.txt, line 2: .*{message}"):
        read("a.jpg", {"a.jpg": "", "a.txt": f"0 .5 .5 .1 .1\n{line}"})


@pytest.mark.parametrize(
    ("data", "message"),
    [("classes=2", "no `valid=`"), ("classes=3\nvalid=list", "has 3 classes"), ("valid=list", "no images found")],
)
def test_a_wrong_data_file(read, data, message):
    with pytest.raises(YoloclError, match=message):
        read("my.data", {"my.data": data, "list": "\n"})
