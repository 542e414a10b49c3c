import json
from pathlib import Path

import cv2
import pytest

from tests.support.server import serving
from tests.support.videos import read_video, send_mjpeg, write_video

RATES = "\nFPS:T \t AVG_FPS:T\n"
CLOSED = "input video stream closed. \n"


@pytest.fixture(autouse=True)
def clip(darknet):
    write_video("clip.avi", 3, 5, lambda number: cv2.imread(("red.png", "grey.png", "blue.png")[number]))


def test_every_frame_of_a_video_is_printed_and_logged(darknet):
    outcome = darknet("detector demo TOY clip.avi -dont_show -ext_output -thresh 0.1 -json_file_output o.json")
    box = "\t(left_x:   20   top_y:   10   width:   40   height:   20)"
    frames = "".join(
        f"Objects:\n\n{line}{box}\n{RATES}" for line in ("red: 98% ", "red: 12% , blue: 12% ", "blue: 98% ")
    )
    assert outcome == (0, f"Demo\nvideo file: clip.avi\n{frames}{CLOSED}", "")
    logged = json.loads(Path("o.json").read_text())
    assert [(frame["frame_id"], len(frame["objects"])) for frame in logged] == [(1, 1), (2, 2), (3, 1)]
    assert set(logged[0]) == {"frame_id", "objects"}


def test_video_and_pictures_are_saved(darknet):
    status, out, err = darknet("detector demo TOY clip.avi -out_filename out.avi -prefix shots/a")
    assert (status, err, out.count("cvWriteFrame")) == (0, "", 3)
    capture = cv2.VideoCapture("out.avi")
    assert (capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)) == (3, 5)
    assert capture.read()[1].std(axis=(0, 1)).max() > 10
    assert sorted(file.name for file in Path("shots").iterdir()) == [f"a_0000000{n}.jpg" for n in (1, 2, 3)]
    assert "98%" not in darknet("detector demo TOY clip.avi -prefix plain -dontdraw_bbox").out
    assert cv2.imread("plain_00000001.jpg").std(axis=(0, 1)).max() < 2


@pytest.mark.parametrize("suffix", ["m4v", "mov", "MOV", "3gp", "mpg", "mpeg", "ts", "flv", "wmv", "asf"])
def test_darknets_other_containers(darknet, suffix):
    write_video("long.avi", 12)
    assert darknet(f"detector demo TOY long.avi -dont_show -out_filename out.{suffix}")[::2] == (0, "")
    assert [frame.shape for frame in read_video(f"out.{suffix}")[0]] == [(48, 80, 3)] * 12


def test_benchmark_repeats_a_frame_until_the_time_limit(darknet):
    status, out, _ = darknet("detector demo TOY clip.avi -benchmark -time_limit_sec 1")
    assert status == 0 and out.count(f"Objects:\n\n{RATES}") > 3 and out.endswith(CLOSED)


def test_a_live_stream_is_followed_until_it_ends(darknet, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving() as server:
        server.routes["/live"] = lambda handler: send_mjpeg(handler, 50, lambda _: cv2.imread("blue.png"))
        status, out, _ = darknet(f"detector demo TOY {server.url.replace('//', '//me:secret@')}/live -dont_show")
    assert status == 0 and "blue: 98%" in out and out.endswith(CLOSED) and "secret" not in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("clip.avi -out_filename clip.avi", "clip.avi is an input"),
        ("clip.avi -json_file_output clip.avi", "clip.avi is an input"),
        ("missing.mp4", "missing.mp4"),
        ("toy.cfg", "not a video"),
    ],
)
def test_mistakes(darknet, arguments, message):
    before = Path("clip.avi").read_bytes()
    status, _, err = darknet(f"detector demo TOY {arguments} -dont_show")
    assert status == 1 and message in err and Path("clip.avi").read_bytes() == before
