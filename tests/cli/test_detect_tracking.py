import csv
import sys
from pathlib import Path

import pytest

from tests.support.scenes import spots, walking, write_spotter
from tests.support.videos import read_video, records_in, write_video
from yolocl.outputs.job import JobOutputs

DETECT = "detect --weights spotter.weights"
DOOR, HALL = "--line door=48,48,48,0", "--zone hall=30,0,60,0,60,47,30,47"


@pytest.fixture(autouse=True)
def videos(yolocl):
    write_spotter()
    write_video("walk.avi", 50, rate=10, frame=walking)


def test_events_records_and_the_summary_agree(yolocl):
    status, out, _ = yolocl(f"{DETECT} walk.avi {DOOR} {HALL} --events events --json log --csv rows")
    events, records = records_in("events"), records_in("log")
    assert [event.get("direction", event["event"]) for event in events] == [
        "enter",
        "in",
        "leave",
        "enter",
        "out",
        "leave",
    ]
    where = {"source": "walk.avi", "time": 1.4, "frame": 14}  # the first beyond the margin
    assert events[1] == {"event": "cross", **where, "line": "door", "direction": "in", "track_id": 1, "name": "red"}
    assert records[15]["zones"] == {"hall": {"entered": 1, "inside": [{"track_id": 1, "name": "red", "seconds": 0.8}]}}
    assert [records[n]["lines"]["door"]["in"] for n in (13, 14)] == [0, 1]
    assert [row["track_id"] for row in csv.DictReader(Path("rows").read_text().splitlines())] == ["1"] * 50
    assert (status, out.splitlines()[1]) == (0, "  line door: 1 in, 1 out")
    assert out.splitlines()[2].startswith("  zone hall: 0 inside, 2 entered, for 1.")
    assert read_video("predictions/walk.mp4")[0][0][22, 48, 1] > 100  # the line, on black


@pytest.mark.parametrize(
    ("flags", "directions"),
    [("--stride 3", "in out"), ("--start 2", "out"), ("--end 2", "in"), ("--tile 96x32", "in out")],
)
def test_counting_with_other_options(yolocl, flags, directions):
    outcome = yolocl(f"{DETECT} walk.avi --no-save {DOOR} --events - {flags}")
    assert [event["direction"] for event in outcome.records] == directions.split()
    assert all(event["time"] == event["frame"] / 10 for event in outcome.records)
    assert "walk.avi: line door: " in outcome.err


def test_a_weak_detection_is_followed_and_not_reported(yolocl):
    write_video("fades.avi", 12, frame=lambda n: spots((20 + 5 * n, 20, 0, 0, 255 if n < 3 else 175)))
    records = yolocl(f"{DETECT} fades.avi --no-save {DOOR} --thresh 0.8 --json -").records
    assert [len(record["detections"]) for record in records] == [1] * 3 + [0] * 9
    assert records[-1]["lines"] == {"door": {"in": 1, "out": 0}}


def test_ignoring_needs_no_tracker(yolocl, monkeypatch):
    monkeypatch.setitem(sys.modules, "trackers", None)
    records = yolocl(f"{DETECT} walk.avi --end 2.5 --no-save --ignore 0,0,47,0,47,47,0,47 --json - --csv rows").records
    assert [len(record["detections"]) for record in records] == [0] * 13 + [1] * 12
    assert "track_id" not in str(records) + Path("rows").read_text()
    status, _, err = yolocl(f"{DETECT} walk.avi --track --csv rows")
    assert (status, ".[track]" in err, len(Path("rows").read_text().splitlines())) == (1, True, 13)


def test_a_resumed_run_writes_what_a_whole_one_does(yolocl, monkeypatch):
    Path("again.avi").write_bytes(Path("walk.avi").read_bytes())
    command = f"{DETECT} walk.avi again.avi --stride 2 --no-save --events events --csv rows"
    yolocl(f"{command} {DOOR}")
    whole, add = [Path(name).read_text() for name in ("events", "rows")], JobOutputs.add

    def interrupted(outputs, saved):
        if (saved.found.source, saved.found.frame) == ("again.avi", 20):
            raise KeyboardInterrupt
        add(outputs, saved)

    with monkeypatch.context() as patch:
        patch.setattr(JobOutputs, "add", interrupted)
        assert (yolocl(f"{command} {DOOR}").status, len(records_in("events"))) == (130, 3)
    assert "another --line" in yolocl(f"{command} --line door=9,9,48,0 --resume").err
    assert "1 of 2 are done" in yolocl(f"{command} {DOOR} --resume").err
    assert [Path(name).read_text() for name in ("events", "rows")] == whole


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--line door=1,2,3", 2, "NAME=x1,y1,x2,y2"),
        (f"{DOOR} {DOOR}", 2, "'door' twice"),
        (f"{DOOR} --events - --json -", 2, "only one of --events and --json may be -"),
        (f"{DOOR} --events a --csv a", 2, "only one of --events and --csv"),
        (f"{DOOR} --events toy.cfg", 1, "is not yolocl's events"),
        (f"{DOOR} --events ftp://127.0.0.1/a", 1, "mqtt://HOST/TOPIC"),
        (f"{DOOR} --events mqtt://127.0.0.1", 1, "mqtt://HOST/TOPIC"),
        ("--events a", 0, "--events has no effect"),
        ("--track", 0, "nothing is followed from image to image"),
    ],
)
def test_mistakes(yolocl, words, status, message):
    outcome = yolocl(f"{DETECT} red.png {words}")
    assert (outcome.status, message in outcome.err) == (status, True), outcome.err
