"""Small videos and streams, and ways to follow a command that is running."""

import json
import os
import time
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest

from yolocl.graph.yuv import YuvFrame, YuvLayout, YuvMatrix
from yolocl.media.containers import pyav

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, limits or file names")


def reddish(number, width=80, height=48):
    """A frame that tells its number, up to 50."""
    return np.full((height, width, 3), (0, 0, 255 - 3 * (number % 50)), np.uint8)


def write_video(path, count, rate=25, frame=reddish):
    codec = cv2.VideoWriter.fourcc(*("MJPG" if str(path).endswith(".avi") else "mp4v"))
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, codec, rate, frame(0).shape[1::-1])
    for number in range(count):
        writer.write(frame(number))
    writer.release()


def noise(number):
    return np.random.default_rng(number).integers(0, 256, (48, 80, 3), np.uint8) | reddish(0)


def read_video(path):
    """Its frames and its rate."""
    capture, frames = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG), []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame)
    return frames, capture.get(cv2.CAP_PROP_FPS)


def send_mjpeg(handler, count, frame=reddish):
    """Answers as an IP camera does, and then hangs up."""
    handler.send_response(200)
    handler.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
    handler.end_headers()
    for number in range(count):
        data = cv2.imencode(".jpg", frame(number))[1].tobytes()
        handler.wfile.write(b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(data))
        handler.wfile.write(data + b"\r\n")
        time.sleep(0.01)


def records_in(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def lines_in(path):
    return Path(path).read_bytes().count(b"\n") if Path(path).exists() else 0


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def small_disk(size):
    """For `preexec_fn`: no file can grow past this size."""

    def limit():
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return limit


def encode_video(
    path, count, *, rate=25, frame=reddish, codec="libx264", sound=None, times=None, prepare=None, **options
):
    """With PyAV, which offers what OpenCV does not. `sound` is a codec and a length: silence, with a beep from 1 s."""
    av = pyav()
    with av.open(str(path), "w", format=options.pop("format", None)) as container:
        height, width = frame(0).shape[:2]
        stream = container.add_stream(codec, rate, options, width=width, height=height, pix_fmt="yuv420p")
        stream.codec_context.time_base = Fraction(1, 1000) if times else 1 / Fraction(rate)
        track = sound and container.add_stream(sound[0], 48_000, layout="mono")
        if prepare:
            prepare(stream)
        for number in range(count):
            picture = av.VideoFrame.from_ndarray(frame(number), "bgr24")
            picture.pts, picture.time_base = (
                round(1000 * times[number]) if times else number,
                stream.codec_context.time_base,
            )
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
        if sound:
            seconds = np.arange(round(48_000 * sound[1])) / 48_000
            wave = 20_000 * np.sin(2 * np.pi * 440 * seconds) * (np.abs(seconds - 1.1) < 0.1)
            samples = av.AudioFrame.from_ndarray(wave.astype(np.int16)[None], "s16", "mono")
            samples.sample_rate, samples.pts, samples.time_base = 48_000, 0, Fraction(1, 48_000)
            container.mux([*track.encode(samples), *track.encode()])


def frame_times(path):
    with pyav().open(str(path)) as container:
        return [frame.time for frame in container.decode(video=0)]


def sound_of(path):
    """Its codec, when the beep starts, and when the sound ends. None if there is none."""
    with pyav().open(str(path)) as container:
        if not container.streams.audio:
            return None
        codec, frames = container.streams.audio[0].codec_context.codec.canonical_name, list(container.decode(audio=0))
    loud = ((frame, np.flatnonzero(np.abs(frame.to_ndarray()[0]) > 0.2)) for frame in frames)
    beep = next((frame.time + at[0] / frame.sample_rate for frame, at in loud if len(at)), None)
    return codec, beep, frames[-1].time + frames[-1].samples / frames[-1].sample_rate


def yuv_noise(width, height, padding=3):
    """A frame in planes, whose rows are padded."""
    matrix = YuvMatrix.of(0.2126, 0.0722, full_range=False)
    layout, random = (
        YuvLayout(height, width, width + padding, (width + 1) // 2 + padding, matrix),
        np.random.default_rng(0),
    )
    return YuvFrame([random.integers(0, 256, size, np.uint8) for size in layout.plane_sizes], layout)
