import os
import shutil
from pathlib import Path

import cv2
import pytest

from tests.support.videos import (
    encode_video,
    lines_in,
    noise,
    posix_only,
    read_video,
    records_in,
    reddish,
    wait_until,
    write_video,
)
from yolocl.outputs.job import JobOutputs

DETECT = "detect --weights toy.weights"
JOB = f"{DETECT} a b --json log --csv rows --txt --batch 3"


LATER_FLAGS = ("--stride 2", "--start 1", "--end 9", "--agnostic", "--blur", "--no-labels", "--clips", "--audio")


def photographs(count):
    for folder in ("a", "b"):
        Path(folder).mkdir()
        for number in range(count):
            cv2.imwrite(f"{folder}/{number:03}.png", reddish(number + 7 * (folder == "b")))


def take_results():
    files = [Path("log"), Path("rows"), *Path("predictions").rglob("*")]
    contents = {path: path.read_bytes() for path in files if path.is_file()}
    shutil.rmtree("predictions")
    for name in ("log", "rows", ".log.resume"):
        Path(name).unlink()
    return contents


@posix_only
def test_after_kills_the_results_are_those_of_one_run(yolocl, start):
    photographs(40)
    yolocl(JOB)
    whole = take_results()
    for options, lines in (("", 10), ("--resume", 45)):
        process = start(f"{JOB} {options}")
        wait_until(lambda lines=lines: lines_in("log") >= lines)
        process.kill()
        process.wait()
    assert yolocl(f"{JOB} --resume").status == 0
    assert yolocl(f"{JOB} --resume")[:2] == (0, "")
    assert take_results() == whole


@pytest.mark.parametrize("name", ["log", "rows", ".log.resume"])
@pytest.mark.parametrize("lost", [1, 130])
def test_any_file_may_lose_its_end(yolocl, name, lost):
    photographs(3)
    yolocl(JOB)
    whole = take_results()
    yolocl(JOB)
    os.truncate(name, Path(name).stat().st_size - lost)
    Path(f"predictions/.{'0' * 32}.part").touch()
    status, out, _ = yolocl(f"{JOB} --resume")
    assert (status, take_results()) == (0, whole)
    assert 0 < out.count("saved as") < 6


def test_new_images_and_failed_ones_are_taken_up(yolocl):
    photographs(1)
    Path("a/bad.png").touch()
    assert yolocl(f"{DETECT} a red.png red.png").status == 1
    shutil.copy("red.png", "a/bad.png")
    outcome = yolocl(f"{DETECT} b ./a red.png red.png red.png --resume --json -")
    assert [Path(record["source"]).as_posix() for record in outcome.records] == ["b/000.png", "a/bad.png", "red.png"]
    assert "resuming: 3 of 6 are done" in outcome.err
    assert len(list(Path("predictions").glob("*.png"))) == 6


def test_an_unfinished_video_starts_again(yolocl, monkeypatch):
    write_video("clip.mp4", 6)
    job, picture = f"{DETECT} red.png clip.mp4 --json log", JobOutputs.add

    def interrupted(report, frame):
        if frame.found.frame == 3:
            raise KeyboardInterrupt
        picture(report, frame)

    with monkeypatch.context() as patch:
        patch.setattr(JobOutputs, "add", interrupted)
        assert (yolocl(job).status, lines_in("log")) == (130, 4)
    assert yolocl(f"{job} --resume").status == 0
    assert [record["frame"] for record in records_in("log")] == [0, *range(6)]
    assert len(read_video("predictions/clip.mp4")[0]) == 6


def replace_in(name, old, new):
    Path(name).write_bytes(Path(name).read_bytes().replace(old, new))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda: None, "--thresh 0.5", "had another --thresh"),
        *((lambda: None, flag, f"had another {flag.split()[0]}") for flag in LATER_FLAGS),
        (lambda: None, "--out elsewhere", "had another --out"),
        (lambda: replace_in("toy.cfg", b"4,4", b"5,5"), "", "had another model"),
        (lambda: replace_in("log", b"red", b"RED"), "", "log has been changed"),
        (lambda: replace_in(".log.resume", b'"version": 1', b'"version": 2'), "", "from a later version"),
        (lambda: replace_in(".log.resume", b'"logs"', b"?"), "", "is damaged"),
        (lambda: Path(".log.resume").unlink(), "", "no record of the run"),
    ],
)
def test_what_cannot_be_resumed_is_left_alone(yolocl, change, options, message):
    photographs(1)
    yolocl(JOB)
    change()
    log = Path("log").read_bytes()
    status, _, err = yolocl(f"{JOB} --resume {options}")
    assert (status, Path("log").read_bytes()) == (1, log)
    assert message in err


