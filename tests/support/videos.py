"""Small videos and streams, and ways to follow a command that is running."""

import json
import os
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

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
