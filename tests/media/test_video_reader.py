import os
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from tests.support.server import serving
from tests.support.videos import encode_video, noise, reddish
from yolocl.errors import InputError
from yolocl.media.video_reader import EVERY_FRAME, FrameSelection, VideoReader

CODECS = {
    "a.mp4": "libx264",
    "a.mkv": "libx264",
    "a.ts": "libx264",
    "a.avi": "libx264",
    "a.h264": "libx264",
    "a.hevc": "libx265",
    "a.webm": "libvpx-vp9",
    "a.vob": "mpeg2video",
    "a.flv": "flv",
    "a.wmv": "wmv2",
    "a.asf": "msmpeg4",
}


def read(location, selection=EVERY_FRAME):
    with closing(VideoReader(location, "it")) as video:
        return list(video.frames(selection))


def places(frames):
    return [(frame.position.number, round(frame.position.time, 3)) for frame in frames]


@pytest.mark.parametrize("name", CODECS)
def test_numbers_and_times_are_the_sources_wherever_reading_starts(tmp_path, name):
    encode_video(tmp_path / name, 45, rate=10, codec=CODECS[name], g="7")
    whole = read(tmp_path / name)
    assert places(whole) == [(number, number / 10) for number in range(45)]
    assert whole[0].position.video.rate == 10
    for stride, start, end, numbers in (
        (1, 2.1, 3, range(21, 30)),
        (4, 2.65, 99, range(27, 45, 4)),
        (3, 0, 0.7, [0, 3, 6]),
    ):
        part = read(tmp_path / name, FrameSelection(stride, start, end))
        assert places(part) == [(number, number / 10) for number in numbers]
        assert all(np.array_equal(frame.pixels(), whole[frame.position.number].pixels()) for frame in part)


def test_frames_keep_their_numbers_across_open_groups_and_uneven_times(tmp_path):
    times = np.cumsum(np.random.default_rng(0).choice([0.04, 0.04, 0.2], 60)).round(2).tolist()
    settings = {"x264-params": "open-gop=1:keyint=8:bframes=3:b-adapt=0:scenecut=0"}
    encode_video(tmp_path / "a.mkv", 60, times=times, **settings)
    whole = places(read(tmp_path / "a.mkv"))
    assert whole == [(number, round(time - times[0], 3)) for number, time in enumerate(times)]
    for number, time in whole[1:]:
        assert places(read(tmp_path / "a.mkv", FrameSelection(start=time))) == whole[number:]


def test_a_start_past_the_end_says_so(tmp_path):
    encode_video(tmp_path / "a.mp4", 5, rate=10)
    with pytest.raises(InputError, match=r"no frame from 3 s on; its last is at 0\.4 s"):
        read(tmp_path / "a.mp4", FrameSelection(start=3))
    with pytest.raises(InputError, match=r"no frame from 0\.11 s to 0\.19 s"):
        read(tmp_path / "a.mp4", FrameSelection(start=0.11, end=0.19))


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarters", range(4))
def test_a_frame_is_as_a_player_shows_it(tmp_path, quarters, mirrored):
    stored = np.zeros((32, 64, 3), np.uint8)
    stored[:16, :16] = 255
    one, (a, b) = 1 << 16, [(1, 0), (0, 1), (-1, 0), (0, -1)][quarters]  # clockwise, and then mirrored
    sign = -1 if mirrored else 1
    matrix = [sign * a * one, b * one, 0, sign * -b * one, a * one, 0, 0, 0, 1 << 30]

    def prepare(stream):
        stream.set_display_matrix(matrix)
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    encode_video(tmp_path / "a.mp4", 1, frame=lambda _: stored, prepare=prepare)
    (frame,) = read(tmp_path / "a.mp4")
    assert np.array_equal(frame.pixels() > 128, np.rot90(stored, -quarters)[:, ::sign] > 128)
    assert frame.position.video.pixel_aspect == Fraction(4, 3) ** (-1 if quarters % 2 else 1)


@pytest.mark.parametrize("name", ["a.flv", "a.wmv", "a.asf", "a.mkv", "a.avi"])
def test_half_a_file_gives_its_frames_and_then_an_error(tmp_path, name):
    encode_video(tmp_path / name, 150, frame=noise, codec=CODECS[name])
    os.truncate(tmp_path / name, (tmp_path / name).stat().st_size // 2)
    frames = []
    with closing(VideoReader(tmp_path / name, "it")) as video, pytest.raises(InputError, match="cut short"):
        frames.extend(video.frames())
    assert 5 < len(frames) < 150


def test_an_address_is_whole_if_its_sound_outlasts_its_picture(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    encode_video(tmp_path / "a.mkv", 10, sound=("aac", 4))
    encode_video(tmp_path / "b.mkv", 150, frame=noise)
    whole, half = (tmp_path / "a.mkv").read_bytes(), (tmp_path / "b.mkv").read_bytes()
    with serving() as server:
        server.routes["/a.mkv"] = lambda handler: handler.send_file(whole, ranges=False)
        server.routes["/b.mkv"] = lambda handler: handler.send_file(half[: len(half) // 2], ranges=False)
        assert len(read(f"{server.url}/a.mkv")) == 10
        with pytest.raises(InputError, match="cut short"):
            read(f"{server.url}/b.mkv")


@pytest.mark.parametrize("space", ["\u3000", "\xa0", "\u202f"])
def test_names_with_other_spaces(tmp_path, space):
    encode_video(tmp_path / "a.mp4", 2)
    (frame, _) = read((tmp_path / "a.mp4").rename(Path(tmp_path, f"a{space}b.mp4")))
    assert np.abs(frame.pixels().astype(int) - reddish(0)).max() < 6


def test_a_title_that_is_not_utf_8_does_no_harm(tmp_path):
    path = tmp_path / "clip.mkv"
    encode_video(path, 3)
    data = path.read_bytes()
    assert b"Lavf" in data
    path.write_bytes(data.replace(b"Lavf", b"L\xe9\xfff"))
    with closing(VideoReader(path, "clip")) as video:
        assert len(list(video.frames())) == 3


def test_each_chunk_of_a_long_avi_must_be_whole(tmp_path):
    path = tmp_path / "a.avi"
    encode_video(path, 3)
    path.write_bytes(path.read_bytes() + b"RIFF\x14\0\0\0AVIXJUNK\x08\0\0\0" + bytes(8))
    assert len(read(path)) == 3
    os.truncate(path, path.stat().st_size - 2)
    with pytest.raises(InputError, match="cut short"):
        read(path)


def test_colours_that_cannot_be_converted_are_that_videos_error(tmp_path):
    good, bad, both = (tmp_path / f"{name}.h264" for name in ("good", "bad", "both"))
    encode_video(good, 2)
    encode_video(bad, 2, colorspace="bt2020c")
    encode_video(tmp_path / "a.mp4", 2, colorspace="bt2020c")
    both.write_bytes(good.read_bytes() + bad.read_bytes())
    for path in (tmp_path / "a.mp4", bad, both):
        with pytest.raises(InputError, match="it: FFmpeg cannot convert its colour space"):
            read(path)
