"""A job that release 0.1.0 left unfinished is taken up where it stopped."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest

from tests.support.fpga import FORMATS
from tests.support.server import serving
from tests.support.videos import read_video, records_in
from yolocl.cli.main import main

FROZEN = FORMATS / "resume-1"
WITH_LOGS = (
    "detect red.png blue.jpg clip.avi more/red.png --weights toy.weights --device reference --out logged "
    "--json log.jsonl --csv log.csv --txt --thresh 0.3 --nms 0.5 --nms-kind diounms --no-letterbox "
    "--classes red,blue --tile 64 --resume"
)
WITHOUT_LOGS = (
    "detect red.png {url}/blue.jpg clip.avi more/red.png --weights toy.weights --device reference --out plain --resume"
)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The job's folder and its web server, at the places that they have in this test."""
    folder = shutil.copytree(FROZEN, tmp_path / "job").resolve()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving() as server:
        for record in (Path(".log.jsonl.resume"), Path("plain/.resume")):
            text = re.sub(r'"/srv/job/([^"]*)"', lambda path: json.dumps(str(folder / path[1])), record.read_text())
            record.write_bytes(re.sub(r"http://127\.0\.0\.1:\d+", server.url, text).encode())
        for finished in ("red.png", "blue.jpg"):
            Path(finished).write_text("This would fail, if it were read again.")
        yield server


def assert_finished(out):
    for kept in (Path(out, "red.png"), Path(out, "blue.jpg")):
        assert kept.read_bytes() == (FROZEN / kept).read_bytes()
    assert len(read_video(f"{out}/clip.mp4")[0]) == 4
    assert sorted(path.name for path in Path(out).glob("[!.]*.*")) == ["blue.jpg", "clip.mp4", "red-2.png", "red.png"]


def test_a_job_with_logs(server, capsys):
    assert main(WITH_LOGS.split()) == 0
    assert "2 of 4 are done" in capsys.readouterr().err
    assert_finished("logged")
    frames = [("red.png", 0), ("blue.jpg", 0), *(("clip.avi", number) for number in range(4)), ("more/red.png", 0)]
    records = records_in("log.jsonl")
    assert [(Path(record["source"]).as_posix(), record["frame"]) for record in records] == frames
    rows = csv.DictReader(Path("log.csv").read_text().splitlines())
    boxes = [(record["source"], str(record["frame"])) for record in records for _ in record["detections"]]
    assert [(row["source"], row["frame"]) for row in rows] == boxes
    for log, finished_bytes in (("log.jsonl", 549), ("log.csv", 258)):
        assert Path(log).read_bytes().startswith((FROZEN / log).read_bytes()[:finished_bytes])

    assert main(WITH_LOGS.split()) == 0  # now from a record that two releases have written
    assert "4 of 4 are done" in capsys.readouterr().err
    assert records_in("log.jsonl") == records


def test_a_job_without_logs(server, capsys):
    assert main(WITHOUT_LOGS.format(url=server.url).split()) == 0
    assert "2 of 4 are done" in capsys.readouterr().err
    assert_finished("plain")
    assert server.requests == []


def test_its_settings_still_count(server, capsys):
    assert main([*WITH_LOGS.split(), "--thresh", "0.4"]) == 1
    assert "--thresh" in capsys.readouterr().err
    assert Path("log.jsonl").read_bytes() == (FROZEN / "log.jsonl").read_bytes()
