import itertools
import re
import socket
import sys
import threading
import time
from pathlib import Path

import cv2
import pytest

from tests.support.conformance import REPOSITORY
from tests.support.scenes import spots, walking, write_spotter
from tests.support.videos import lines_in, read_video, records_in, reddish, send_mjpeg, wait_until, write_video
from yolocl.cli.commands import webcam
from yolocl.errors import InputError
from yolocl.live import capture
from yolocl.media import cameras
from yolocl.media.cameras import Camera, Mode

WEBCAM = "webcam --weights toy.weights"
DOOR = '[cameras.door]\nsource = "red.png"\n'

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems may have a screen")


def test_each_camera_has_its_own_lines_zones_classes_and_recording(yolocl):
    write_spotter()
    write_video("two.avi", 25, rate=25, frame=lambda n: walking(n) | spots((48, 35, 255, 0, 0)))
    site = """
        weights = "spotter.weights"
        events = "unused"
        json = "log"
        record = "site.mp4"
        classes = ["red"]
        [cameras.door]
        source = "two.avi"
        line.gate = [48, 48, 48, 0]
        [cameras."Hof süd"]
        source = "two.avi"
        classes = "blue"
        zone = ["pen=0,20,95,20,95,47,0,47"]
        ignore = [[0, 0], [9, 0], [9, 9]]
    """
    Path("site.toml").write_text(site, encoding="utf-8-sig", newline="\r\n")
    status, out, _ = yolocl("webcam --config site.toml --events events")
    events = records_in("events")
    assert sorted((event["source"], event["event"], event["name"]) for event in events) == [
        ("Hof süd", "enter", "blue"),
        ("door", "cross", "red"),
    ]
    assert all(time.time() - 600 < event["capture_time"] and event["time"] < 600 for event in events)
    seen = {(record["source"], row["name"]) for record in records_in("log") for row in record["detections"]}
    assert (status, seen, Path("unused").exists()) == (0, {("door", "red"), ("Hof süd", "blue")}, False)
    assert out.splitlines()[1] == "  line gate: 1 in, 0 out"
    assert sorted(path.name for path in Path().glob("*.mp4")) == ["site-Hof süd.mp4", "site-door.mp4"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"max-fsp = 3\n{DOOR}", "max-fsp: there is no such key; did you mean max-fps?"),
        (f"max-fps = 0\n{DOOR}", "max-fps: must be a number above 0"),
        (f'track = "yes"\n{DOOR}', "track: must be true or false"),
        (f"record = true\n{DOOR}", "record: must be a value"),
        (f"size = [8, 8]\n{DOOR}", "size: must be one number"),
        (f"thresh = 0,5\n{DOOR}", "thresh: this is not valid TOML"),
        (f"{DOOR}line.a = [1, 2, 3]", "cameras.door.line: must be like"),
        (f'{DOOR}line = ["a=1,2,3,4", "a=5,6,7,8"]', "cameras.door.line has the name 'a' twice"),
        (f"{DOOR}lines = []", "cameras.door.lines: there is no such key; did you mean line?"),
        (f"{DOOR}segment = 5", "cameras.door.segment: this key is for all cameras"),
        (f'{DOOR}classes = ["rde"]', "cameras.door.classes: toy has no class 'rde'"),
        ("[cameras.door]", "cameras.door.source: must be"),
        ('[cameras.door]\nsource = "ftp://127.0.0.1/a"', "cameras.door.source: ftp://"),
        ('[cameras."../a"]\nsource = 0', "cameras.../a: a camera's name"),
        ('cameras = ["a"]', "cameras: must be a table"),
        ("", "cameras: there is none"),
    ],
)
def test_a_mistake_names_its_key(yolocl, text, message):
    Path("site.toml").write_text(text)
    status, _, err = yolocl(f"{WEBCAM} --config site.toml")
    assert (status, f"error: site.toml: {message}" in err) == (1, True), err


def test_the_manuals_site_is_accepted(yolocl, monkeypatch):
    manual, seen = (REPOSITORY / "docs/cameras.md").read_text(encoding="utf-8"), []
    Path("site.toml").write_text(re.search(r"(?s)```toml\n(.*?)```", manual)[1])
    monkeypatch.setattr(webcam, "run", lambda arguments: seen.append(arguments) or 0)
    assert yolocl("webcam --config site.toml") == (0, "", "")
    door, yard = seen[0].named["door"], seen[0].named["yard"]
    assert (door.line[0].name, door.max_fps, yard.max_fps, len(yard.ignore)) == ("entrance", 10, 5, 1)


def test_a_camera_that_is_dead_at_the_start_is_tried_while_the_others_run(yolocl, server, monkeypatch):
    monkeypatch.setattr(capture, "FIRST_RETRY_SECONDS", 0.01)
    server.routes["/live"] = lambda handler: send_mjpeg(handler, 1000)

    def late(handler):
        if lines_in("log") < 3:
            return handler.send_error(503)
        write_video("plugged.avi", 100)
        Path("plugged.avi").replace("absent.avi")
        send_mjpeg(handler, 1000)

    server.routes["/late"] = late
    status = yolocl(
        f"{WEBCAM} {server.url}/live {server.url}/late absent.avi --keep-trying --frames 3 --json log --events events"
    ).status
    assert (status, lines_in("log")) == (0, 9)
    for source in (f"{server.url}/late", "absent.avi"):
        assert [event["event"] for event in records_in("events") if event["source"] == source] == [
            "camera_down",
            "camera_up",
        ]


