import itertools
import re
import signal
import sys
import threading
import time
from pathlib import Path

import cv2
import pytest

from tests.support.videos import (
    lines_in,
    noise,
    read_video,
    records_in,
    reddish,
    send_mjpeg,
    small_disk,
    wait_until,
    write_video,
)
from yolocl.backends.reference import ReferenceEngine
from yolocl.live import capture
from yolocl.media import containers

WEBCAM = "webcam --weights toy.weights"

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="other systems have no device files, and may have a screen"
)


def test_a_video_plays_at_its_own_rate(yolocl):
    write_video("clip.mp4", 10, rate=25)
    before = time.time()
    outcome = yolocl(f"{WEBCAM} clip.mp4 --json -")
    last = outcome.records[-1]
    assert (outcome.status, last["frame"], last["source"], last["detections"][0]["name"]) == (0, 9, "clip.mp4", "red")
    assert before + 9 / 25 - 0.001 <= last["capture_time"] <= time.time()
    assert last["delay_ms"] > 0 <= last["time"]
    assert "add --serve" in outcome.err


def test_frames_counts_for_each_camera(yolocl):
    write_video("a.mp4", 500, rate=100)
    write_video("b.mp4", 500, rate=25)
    records = yolocl(f"{WEBCAM} a.mp4 b.mp4 --frames 4 --json - --device reference,reference").records
    for name in ("a.mp4", "b.mp4"):
        frames = [record["frame"] for record in records if record["source"] == name]
        assert (len(frames), frames) == (4, sorted(set(frames)))
    assert yolocl(f"{WEBCAM} a.mp4 --frames 2").out.startswith("a.mp4: 2 frames, ")


def test_capture_starts_once_the_model_is_warm(yolocl, server, monkeypatch):
    submit, requests_so_far = ReferenceEngine.submit, []

    def watched(engine, *arguments):
        requests_so_far.append(len(server.requests))
        return submit(engine, *arguments)

    monkeypatch.setattr(ReferenceEngine, "submit", watched)
    server.routes["/live"] = lambda handler: send_mjpeg(handler, 1000)
    assert yolocl(f"{WEBCAM} {server.url}/live --frames 1").status == 0
    assert requests_so_far == [0, 1]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("99", 1, "camera 99: there is no /dev/video99"),
        ("gone.mp4", 1, "gone.mp4: no such camera or file"),
        ("/dev/null --frames 1", 1, "in use by another program, or is not a camera"),
        ("toy.cfg --frames 1", 1, "not a video"),
        ("ftp://127.0.0.1/a", 1, "must start with rtsp://"),
        ("red.png", 1, "there is no display; add --serve"),
        ("red.png --record red.png", 2, "must end in one of .mp4"),
        ("red.png --host 127.0.0.1", 2, "--host needs"),
        ("--serve red.png", 2, "put cameras before --serve"),
        ("--resolution 720", 2, "like 1280x720"),
        ("--fps nan", 2, "above 0"),
    ],
)
def test_mistakes(yolocl, words, status, message):
    outcome = yolocl(f"{WEBCAM} {words}")
    assert (outcome.status, outcome.out) == (status, "")
    assert message in outcome.err


