import csv
import io
import shutil
import threading
from pathlib import Path

import cv2
import pytest

from tests.support.videos import posix_only, records_in, reddish, small_disk
from yolocl.backends.reference import ReferenceEngine

DETECT = "detect --weights toy.weights"


def saved():
    files = filter(Path.is_file, Path("predictions").rglob("[!.]*"))
    return sorted(path.relative_to("predictions").as_posix() for path in files)


def test_labels_and_crops(yolocl):
    assert yolocl(f"{DETECT} red.png blue.jpg --txt --crops --no-save --classes red").status == 0
    assert saved() == ["crops/red/red_0.png", "labels/blue.txt", "labels/red.txt"]
    assert Path("predictions/labels/red.txt").read_text() == "0 0.500000 0.500000 0.500000 0.500000\n"
    assert Path("predictions/labels/blue.txt").read_text() == ""
    crop = cv2.imread("predictions/crops/red/red_0.png")
    assert (crop.shape, (crop == (0, 0, 255)).all()) == ((20, 40, 3), True)


def test_labels_and_crops_stay_within_the_image(yolocl):
    Path("toy.cfg").write_text(Path("toy.cfg").read_text().replace("anchors=4,4", "anchors=40,4"))
    yolocl(f"{DETECT} red.png --txt --crops")
    assert Path("predictions/labels/red.txt").read_text() == "0 0.500000 0.500000 1.000000 0.500000\n"
    assert cv2.imread("predictions/crops/red/red_0.png").shape == (20, 80, 3)


def test_derived_files_collide_with_nothing(yolocl):
    Path("in/crops/red").mkdir(parents=True)
    for name in ("in/a.png", "in/a.jpg", "in/crops/red/a_0.jpg"):
        shutil.copy("red.png", name)
    yolocl(f"{DETECT} in --crops --txt")
    assert len(saved()) == 9
    assert {"labels/a.txt", "labels/a-2.txt", "crops/red/a_0.jpg", "crops-2/red/a_0.jpg"} < set(saved())


def test_a_class_name_never_leaves_the_folder(yolocl):
    Path("toy.names").write_text("../../up\n..\n")
    yolocl(f"{DETECT} red.png blue.jpg --crops --no-save")
    assert saved() == ["crops/1/blue_0.jpg", "crops/_.._up/red_0.png"]


@pytest.mark.parametrize(
    ("options", "kept"),
    [("blue", [1]), ("0", [0]), ("red,1", [0, 1]), ("red --classes blue", [0, 1])],
)
def test_classes(yolocl, options, kept):
    (record,) = yolocl(f"{DETECT} red.png --thresh 0.0001 --json - --classes {options}").records
    assert [row["class_id"] for row in record["detections"]] == kept


def test_an_unknown_class(yolocl):
    status, _, err = yolocl(f"{DETECT} red.png --classes Reds")
    assert status == 1
    assert "toy has no class 'Reds'; did you mean 'red'?" in err


def test_csv_keeps_text_as_text(yolocl):
    Path("toy.names").write_text('кот, "猫"\n=1+1\n', encoding="utf-8")
    out = yolocl(f"{DETECT} red.png blue.jpg --csv -").out
    for _ in range(2):
        yolocl(f"{DETECT} red.png blue.jpg --csv found.csv")
        assert Path("found.csv").read_bytes().decode() == out
    red, blue = csv.DictReader(io.StringIO(out))
    assert float(red.pop("confidence")) == pytest.approx(0.9819, abs=1e-4)
    box = {"left": "20.0", "top": "10.0", "right": "60.0", "bottom": "30.0"}
    assert red == {"source": "red.png", "frame": "0", "time": "", "class_id": "0", "name": 'кот, "猫"', **box}
    assert blue["name"] == "'=1+1"
    assert yolocl(f"{DETECT} red.png --json - --classes", 'кот, "猫"').records[0]["detections"]


def test_csv_replaces_only_its_own_files(yolocl):
    Path("mine.csv").write_text("source,price\n")
    Path("log").write_text('{"earlier": 1}\n')
    assert "would overwrite mine.csv" in yolocl(f"{DETECT} red.png --json log --csv mine.csv").err
    assert (Path("mine.csv").read_text(), records_in("log")) == ("source,price\n", [{"earlier": 1}])
    assert [yolocl(f"{DETECT} red.png --json {name} --csv {name}").status for name in ("-", "new")] == [2, 2]


@posix_only
@pytest.mark.parametrize("options", ["--no-save --json log", ""])
def test_a_full_disk_is_an_error(start, options):
    cv2.imwrite("large.jpg", reddish(0, 800, 800))
    process = start(f"{DETECT} {'large.jpg ' * 100} {options}", preexec_fn=small_disk(3000))
    assert "File too large" in process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert Path("log").read_bytes().endswith(b"\n") if options else not saved()


def test_devices_share_the_work_and_keep_the_order(yolocl, monkeypatch):
    submit, both = ReferenceEngine.submit, threading.Event()
    engines = {}

    def first_waits_for_second(engine, *arguments):
        if engines.setdefault(engine, len(engines)) == 1:
            both.set()
        assert both.wait(60)
        return submit(engine, *arguments)

    for number in range(20):
        cv2.imwrite(f"n{number:02}.png", reddish(number))
    alone = yolocl(f"{DETECT} n*.png --no-save --json -").records
    monkeypatch.setattr(ReferenceEngine, "submit", first_waits_for_second)
    assert yolocl(f"{DETECT} n*.png --no-save --json - --device reference,reference").records == alone
    assert "must be like 0 or 0,1" in yolocl(f"{DETECT} red.png --device reference,").err


def test_tiles_find_what_the_whole_picture_misses(yolocl):
    picture = reddish(0, 320, 320) * 0
    picture[:64, :64] = (0, 0, 255)
    cv2.imwrite("corner.png", picture)
    assert not yolocl(f"{DETECT} corner.png --thresh 0.9 --json -").records[0]["detections"]
    (record,) = yolocl(f"{DETECT} corner.png --thresh 0.9 --json - --tile 64 --batch 8").records
    assert (record["width"], [row["xyxy"] for row in record["detections"]]) == (320, [[16, 16, 48, 48]])
