"""No run loses a file of the user's, of a camera's, or of another run's."""

import json
import os
from pathlib import Path

import cv2
import pytest
from PIL import Image

from tests.support.videos import encode_video, lines_in, read_video, records_in, reddish, write_video
from yolocl.outputs.job import JobOutputs
from yolocl.outputs.output_folder import OutputFolder

DETECT, WEBCAM = "detect --weights toy.weights", "webcam --weights toy.weights"
COCO = {"images": [{"id": 1, "file_name": "red.png"}], "annotations": [], "categories": []}


@pytest.mark.parametrize("command", [f"{DETECT} red.png", f"{WEBCAM} clip.mp4", "info --cfg toy.cfg"])
@pytest.mark.parametrize(
    "text",
    [json.dumps(COCO), json.dumps(COCO, indent=1), '{"source": "mine"}\n{"source": "too"}\n', '{"model": 1}', "[]"],
)
def test_json_replaces_only_yolocls_own(yolocl, command, text):
    write_video("clip.mp4", 2)
    Path("mine.json").write_text(text)
    status, _, err = yolocl(f"{command} --json mine.json")
    assert (status, "would overwrite mine.json" in err, Path("mine.json").read_text()) == (1, True, text)


@pytest.mark.parametrize(
    "command",
    [
        "devices",
        "download --list",
        "info --cfg toy.cfg",
        "classify red.png --weights sorter.weights",
        "quantize red.png --weights toy.weights --out ranges.json",
        "export --weights toy.weights --onnx",
        "compile --board DE5-Net --precision int8 --out bundle",
    ],
)
def test_every_command_replaces_its_own_files(yolocl, command):
    assert [yolocl(f"{command} --json log").status for _ in range(2)] == [0, 0]
    assert yolocl(f"{DETECT} red.png --json log").status == 0
    assert [record["source"] for record in records_in("log")] == ["red.png"]


def test_an_onnx_file_from_elsewhere_stays(yolocl):
    Path("toy.onnx").write_bytes(b"\x08\x08\x12\x07pytorch")
    assert "would overwrite toy.onnx" in yolocl("export --weights toy.weights --onnx").err


@pytest.mark.parametrize("second", [f"{WEBCAM} clip.mp4", f"{DETECT} red.png"])
def test_a_cameras_log_is_moved_aside_once_there_is_something_to_write(yolocl, second):
    write_video("clip.mp4", 3)
    yolocl(f"{WEBCAM} clip.mp4 --json door.jsonl")
    earlier = Path("door.jsonl").read_bytes()
    assert yolocl(f"{WEBCAM} toy.cfg --json door.jsonl").status == 1
    assert [path.read_bytes() for path in Path().glob("*door*")] == [earlier]
    assert "the earlier door.jsonl is now door-" in yolocl(f"{second} --json door.jsonl").err
    assert [path.read_bytes() for path in Path().glob("door-*.jsonl")] == [earlier] != [Path("door.jsonl").read_bytes()]


@pytest.mark.parametrize("options", ["--json log", "--csv log", ""])
def test_two_runs_never_share_a_file(yolocl, start, monkeypatch, options):
    write_video("clip.mp4", 5)
    Path("other").mkdir()
    write_video("other/clip.mp4", 3)
    add, seconds = JobOutputs.add, []

    def with_a_second_run(outputs, saved):
        add(outputs, saved)
        if saved.found.frame == 2:
            process = start(f"{DETECT} other/clip.mp4 {options}")
            seconds.append((process.communicate(timeout=60)[1], process.returncode))

    monkeypatch.setattr(JobOutputs, "add", with_a_second_run)
    assert yolocl(f"{DETECT} clip.mp4 {options}").status == 0
    ((err, status),) = seconds
    assert len(read_video("predictions/clip.mp4")[0]) == 5
    if options:
        assert (status, "another run is writing log" in err, lines_in("log")) == (1, True, 5 + ("csv" in options))
    else:
        assert (status, len(read_video("predictions/clip-2.mp4")[0])) == (0, 3)
    assert not list(Path().rglob("*.lock"))


