import os
import shutil
import signal
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.support.videos import (
    lines_in,
    noise,
    posix_only,
    read_video,
    records_in,
    reddish,
    small_disk,
    wait_until,
    write_video,
)

DETECT = "detect --weights toy.weights"


def saved():
    return sorted(path.name for path in Path("predictions").iterdir())


@pytest.mark.parametrize("options", ["", "--batch 4", "--batch 3 --device reference,reference"])
def test_each_frame_gives_what_it_gives_alone(yolocl, options):
    write_video("clip.mp4", 14, rate=20)
    for number, frame in enumerate(read_video("clip.mp4")[0]):
        cv2.imwrite(f"frame{number:02}.png", frame)
    alone = yolocl(f"{DETECT} frame*.png --no-save --json -").records
    records = yolocl(f"{DETECT} clip.mp4 --no-save --json - {options}").records
    assert [(record["frame"], record["time"]) for record in records] == [(n, n / 20) for n in range(14)]
    assert [record["detections"] for record in records] == [record["detections"] for record in alone]
    assert len({record["detections"][0]["confidence"] for record in records}) > 7


def test_the_copy_has_every_frame_at_the_same_rate(yolocl):
    write_video("clip.avi", 20, rate=30000 / 1001)
    status, out, _ = yolocl(f"{DETECT} clip.avi")
    assert (status, out) == (0, f"clip.avi: 20 objects in 20 frames, saved as {Path('predictions/clip.mp4')}\n")
    frames, rate = read_video("predictions/clip.mp4")
    assert rate == pytest.approx(29.97, abs=0.005)
    assert [frame[-1, 0, 2] for frame in frames] == pytest.approx([reddish(n)[0, 0, 2] for n in range(20)], abs=9)
    assert all(frame[..., 0].max() > 150 for frame in frames)  # the box is blue
    assert saved() == [".resume", "clip.mp4"]


def test_videos_among_images(yolocl):
    Path("in/sub").mkdir(parents=True)
    write_video("in/sub/a.mp4", 2)
    write_video("in/sub/a.avi", 3)
    shutil.copy("red.png", "in/z.png")
    shutil.copy("red.png", "in/really-a-picture.mov")
    shutil.copy("in/sub/a.mp4", "no-suffix")
    records = yolocl(f"{DETECT} in no-suffix blue.jpg --batch 4 --json - --txt --crops").records
    assert [(Path(record["source"]).name, record["frame"], "time" in record) for record in records] == [
        *((name, 0, False) for name in ("really-a-picture.mov", "z.png")),
        *((name, n, True) for name, count in (("a.avi", 3), ("a.mp4", 2), ("no-suffix", 2)) for n in range(count)),
        ("blue.jpg", 0, False),
    ]
    assert [len(read_video(f"predictions/sub/{name}.mp4")[0]) for name in ("a", "a-2")] == [3, 2]
    assert Path("predictions/labels/sub/a.mp4/000002.txt").read_text().startswith("0 0.5")
    assert Path("predictions/crops/red/sub/a-2.mp4/000001_0.jpg").exists()


@pytest.mark.parametrize("name", ["cut.avi", "cut.mkv"])
def test_a_video_that_is_cut_short_gives_its_frames_and_an_error(yolocl, name):
    write_video(name, 40, frame=noise)
    assert yolocl(f"{DETECT} {name} --no-save").status == 0
    os.truncate(name, Path(name).stat().st_size // 2)
    outcome = yolocl(f"{DETECT} {name} red.png --json -")
    assert outcome.status == 1
    assert f"error: {name}: the video is cut short or damaged; {len(outcome.records) - 1} frames" in outcome.err
    assert len(read_video("predictions/cut.mp4")[0]) == len(outcome.records) - 1 > 5


def test_what_is_no_video(yolocl, server):
    write_video("cut.mp4", 20, frame=noise)
    os.truncate("cut.mp4", 2000)
    Path("list.mp4").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{server.url}/a.ts\n")
    Path("empty.mp4").touch()
    status, out, err = yolocl(f"{DETECT} cut.mp4 list.mp4 empty.mp4 rtsp://me:secret@127.0.0.1:1/a")
    assert (status, out, server.requests) == (1, "", [])
    assert "cut.mp4: the video is cut short" in err
    assert err.count("not a video in a known format") == 2
    assert "rtsp://127.0.0.1:1/a: this is a live stream; use `yolocl webcam`" in err


def test_a_video_at_an_address(yolocl, server):
    write_video("clip.mkv", 5)
    server.routes["/clip.mkv"] = lambda handler: handler.send_file(Path("clip.mkv").read_bytes(), ranges=False)
    outcome = yolocl(f"{DETECT} {server.url}/clip.mkv --json -")
    assert (outcome.status, len(outcome.records), len(read_video("predictions/clip.mp4")[0])) == (0, 5, 5)


@posix_only
@pytest.mark.parametrize("name", ["-a:b %03d é.mp4", "\udcff.mp4"])
def test_awkward_names(yolocl, name):
    write_video("clip.mp4", 3)
    Path("clip.mp4").rename(name)
    assert yolocl(DETECT, f"./{name}").status == 0
    Path("predictions", name).rename("copy.mp4")
    assert len(read_video("copy.mp4")[0]) == 3


@posix_only
def test_ctrl_c_leaves_a_playable_video_and_whole_lines(start):
    write_video("long.mp4", 5000, frame=lambda _: np.full((48, 80, 3), 200, np.uint8))
    process = start(f"{DETECT} long.mp4 --json log", start_new_session=True)
    wait_until(lambda: lines_in("log") > 20)
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    assert process.wait(60) == 130
    assert len(read_video("predictions/long.mp4")[0]) == len(records_in("log")) < 5000


@posix_only
def test_a_full_disk_is_an_error_and_leaves_no_broken_video(start):
    write_video("clip.mp4", 100, frame=noise)
    process = start(f"{DETECT} clip.mp4", preexec_fn=small_disk(5000))
    assert "error: cannot save predictions/clip.mp4" in process.communicate(timeout=60)[1]
    assert (process.returncode, saved()) == (1, [".resume"])


def test_opencv_needs_no_ffmpeg(yolocl, monkeypatch):
    write_video("red.mp4", 3)
    with monkeypatch.context() as patch:
        patch.delattr(cv2, "VideoCapture")
        patch.delattr(cv2, "VideoWriter")
        outcome = yolocl(f"{DETECT} red.mp4 --json -")
    assert (outcome.status, len(outcome.records), len(read_video("predictions/red.mp4")[0])) == (0, 3, 3)
