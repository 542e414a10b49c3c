"""Choosing frames, clips, sound, and what is drawn."""

from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.support.videos import encode_video, frame_times, noise, read_video, reddish, sound_of
from yolocl.media.containers import pyav

DETECT = "detect --weights toy.weights"


def videos():
    return sorted(path.name for path in Path("predictions").glob("*.mp4"))


def red_during(*stretches):
    return lambda number: reddish(0) * any(number in stretch for stretch in stretches)


def test_the_copy_is_h264_of_the_sources_shape_with_no_ffmpeg_program(yolocl, monkeypatch):
    monkeypatch.setenv("PATH", "")
    encode_video(
        "a.mp4", 3, prepare=lambda stream: setattr(stream.codec_context, "sample_aspect_ratio", Fraction(4, 3))
    )
    assert yolocl(f"{DETECT} a.mp4").status == 0
    with pyav().open("predictions/a.mp4") as copy:
        (stream,) = copy.streams
        assert (stream.codec_context.name, stream.codec_context.pix_fmt) == ("h264", "yuv420p")
        assert stream.sample_aspect_ratio == Fraction(4, 3)


def test_stride_start_and_end(yolocl):
    encode_video("a.mp4", 130, rate=2)
    records = yolocl(f"{DETECT} a.mp4 --stride 4 --start 0:55.5 --end 1:01.5 --json - --txt").records
    assert [(record["frame"], record["time"]) for record in records] == [(111, 55.5), (115, 57.5), (119, 59.5)]
    assert frame_times("predictions/a.mp4") == [0, 2, 4]  # it plays in real time
    assert Path("predictions/labels/a.mp4/000115.txt").exists()


@pytest.mark.parametrize("options", ["--stride 0", "--start 1:75", "--start nan", "--end=-1", "--start 5 --end 0:05"])
def test_a_wrong_selection_is_wrong_usage(yolocl, options):
    status, _, err = yolocl(f"{DETECT} red.png {options}")
    assert (status, "must be" in err) == (2, True)


@pytest.mark.parametrize("options", ["--stride 2", "--audio", "--no-save --blur", "--no-save --clips"])
def test_an_option_with_nothing_to_act_on_draws_a_warning(yolocl, options):
    assert "no effect" in yolocl(f"{DETECT} red.png {options}").err


def test_clips_hold_the_stretches_with_a_detection(yolocl):
    encode_video("a.mp4", 80, rate=10, frame=red_during(range(5, 10), range(13, 20), range(50, 53)))
    encode_video("none.mp4", 5, frame=red_during())
    out = yolocl(f"{DETECT} a.mp4 none.mp4 red.png blue.jpg --clips --classes red --thresh 0.5 --json log").out
    assert videos() == ["a_000005.mp4", "a_000050.mp4"]
    assert [len(read_video(f"predictions/{name}")[0]) for name in videos()] == [15, 3]  # a short gap is bridged
    assert "15 objects in 80 frames, saved as 2 clips" in out
    assert sorted(path.name for path in Path("predictions").iterdir()) == [*videos(), "red.png"]


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "aac"), ("a.mkv", "pcm_s16le"), ("a.ts", "aac"), ("a.ts", "mp2")]
)
def test_audio_keeps_the_sound_in_time(yolocl, name, codec):
    encode_video(name, 50, sound=(codec, 3))
    assert yolocl(f"{DETECT} {name}").status == 0
    assert sound_of("predictions/a.mp4") is None
    for options, beep, end in (("", 1, 3), ("--start 0.6 --end 1.6 --stride 5", 0.4, 1)):
        assert yolocl(f"{DETECT} {name} --audio {options}").status == 0
        kind, heard, ended = sound_of("predictions/a.mp4")
        first = frame_times("predictions/a.mp4")[0]
        assert (kind, heard - first, ended - first) == (
            "aac",
            pytest.approx(beep, abs=0.03),
            pytest.approx(end, abs=0.06),
        )


def test_audio_keeps_uneven_times_even_without_sound(yolocl):
    times = [0, 0.04, 0.5, 0.54, 2]
    encode_video("a.mkv", 5, times=times)
    assert yolocl(f"{DETECT} a.mkv --audio").status == 0
    assert frame_times("predictions/a.mp4") == pytest.approx(times)


def test_each_clip_has_its_own_sound(yolocl):
    encode_video("a.mp4", 40, rate=10, frame=red_during(range(8, 15), range(30, 35)), sound=("aac", 4))
    yolocl(f"{DETECT} a.mp4 --clips --audio --thresh 0.5")
    first, second = (sound_of(f"predictions/{name}")[1:] for name in videos())
    assert first == pytest.approx((0.2, 0.7), abs=0.03)
    assert second == (None, pytest.approx(0.5, abs=0.03))


def test_blur_hides_what_is_in_a_box_and_nothing_else(yolocl):
    picture = cv2.resize(noise(0), (320, 192), interpolation=cv2.INTER_NEAREST)
    cv2.imwrite("a.png", picture)
    yolocl(f"{DETECT} a.png --blur --no-labels --crops")
    copy = cv2.imread("predictions/a.png")
    assert copy[52:140, 84:236, 0].std() < picture[52:140, 84:236, 0].std() / 10
    copy[48:144, 80:240] = picture[48:144, 80:240]
    assert np.array_equal(copy, picture)  # so there is no label either
    assert np.array_equal(cv2.imread("predictions/crops/red/a_0.png"), picture[48:144, 80:240])


def test_agnostic_gives_a_box_one_class(yolocl):
    def names(options):
        (record,) = yolocl(f"{DETECT} red.png --thresh 0.0001 --json - {options}").records
        return [row["name"] for row in record["detections"]]

    assert names("") == ["red", "blue"]
    assert names("--agnostic") == names("--agnostic --nms 0") == ["red"]
    assert names("--agnostic --classes blue") == ["blue"]


def test_quiet_leaves_results_and_errors(yolocl):
    assert yolocl(f"{DETECT} red.png gone.png --quiet") == (1, "", "error: gone.png: no such file or folder\n")
    assert len(yolocl(f"{DETECT} red.png --quiet --json -").records) == 1
    assert "using toy.cfg" in yolocl(f"{DETECT} red.png").err
