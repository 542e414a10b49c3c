"""Writes a video: H.264 through the ffmpeg program if there is one, and otherwise MPEG-4 through OpenCV."""

from __future__ import annotations

import functools
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from fractions import Fraction
from io import FileIO
from pathlib import Path

import numpy as np

from yolocl.errors import YoloclError
from yolocl.media.capture import open_file, quiet_opencv
from yolocl.media.images import Pixels, scale_frame
from yolocl.media.video_reader import frame_count

SUFFIXES = (".mp4", ".mkv", ".avi")

Size = tuple[int, int]


class VideoWriter:
    """The first frame sets the size. A `live` video is playable at every moment, and not only once it is closed."""

    def __init__(self, path: Path, rate: float, *, live: bool, label: str | None = None) -> None:
        self._path, self._rate, self._live, self._label = path, rate, live, label or str(path)
        self._encoder: _Ffmpeg | _OpenCv | None = None
        self._size: Size | None = None

    def write(self, frame: Pixels) -> None:
        width, height = self._size = self._size or (frame.shape[1], frame.shape[0])
        if frame.shape[:2] != (height, width):
            frame = scale_frame(frame, width, height)
        if width % 2 or height % 2:  # players need even sides
            frame = np.pad(frame, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
        try:
            if self._encoder is None:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.write_bytes(b"")  # fails with a better reason than an encoder would give
                encoder = _Ffmpeg if ffmpeg_program() else _OpenCv
                self._encoder = encoder(self._path, (frame.shape[1], frame.shape[0]), self._rate, self._live)
            self._encoder.write(frame)
        except OSError as error:
            self.close()  # the encoder may know more
            raise self._failure(error) from error

    def close(self) -> None:
        encoder, self._encoder = self._encoder, None
        try:
            if encoder:
                encoder.close()
        except OSError as error:
            raise self._failure(error) from error

    def _failure(self, error: OSError) -> YoloclError:
        return YoloclError(f"cannot save {self._label}: {error.strerror or error}")


@functools.cache
def ffmpeg_program() -> str | None:
    """The one on PATH, if it can make H.264."""
    if program := shutil.which("ffmpeg"):
        with suppress(OSError, subprocess.SubprocessError):
            listing = subprocess.run([program, "-encoders"], stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
            return program if b" libx264 " in listing.stdout else None
    return None


class _Ffmpeg:
    def __init__(self, path: Path, size: Size, rate: float, live: bool) -> None:
        options = f"-v error -xerror -y -f rawvideo -pix_fmt bgr24 -s {size[0]}x{size[1]} "
        options += f"-r {Fraction(rate).limit_denominator(1001)} -i - "
        options += "-c:v libx264 -preset veryfast -crf 21 -pix_fmt yuv420p -colorspace smpte170m "
        if live:
            options += f"-tune zerolatency -g {max(1, round(rate))} -flush_packets 1 "
        if live and path.suffix.lower() == ".mp4":
            options += "-movflags frag_keyframe+empty_moov+default_base_moof -frag_duration 250000"
        command = [str(ffmpeg_program()), *options.split(), f"file:{path.absolute()}"]
        # In a session of its own, it is spared the terminal's Ctrl-C, and finishes the file even if we are killed.
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True)

    def write(self, frame: Pixels) -> None:
        assert self._process.stdin
        self._process.stdin.write(frame.data)
        self._process.stdin.flush()

    def close(self) -> None:
        complaints = self._process.communicate()[1].decode(errors="replace").splitlines()
        if self._process.returncode:
            raise OSError(f"ffmpeg failed: {complaints[0] if complaints else f'status {self._process.returncode}'}")


class _OpenCv:
    """OpenCV holds back 256 KB of a file and hides errors. It does neither to a pipe, which a live MP4 can use."""

    _FAILED = "OpenCV could not write the video; is the disk full?"

    def __init__(self, path: Path, size: Size, rate: float, live: bool) -> None:
        cv2 = quiet_opencv()
        self._path, self._frames = path, 0
        self._copying: Future[None] | None = None
        with tempfile.TemporaryDirectory() as folder:
            name = path.absolute()
            if live and path.suffix.lower() == ".mp4" and hasattr(os, "mkfifo"):
                name = Path(folder, "video.ismv")  # the only suffix for which OpenCV writes a fragmented MP4
                os.mkfifo(name)
            elif not str(name).isprintable():  # OpenCV would crash
                name = Path(folder, f"video{path.suffix}")
                name.symlink_to(path.absolute())
            pipe = FileIO(os.open(name, os.O_RDONLY | os.O_NONBLOCK)) if name.is_fifo() else None
            self._writer = cv2.VideoWriter(str(name), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), rate, size)
        if pipe:
            os.set_blocking(pipe.fileno(), True)
            thread = ThreadPoolExecutor(1)
            self._copying = thread.submit(_copy, pipe, path)
            thread.shutdown(wait=False)
        if not self._writer.isOpened():
            raise OSError(f"OpenCV could not start a video of {size[0]}x{size[1]}; is it too large, or the disk full?")

    def write(self, frame: Pixels) -> None:
        self._frames += 1
        if self._writer.write(frame) is False or (self._copying and self._copying.done()):  # OpenCV 4 gives None
            raise OSError(self._FAILED)

    def close(self) -> None:
        self._writer.release()
        if self._copying:
            self._copying.result()
        elif not self._is_whole():
            raise OSError(self._FAILED)

    def _is_whole(self) -> bool:
        try:
            return (frame_count(open_file(self._path, "")) or 0) >= self._frames - 1  # Matroska's count is rounded
        except YoloclError:
            return False


def _copy(pipe: FileIO, path: Path) -> None:
    with pipe, path.open("wb") as file:
        while data := pipe.read(1 << 16):
            file.write(data)
            file.flush()
