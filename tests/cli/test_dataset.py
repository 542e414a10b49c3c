"""`detect --dataset`."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from tests.support.conformance import REPOSITORY
from tests.support.videos import write_video
from yolocl.outputs import dataset_formats, replacing

TOY = "--weights toy.weights --no-save"
ENTRIES = {"darknet": "obj.data", "yolo": "data.yaml", "coco": "annotations.json"}
every_format = pytest.mark.parametrize("form", ENTRIES)


def contents(folder="set"):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".resume")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def pictures():
    return sorted(Path(name).name for name in contents() if name.endswith((".jpg", ".png")))


def scored(yolocl, form, model=TOY, folder="set"):
    outcome = yolocl(f"eval {folder}/{ENTRIES[form]} {model} --agnostic --nms 0.45 --json -")
    assert (outcome.status, "warning" in outcome.err) == (0, False)
    return outcome.records[0]


@every_format
def test_images_and_frames_are_read_back(yolocl, form):
    Path("toy.names").write_text("no\n'b': \"猫\", #1\n", encoding="utf-8")
    write_video("clip.avi", 5, frame=lambda _: cv2.imread("red.png"))
    cv2.imwrite("empty.png", np.zeros((9, 9, 3), np.uint8))
    command = f"detect red.png blue.jpg empty.png clip.avi --weights toy.weights --dataset set --format {form}"
    assert "added 6 pictures" in yolocl(f"{command} --stride 2").err
    assert pictures() == ["blue.jpg", *(f"clip_00000{number}.png" for number in (0, 2, 4)), "empty.png", "red.png"]
    assert next(Path("set").rglob("blue.jpg")).read_bytes() == Path("blue.jpg").read_bytes()
    assert cv2.imread(str(next(Path("set").rglob("clip_000002.png")))).std(axis=(0, 1)).max() < 1  # not drawn on
    Path("set").rename("moved")
    record = scored(yolocl, form, folder="moved")
    assert (record["images"], record["map_labelled"], record["total"]["tp"]) == (6, 1, 5)


@every_format
def test_a_photograph(yolocl, form):
    model = "--model codes --no-save"
    yolocl(f"detect {model} --dataset set --format {form}", str(REPOSITORY / "samples/codes.jpg"))
    record = scored(yolocl, form, model)
    assert (record["map_labelled"], record["total"]["fp"], record["total"]["tp"] > 1) == (1, 0, True)


def test_darknets_files(yolocl):
    yolocl(f"detect red.png {TOY} --dataset set --thresh 0.0001")  # at which the box is of both classes
    folder, files = Path("set").resolve(), contents()
    assert files["obj/red.txt"] == b"0 0.500000 0.500000 0.500000 0.500000\n"
    assert (files["obj.names"], files["train.txt"].decode()) == (b"red\nblue\n", f"{folder / 'obj/red.png'}\n")
    assert f"classes = 2\ntrain = {folder / 'train.txt'}\n" in files["obj.data"].decode()
    Path("set/train.txt").rename("set/valid.txt")
    for suffix in (".xml", ".json", ".txt~"):  # as labelling tools and editors leave them
        Path("set/obj/red").with_suffix(suffix).touch()
    yolocl(f"detect red.png blue.jpg {TOY} --dataset set")
    assert Path("set/train.txt").read_text() == f"{folder / 'obj/blue.jpg'}\n"


def test_pycocotools_reads_it(yolocl):
    for name in ("red.png", "blue.jpg"):
        yolocl(f"detect {name} {TOY} --dataset set --format coco")
    index = COCO("set/annotations.json")
    rows = [
        (index.imgs[row["image_id"]]["file_name"], index.cats[row["category_id"]]["name"], row["bbox"])
        for row in index.anns.values()
    ]
    assert rows == [("red.png", "red", [20, 10, 40, 20]), ("blue.jpg", "blue", [20, 10, 40, 20])]


@pytest.mark.parametrize("form", ["yolo", "coco"])
def test_supervision_reads_it(yolocl, form):
    datasets = pytest.importorskip("supervision", reason="needs supervision").DetectionDataset
    yolocl(f"detect red.png blue.jpg {TOY} --dataset set --format {form}")
    if form == "yolo":
        read = datasets.from_yolo("set/images", "set/labels", "set/data.yaml")
    else:
        read = datasets.from_coco("set/images", "set/annotations.json")
    rows = {Path(path).stem: (read.classes[found.class_id[0]], found.xyxy.tolist()) for path, _, found in read}
    assert rows == {name: (name, [[20, 10, 60, 30]]) for name in ("red", "blue")}


@every_format
def test_corrections_are_never_replaced(yolocl, form):
    command = f"detect red.png blue.jpg {TOY} --dataset set --format {form}"
    yolocl(command)
    if form == "coco":
        content = json.loads(Path("set/annotations.json").read_text())
        content["annotations"] = [content["annotations"][0] | {"bbox": [1, 1, 9, 9]}]
        Path("set/annotations.json").write_text(json.dumps(content, indent=1, sort_keys=True))
    else:
        next(Path("set").rglob("red.txt")).write_text("")
        next(Path("set").rglob("blue.txt")).write_text("1 0.100000 0.100000 0.100000 0.100000\n")
    corrected = contents()
    assert "added 0 pictures" in (err := yolocl(command).err)
    assert ("labels of 2 that it already had" in err, contents()) == (True, corrected)
    shutil.copy("red.png", "new.png")
    yolocl(f"detect . {TOY} --dataset set --format {form}")
    total = scored(yolocl, form)["total"]
    assert (pictures(), total["tp"], total["fp"], total["fn"]) == (["blue.jpg", "new.png", "red.png"], 1, 2, 1)


@every_format
def test_pictures_that_were_split_off_are_not_added_again(yolocl, form):
    command = f"{TOY} --dataset set --format {form}"
    yolocl(f"detect red.png blue.jpg {command}")
    for path in list(Path("set").rglob("red.*")):
        (path.parent / "val").mkdir(exist_ok=True)
        path.rename(path.parent / "val" / path.name)
    split = contents()
    for source in ("red.png", "set/obj" if form == "darknet" else "set/images"):
        assert ("added 0 pictures" in yolocl(f"detect {source} {command}").err, contents()) == (True, split)
    shutil.copy("blue.jpg", "red.jpg")
    yolocl(f"detect red.jpg {command}")
    assert pictures() == ["blue.jpg", "red-2.jpg", "red.png"]


def test_later_commands_spare_the_corrections(yolocl):
    yolocl(f"detect red.png {TOY} --dataset set --format yolo")
    Path("set/labels/red.txt").write_text(corrected := "1 0.100000 0.100000 0.100000 0.100000\n")
    assert "holds a data set's labels" in yolocl(f"detect red.png {TOY} --txt --out set").err
    assert "to add to the first, give --format yolo" in yolocl(f"detect red.png {TOY} --dataset set").err
    assert Path("set/labels/red.txt").read_text() == corrected


def test_namesakes_are_told_apart_by_their_pixels(yolocl):
    for shade, name in enumerate(["a/x.png", "b/X.bmp", "c/x.png", "c/deep/x.png"]):
        Path(name).parent.mkdir(exist_ok=True)
        cv2.imwrite(name, np.full((9, 9, 3), shade, np.uint8))
    yolocl(f"detect a b {TOY} --dataset set")
    yolocl(f"detect c b a {TOY} --dataset set")
    assert pictures() == ["X-2.png", "deep_x.png", "x-3.png", "x.png"]


def test_pictures_that_tools_read_differently_become_plain_pngs(yolocl):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open("red.png").save("turned.jpg", exif=exif)
    Image.open("red.png").convert("RGBA").save("alpha.png")
    shutil.copy("blue.jpg", "misnamed.png")
    yolocl(f"detect turned.jpg alpha.png misnamed.png {TOY} --dataset set --format coco")
    opened = {name: Image.open(f"set/images/{name}") for name in pictures()}
    shapes = {"alpha.png": (80, 40), "misnamed.jpg": (80, 40), "turned.png": (40, 80)}
    assert {name: (one.mode, one.size) for name, one in opened.items()} == {
        name: ("RGB", size) for name, size in shapes.items()
    }


def test_pictures_are_labelled_where_they_are(yolocl):
    Path("set/images").mkdir(parents=True)
    shutil.copy("red.png", "set/images/odd .png")
    for source in ("set", "set/images"):
        yolocl(f"detect {source} {TOY} --dataset set --format yolo")
    assert sorted(contents()) == ["data.yaml", "images/odd .png", "labels/odd .txt"]


@every_format
def test_resuming_after_a_kill(yolocl, monkeypatch, form):
    write_video("clip.avi", 4)
    command = f"detect red.png clip.avi blue.jpg {TOY} --dataset set --format {form} --resume"
    yolocl(command)
    whole, layout = contents(), dataset_formats.DATASET_FORMATS[form]
    shutil.rmtree("set")

    def add_until_full(self, picture, found, add=layout.add):
        if picture.stem == "clip_000002":
            patch.setattr(layout, "describe", lambda self: None)  # a killed run completes nothing
            raise OSError(28, "No space left on device")
        add(self, picture, found)

    with monkeypatch.context() as patch:
        patch.setattr(layout, "add", add_until_full)
        assert "cannot save the data set in set: No space left" in yolocl(command).err
    assert "1 of 3 are done" in yolocl(command).err
    resumed = contents()
    for files in (whole, resumed):  # these may be in another order
        files |= {name: len(files.get(name, "")) for name in ("train.txt", "annotations.json")}
    assert resumed == whole
    assert scored(yolocl, form)["total"]["tp"] == 6
    assert "another --format" in yolocl(command.replace(form, "coco" if form == "yolo" else "yolo")).err


@every_format
def test_another_models_data_set_is_refused(yolocl, form):
    yolocl(f"detect red.png {TOY} --dataset set --format {form}")
    before = contents()
    Path("toy.names").write_text("blue\nred\n")
    assert "has other classes" in yolocl(f"detect blue.jpg {TOY} --dataset set --format {form}").err
    assert contents() == before


def test_refusals(yolocl):
    Path("set").mkdir()
    Path("set/annotations.json").write_text('{"images": [], "annotations": [], "categories": []}')
    assert "would overwrite" in yolocl(f"detect red.png {TOY} --dataset set --format coco").err
    assert "not a folder" in yolocl(f"detect red.png {TOY} --dataset blue.jpg").err
    assert yolocl(f"detect red.png {TOY} --dataset set --out set --txt").status == 2
    with replacing.lock_for_writing(Path("set/dataset")):
        assert "another run is writing set" in yolocl(f"detect red.png {TOY} --dataset set").err
    assert list(contents()) == ["annotations.json"]
    assert "--format has no effect" in yolocl(f"detect red.png {TOY} --format yolo").err


def test_a_waiting_entry_of_version_1_is_taken_up(yolocl):
    shutil.copytree(REPOSITORY / "tests/support/formats/annotations-1", "set/.annotations-1")
    yolocl(f"detect red.png {TOY} --dataset set --format coco")
    index = COCO("set/annotations.json")
    assert (index.imgs[1]["file_name"], index.imgToAnns[1][0]["bbox"]) == ("earlier.jpg", [1.5, 2, 30, 20])


def test_a_killed_runs_partial_file_is_removed_where_images_and_labels_share_a_folder(yolocl):
    command = f"detect red.png {TOY} --dataset set --format darknet"
    assert yolocl(command).status == 0
    (partial := next(Path("set").rglob("red.txt")).with_name(f".{'0' * 32}.part")).touch()
    assert yolocl(command).status == 0 and not partial.exists()