def test_others_files_in_the_output_folder_stay(yolocl):
    write_video("clip.mp4", 2)
    Path("out/labels").mkdir(parents=True)
    cv2.imwrite("out/blue.jpg", reddish(0))
    Path("out/clip.mp4").write_bytes(b"\0\0\0\x18ftypmp42 from a phone")
    Path("out/labels/red.txt").write_text("my notes")
    before = {path: path.read_bytes() for path in Path("out").rglob("*.*")}
    for _ in range(2):
        assert yolocl(f"{DETECT} blue.jpg clip.mp4 --out out").status == 0
    assert sorted(path.name for path in Path("out").glob("[!.]*-*")) == ["blue-2.jpg", "clip-2.mp4"]
    assert "red.txt: it is not yolocl's labels" in yolocl(f"{DETECT} red.png --out out --txt").err
    assert {path: path.read_bytes() for path in before} == before


def test_a_file_is_on_the_disk_before_it_has_its_name(yolocl, monkeypatch):
    write_video("clip.mp4", 2)
    fsync, replace, synced, unsynced = os.fsync, os.replace, set(), []
    monkeypatch.setattr(os, "fsync", lambda file: synced.add(os.fstat(file).st_ino) or fsync(file))

    def watched(old, new):
        unsynced.extend([new] * (Path(old).stat().st_ino not in synced))
        replace(old, new)

    monkeypatch.setattr(os, "replace", watched)
    assert yolocl(f"{DETECT} red.png clip.mp4 --txt --crops").status == 0
    files = [path for path in Path("predictions").rglob("*") if path.is_file()]
    assert (unsynced, len(files)) == ([], 9)
    assert all(path.stat().st_ino in synced for path in files)


def test_what_ffmpeg_opencv_or_pillow_made_is_no_earlier_copy(yolocl):
    Path("out").mkdir()
    for name in ("a.mp4", "b.mp4"):
        encode_video(name, 2, sound=("aac", 1))
    encode_video("out/a.mp4", 3)
    write_video("out/b.mp4", 3)
    write_video("out/a-2_000000.mp4", 3)
    Image.open("blue.jpg").save("out/red.png")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    for options in ("--audio", "", "--clips"):
        assert yolocl(f"{DETECT} a.mp4 b.mp4 red.png --out out {options}").status == 0
    assert {path: path.read_bytes() for path in before} == before
    new = sorted(path.name for path in set(Path("out").glob("[!.]*")) - set(before))
    assert new == ["a-2.mp4", "a-2_000000-2.mp4", "b-2.mp4", "b-2_000000.mp4", "red-2.png"]


@pytest.mark.parametrize("corrected", ["1 0.400000 0.400000 0.200000 0.200000\n", ""])
def test_a_data_sets_labels_stay(yolocl, corrected):
    Path("set/images").mkdir(parents=True)
    Path("red.png").rename("set/images/a.png")
    job, labels = f"{DETECT} set/images --out set --txt --no-save", Path("set/labels/a.txt")
    assert [yolocl(job).status for _ in range(2)] == [0, 0]
    labels.write_text(corrected)
    status, _, err = yolocl(job)
    assert (status, "it holds the labels of" in err, labels.read_text()) == (1, True, corrected)


def test_a_run_that_resumes_in_the_same_folder_stops_no_other(yolocl, monkeypatch):
    replace = os.replace

    def after_a_second_run(old, new):
        monkeypatch.setattr(os, "replace", replace)
        OutputFolder(Path("predictions"), []).remove_partial_files()
        replace(old, new)

    monkeypatch.setattr(os, "replace", after_a_second_run)
    assert yolocl(f"{DETECT} red.png").status == 0
    assert [path.name for path in Path("predictions").iterdir()] == ["red.png"]