def test_without_resume_everything_is_done_again(yolocl):
    photographs(2)
    for options in ("--resume", ""):
        assert yolocl(f"{JOB} {options}").out.count("saved as") == lines_in("log") == 4


def test_another_calibration_is_refused(yolocl):
    for picture in ("red.png", "blue.jpg"):
        yolocl(f"quantize {picture} --weights toy.weights --out {picture}.json")
    job = f"{DETECT} red.png blue.jpg --precision int8 --resume --calibration"
    assert [yolocl(f"{job} red.png.json").status for _ in range(2)] == [0, 0]
    assert "had another --calibration" in yolocl(f"{job} blue.jpg.json").err


def test_a_log_whose_end_a_power_cut_left_blank(yolocl):
    photographs(3)
    yolocl(JOB)
    whole = take_results()
    yolocl(JOB)
    Path("log").write_bytes(whole[Path("log")][:-300] + bytes(300))
    assert (yolocl(f"{JOB} --resume").status, take_results()) == (0, whole)


@pytest.mark.parametrize("killed_while_shortening", [False, True])
def test_a_video_whose_server_dropped_is_taken_up_again(yolocl, server, monkeypatch, killed_while_shortening):
    encode_video("clip.mkv", 100, frame=noise)
    data, job = Path("clip.mkv").read_bytes(), f"{DETECT} {server.url}/clip.mkv red.png --json log --csv rows --resume"
    server.routes["/clip.mkv"] = lambda handler: handler.send_file(data, ranges=False, stop_after=len(data) // 2)
    for _ in range(2):
        assert yolocl(job).status == 1
        assert 5 < lines_in("log") < 100
    server.routes["/clip.mkv"] = lambda handler: handler.send_file(data, ranges=False)
    if killed_while_shortening:
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", interrupting(Path.replace, "rows"))
            assert yolocl(job).status == 130
    assert yolocl(job).status == 0
    assert [record["frame"] for record in records_in("log")] == [0, *range(100)]
    assert (lines_in("rows"), len(read_video("predictions/clip.mp4")[0])) == (102, 100)
    assert Path("rows").read_text().startswith("source,")
    assert "2 of 2 are done" in yolocl(job).err


def interrupting(replace, name):
    def patched(old, new):
        if Path(new).name == name:
            raise KeyboardInterrupt
        return replace(old, new)

    return patched


def test_addresses_that_are_masked_alike_stay_apart(yolocl, server):
    first, second = (f"/get?objectKey={key}" for key in ("hidden1", "hidden2"))
    server.routes[second] = Path("blue.jpg").read_bytes()
    job = f"{DETECT} {server.url}{first} {server.url}{second} --json log --resume"
    assert yolocl(job).status == 1
    server.routes[first] = Path("red.png").read_bytes()
    assert yolocl(job).status == 0
    found = [(record["source"].partition("=")[2], record["detections"][0]["name"]) for record in records_in("log")]
    assert found == [("***#2", "blue"), ("***", "red")]
    assert "hidden" not in Path(".log.resume").read_text()


@posix_only
def test_after_a_kill_clips_with_sound_are_those_of_one_run(yolocl, start):
    for name in ("a.mp4", "b.mp4"):
        encode_video(name, 400, frame=lambda number: reddish(0) * (number % 100 < 50), sound=("aac", 16))
    job = f"{DETECT} a.mp4 b.mp4 --json log --csv rows --thresh 0.5 --stride 2 --start 1 --clips --audio --blur"
    yolocl(job)
    whole = take_results()
    process = start(job)
    wait_until(lambda: lines_in("log") >= 200)
    process.kill()
    process.wait()
    assert (yolocl(f"{job} --resume").status, take_results()) == (0, whole)