def test_silent_cameras_hold_up_neither_another_nor_the_end(start, server):
    calls, ended = itertools.count(), threading.Event()
    server.routes["/silent"] = lambda handler: send_mjpeg(handler, 30) or ended.wait(60)
    server.routes["/drops"] = lambda handler: send_mjpeg(handler, 6000 if next(calls) else 60)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        sources = f"{server.url}/silent " * 2 + f"rtsp://127.0.0.1:{mute.getsockname()[1]}/a {server.url}/drops"
        process = start(f"{WEBCAM} {sources} --keep-trying --events events --json log --record kept.mp4")
        wait_until(lambda: lines_in("events") >= 2)
        process.terminate()
        assert process.wait(60) == 130
        ended.set()
    # Each of the others would have been said to be down at the end of its time-out.
    assert [(event["event"], event["source"]) for event in records_in("events")] == [
        (name, f"{server.url}/drops") for name in ("camera_down", "camera_up")
    ]
    assert records_in("log")
    assert [bool(read_video(path)[0]) for path in Path().glob("kept*")] == [True] * 3


@pytest.mark.parametrize("path", ["/snapshot.jpg", "/cgi-bin/image?channel=1"])
def test_a_snapshots_address_is_polled(yolocl, server, path):
    jpegs = (
        cv2.imencode(".jpg", reddish(0)[..., :: (-1) ** (number > 1)])[1].tobytes() for number in itertools.count()
    )
    server.routes[path] = lambda handler: handler.send_file(next(jpegs), ranges=False, content_type="image/jpeg")
    outcome = yolocl(f"{WEBCAM} {server.url}{path} --frames 4 --json log --events events")
    assert [records_in("log")[n]["detections"][0]["name"] for n in (0, -1)] == ["red", "blue"]
    assert (outcome.status, "down" in outcome.err, lines_in("events"), " 0.0 FPS" in outcome.out) == (
        0,
        False,
        0,
        False,
    )


def test_max_fps_and_segments(yolocl):
    write_video("clip.mp4", 130, rate=100)
    assert yolocl(f"{WEBCAM} clip.mp4 --max-fps 10 --segment 0.01 --json log.jsonl --record kept.mp4").status == 0
    logs = sorted(map(records_in, Path().glob("log*.jsonl")), key=lambda records: records[0]["frame"])
    records = [record for log in logs for record in log]
    assert len(records) <= 10 * records[-1]["time"] + 1.1 < records[-1]["frame"]
    segments = [
        {int((record["time"] - records[0]["time"] + 0.002) / 0.6) for record in log[:-1] or log} for log in logs
    ]
    assert (len(logs) > 1, max(map(len, segments)), records_in("log.jsonl")) == (True, 1, logs[-1])
    videos = [read_video(path) for path in Path().glob("kept-????????-??????*.mp4")]
    assert (len(videos), {rate for frames, rate in videos if frames}, Path("kept.mp4").exists()) == (
        len(logs),
        {10},
        False,
    )


@pytest.mark.parametrize("flag", ["--segment", "--api-key"])
def test_a_flag_with_no_effect_draws_a_warning_also_from_the_file(yolocl, flag):
    write_video("clip.avi", 2)
    Path("site.toml").write_text(f"{flag[2:]} = 5")
    for words in (f"{flag} 5", "--config site.toml"):
        assert f"{flag} has no effect" in yolocl(f"{WEBCAM} clip.avi --json - {words}").err


def test_blur_and_no_labels(yolocl):
    write_spotter()
    write_video("spot.avi", 2, frame=lambda _: spots((48, 30)))
    for flags in ("", "--blur", "--no-labels"):
        yolocl(f"webcam --weights spotter.weights spot.avi --record kept{flags}.mp4 {flags}")
    usual, blurred, bare = (read_video(f"kept{flags}.mp4")[0][0] for flags in ("", "--blur", "--no-labels"))
    assert [frame[30, 48, 2] > 180 for frame in (usual, blurred, bare)] == [True, False, True]
    assert [frame[8:18].max() > 100 for frame in (usual, blurred, bare)] == [True, True, False]


def test_on_macos_a_camera_is_first_opened_by_the_main_thread_until_it_is_allowed(yolocl, monkeypatch):
    threads = []

    class Asking:
        def __init__(self, *_):
            threads.append(threading.current_thread())
            self.get, self.release = lambda _: 30, lambda: None

        def read(self):
            time.sleep(0.001)
            return (True, reddish(0)) if len(threads) == 3 else (False, None)

    monkeypatch.setattr(cv2, "VideoCapture", Asking)
    monkeypatch.setattr(cameras, "sys", type("Mac", (), {"platform": "darwin"}))
    monkeypatch.setattr(cameras, "_PERMISSION_PAUSE_SECONDS", 0)
    status, _, err = yolocl(f"{WEBCAM} 0 --frames 1 --mjpg")
    assert (status, threads) == (0, [threading.main_thread()] * 3)
    assert [words in err for words in ("waiting for permission", "it is for Linux", "does not give")] == [
        True,
        True,
        False,
    ]
    with pytest.raises(InputError, match="Privacy & Security"):
        Camera("0", Mode()).ask_permission()
