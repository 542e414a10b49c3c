import json
import shutil
from pathlib import Path

import cv2
import pytest

from yolocl.backends.reference import ReferenceEngine
from yolocl.errors import InputError

DETECT = "detect --weights toy.weights"


def names(outcome):
    return [(record["source"], *(row["name"] for row in record["detections"])) for record in outcome.records]


def saved():
    return sorted(path.relative_to("predictions").as_posix() for path in Path("predictions").rglob("[!.]*.*"))


def test_a_table_and_a_picture(yolocl):
    status, out, err = yolocl(f"{DETECT} red.png")
    assert (status, err) == (0, "using toy.cfg and toy.names\n")
    assert out.splitlines() == [
        f"red.png: 1 object, saved as {Path('predictions/red.png')}",
        "  class  confidence  left  top  right  bottom",
        "  red         98.2%    20   10     60      30",
    ]
    picture = cv2.imread("predictions/red.png")
    assert picture[39, 0].tolist() == [0, 0, 255] != picture[29, 59].tolist()


def test_json_on_stdout_or_in_a_file(yolocl):
    box = {"class_id": 0, "name": "red", "confidence": pytest.approx(0.9819, abs=1e-4), "xyxy": [20, 10, 60, 30]}
    record = {"source": "red.png", "frame": 0, "width": 80, "height": 40, "model": "toy", "detections": [box]}
    assert yolocl(f"{DETECT} red.png --json -").records == [record]
    for _ in range(2):
        assert "1 object" in yolocl(f"{DETECT} red.png --json logs/found.jsonl").out
        assert json.loads(Path("logs/found.jsonl").read_text()) == record


def test_settings_reach_the_model(yolocl):
    assert "nothing found" in yolocl(f"{DETECT} red.png --thresh 0.99 --no-save").out
    assert not Path("predictions").exists()
    assert names(yolocl(f"{DETECT} red.png --thresh 0.0001 --json -")) == [("red.png", "red", "blue")]
    (boxed,) = yolocl(f"{DETECT} red.png --letterbox --json -").records
    assert boxed["detections"][0]["xyxy"] == [20, 0, 60, 40]
    assert names(yolocl("detect red.png --cfg toy.cfg --weights toy.weights --json -")) == [("red.png", "0")]


@pytest.mark.parametrize("batch", [1, 2, 8])
def test_bad_images_are_reported_and_the_others_processed(yolocl, batch):
    Path("cut.jpg").write_bytes(Path("blue.jpg").read_bytes()[:-20])
    outcome = yolocl(f"{DETECT} red.png cut.jpg gone.png blue.jpg red.png --json - --batch {batch}")
    assert outcome.status == 1
    assert names(outcome) == [("red.png", "red"), ("blue.jpg", "blue"), ("red.png", "red")]
    assert "error: gone.png: no such file" in outcome.err
    assert "error: cut.jpg: the JPEG file is cut short" in outcome.err


def test_an_image_that_the_model_refuses_spoils_no_batch(yolocl, monkeypatch):
    submit = ReferenceEngine.submit

    def refuse_red(engine, frames, *settings):
        if any(frame.pixels[0, 0, 2] == 255 for frame in frames):
            raise InputError("too red")
        return submit(engine, frames, *settings)

    monkeypatch.setattr(ReferenceEngine, "submit", refuse_red)
    outcome = yolocl(f"{DETECT} red.png blue.jpg --batch 2 --json -")
    assert (outcome.status, names(outcome)) == (1, [("blue.jpg", "blue")])
    assert "error: red.png: too red" in outcome.err


def test_no_usable_source_downloads_nothing(yolocl, server):
    assert yolocl("detect gone.jpg").status == 1
    assert not server.requests


def test_equal_names_do_not_collide(yolocl):
    for name in ("a/x.png", "a/deep/x.png", "b/x.png", "b/x-2.png", "c/X.png"):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy("red.png", name)
    assert yolocl(f"{DETECT} a b c").status == 0
    assert saved() == ["X-4.png", "deep/x.png", "x-2.png", "x-3.png", "x.png"]


def test_a_second_run_leaves_out_its_own_pictures(yolocl):
    for _ in range(2):
        assert names(yolocl(f"{DETECT} . --json -")) == [("blue.jpg", "blue"), ("red.png", "red")]
    assert saved() == ["blue.jpg", "red.png"]


@pytest.mark.parametrize("options", ["--out .", "--json red.png", "--json blue.jpg", "--json toy.cfg"])
def test_nothing_overwrites_an_input(yolocl, options):
    before = {path: path.read_bytes() for path in Path().glob("*.*") if path.is_file()}
    outcome = yolocl(f"{DETECT} red.png {options}")
    assert {path: path.read_bytes() for path in before} == before
    assert "saved as red-2.png" in outcome.out or "would overwrite" in outcome.err


def test_a_picture_that_cannot_be_saved_is_an_error(yolocl):
    status, _, err = yolocl(f"{DETECT} red.png --out toy.cfg")
    assert status == 1
    assert "error: cannot save toy.cfg" in err


def test_urls(yolocl, server):
    server.routes["/a%20b/../r%C3%B6d.png?size=1"] = Path("red.png").read_bytes()
    url = f"{server.url}/a b/../röd.png?size=1"
    outcome = yolocl(f"{DETECT} --json - {server.url}/gone.jpg", url.replace("//", "//me:secret@"))
    assert (outcome.status, names(outcome), saved()) == (1, [(url, "red")], ["röd.png"])
    assert "gone.jpg: HTTP 404" in outcome.err


def test_names_stay_text(yolocl):
    name = 'кот, "猫" \x1b[2J'
    Path("toy.names").write_text(f"{name}\nblue\n", encoding="utf-8")
    assert names(yolocl(f"{DETECT} red.png --json -")) == [("red.png", name)]
    assert 'кот, "猫" \\x1b[2J' in yolocl(f"{DETECT} red.png").out


def test_a_grey_model_draws_on_the_colour_picture(yolocl):
    Path("toy.cfg").write_text(Path("toy.cfg").read_text().replace("channels=3", "channels=1"))
    assert yolocl(f"{DETECT} red.png").status == 0
    assert cv2.imread("predictions/red.png")[39, 0].tolist() == [0, 0, 255]
