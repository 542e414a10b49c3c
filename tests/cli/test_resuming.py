import os
import shutil
from pathlib import Path

import cv2
import pytest

from tests.support.videos import lines_in, posix_only, read_video, records_in, reddish, wait_until, write_video
from yolocl.outputs.job import JobOutputs

DETECT = "detect --weights toy.weights"
JOB = f"{DETECT} a b --json log --csv rows --txt --batch 3"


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