def test_a_mode_is_asked_of_the_camera(yolocl, monkeypatch):
    settings = {}

    class SmallCamera:
        def __init__(self, *_):
            self.set, self.get, self.release = settings.__setitem__, settings.get, lambda: None

        def read(self):
            time.sleep(0.001)
            return True, reddish(0)

    monkeypatch.setattr(cv2, "VideoCapture", SmallCamera)
    status, _, err = yolocl(f"{WEBCAM} /dev/null --frames 1 --resolution 1280x720 --fps 7.5 --mjpg")
    assert list(settings.items()) == [
        (cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG")),
        (cv2.CAP_PROP_FRAME_WIDTH, 1280),
        (cv2.CAP_PROP_FRAME_HEIGHT, 720),
        (cv2.CAP_PROP_FPS, 7.5),
    ]
    assert (status, "warning: camera /dev/null gives 80x48 at 7.5 FPS" in err) == (0, True)


@pytest.mark.parametrize("stall", [False, True])
def test_a_stream_that_drops_or_stalls_is_reconnected(yolocl, server, monkeypatch, stall):
    monkeypatch.setattr(capture, "FIRST_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(containers, "STALL_SECONDS", 1)
    calls, ended = itertools.count(), threading.Event()

    def camera(handler):
        if (call := next(calls)) == 0:
            send_mjpeg(handler, 40)
            ended.wait(60 if stall else 0)
        elif call < 3:
            handler.send_error(503)
        else:
            send_mjpeg(handler, 6000, lambda number: reddish(number)[..., ::-1].copy())

    server.routes["/live"] = camera
    outcome = yolocl(f"{WEBCAM} {server.url}/live --frames 45 --json - --events events")
    ended.set()
    assert [outcome.records[i]["detections"][0]["name"] for i in (0, -1)] == ["red", "blue"]
    said = re.findall(r"(?m)^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d \S+/live: (down|up)", outcome.err)
    assert (outcome.status, said, next(calls)) == (0, ["down", "up"], 4)
    down, up = records_in("events")
    assert (down["event"], up["event"], up["source"]) == ("camera_down", "camera_up", f"{server.url}/live")
    assert 0 < down["time"] <= up["time"] - 0.069 < down["capture_time"] < up["capture_time"]  # 0.01, 0.02 and 0.04 s


@pytest.mark.parametrize("ending", ["/live?pwd=secret --frames 1", "/gone --frames 1", "/live --frames"])
def test_passwords_are_sent_and_never_shown(start, server, ending):
    def camera(handler):
        if handler.headers["Authorization"] == "Basic bWU6c2VjcmV0":
            return send_mjpeg(handler, 1000)
        handler.send_response(401)
        handler.send_header("WWW-Authenticate", 'Basic realm="camera"')
        handler.end_headers()

    server.routes["/live?pwd=secret"] = camera
    url = server.url.replace("//", "//me:secret@")
    with Path("out").open("w") as out:
        process = start(
            f"{WEBCAM} --debug --json - {url}{ending}" + (f" {url}" if "--frames 1" not in ending else ""), stdout=out
        )
        shown = process.communicate(timeout=60)[1] + Path("out").read_text()
    assert (process.returncode == 0) == ("pwd" in ending)
    assert server.url in shown
    assert "secret" not in shown


def test_a_recording_keeps_time_and_replaces_nothing(yolocl, monkeypatch):
    write_video("clip.mp4", 15, rate=25)
    source, submit = Path("clip.mp4").read_bytes(), ReferenceEngine.submit
    monkeypatch.setattr(ReferenceEngine, "submit", lambda *arguments: time.sleep(0.1) or submit(*arguments))
    records = yolocl(f"{WEBCAM} clip.mp4 --record clip.mp4 --json -").records
    frames, rate = read_video("clip-2.mp4")
    assert (Path("clip.mp4").read_bytes(), rate) == (source, 25)
    assert len(records) < len(frames) <= round(records[-1]["time"] * 25) + 2
    assert frames[-1][..., 0].max() > 150  # the box is blue


@pytest.mark.parametrize("number", [signal.SIGTERM, getattr(signal, "SIGKILL", None)])
def test_a_recording_survives_a_kill(start, number):
    write_video("clip.mp4", 3000, rate=30)
    process = start(f"{WEBCAM} clip.mp4 --record kept.mp4 --json log")
    wait_until(lambda: lines_in("log") > 5 and len(read_video("kept.mp4")[0]) > 5)  # it plays even while it grows
    process.send_signal(number)
    assert process.wait(60) == (130 if number == signal.SIGTERM else -9)
    assert len(read_video("kept.mp4")[0]) > 5 < len(records_in("log"))


def test_a_full_disk_ends_a_recording_with_an_error(start):
    write_video("clip.mp4", 1000, rate=30, frame=noise)
    process = start(f"{WEBCAM} clip.mp4 --record kept.mp4", preexec_fn=small_disk(8000))
    assert "error: cannot save kept.mp4" in process.communicate(timeout=60)[1]
    assert (process.returncode, Path("kept.mp4").stat().st_size) == (1, 8000)
