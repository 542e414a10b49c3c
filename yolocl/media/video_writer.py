"""Writes H.264 that browsers play."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from yolocl.errors import YoloclError
from yolocl.media.containers import file_url, pyav
from yolocl.media.images import Pixels
from yolocl.media.sound import SoundSource, SoundTrack
from yolocl.util.opencv import opencv
from yolocl.util.resources import usable_cores

SUFFIXES = (".mp4", ".mkv", ".avi")

_QUALITY = {"preset": "veryfast", "crf": "23"}
_BT_601, _LIMITED_RANGE = 6, 1  # FFmpeg's numbers for what OpenCV's conversion gives
_CLOCK = Fraction(1, 90_000)  # of frames that keep their own times
_WITH_INDEX = (".mp4", ".m4v", ".mov", ".3gp")  # unplayable until closed, unless fragmented
_FRAGMENTED = {"movflags": "frag_keyframe+empty_moov+default_base_moof", "frag_duration": "250000"}


def encoder_frame(pixels: Pixels) -> Any:
    """A picture as the encoder takes it, which any thread may prepare. An odd side grows by a pixel, for players."""
    cv2, (height, width) = opencv(), pixels.shape[:2]
    if width % 2 or height % 2:
        pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
    return pyav().VideoFrame.from_numpy_buffer(cv2.cvtColor(pixels, cv2.COLOR_BGR2YUV_I420), "yuv420p")


class VideoWriter:
    """The first frame sets the size. A `live` video is playable at every moment, and not only once it is closed.

    Frames come at `rate`, or with `sound` at their own times.
    """

    def __init__(
        self,
        path: Path,
        rate: Fraction | float,
        *,
        live: bool,
        label: str | None = None,
        pixel_aspect: Fraction = Fraction(1),
        sound: SoundSource | None = None,
    ) -> None:
        self._path, self._live, self._label = path, live, label or str(path)
        self._rate, self._pixel_aspect, self._sound_source = (
            Fraction(rate).limit_denominator(100_000),
            pixel_aspect,
            sound,
        )
        self._open = ExitStack()
        self._container: Any = None
        self._stream: Any = None
        self._sound: SoundTrack | None = None
        self._stamp = -1

    def write(self, frame: Pixels | Any, time: float = 0.0) -> None:
        """`frame` is BGR, or from `encoder_frame`. `time` is on the clock of the sound's source."""
        frame = encoder_frame(frame) if isinstance(frame, np.ndarray) else frame
        with self._failures():
            if self._stream is None:
                self._start(frame.width, frame.height)
            codec = self._stream.codec_context
            if self._sound:
                self._sound.write_until(time - self._sound.origin)
            self._stamp = max(self._stamp + 1, round((time - self._sound.origin) / _CLOCK) if self._sound else 0)
            frame.pts, frame.time_base = self._stamp, codec.time_base
            frame.duration = round(1 / self._rate / codec.time_base)
            self._container.mux(self._stream.encode(frame))  # it scales a frame of another size

    def close(self, *, with_remaining_sound: bool = False) -> None:
        """The sound ends with the last frame, unless all of it is wanted."""
        stream, self._stream = self._stream, None
        with self._failures(), self._open:
            if stream is not None:
                self._container.mux(stream.encode(None))
                if self._sound:
                    self._sound.write_until(
                        math.inf if with_remaining_sound else float(self._stamp * _CLOCK + 1 / self._rate)
                    )

    def _start(self, width: int, height: int) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        options, settings = {}, dict(_QUALITY)
        if self._live:
            options = {"flush_packets": "1"} | (_FRAGMENTED if self._path.suffix.lower() in _WITH_INDEX else {})
            settings |= {"tune": "zerolatency", "g": str(max(1, round(self._rate)))}
        self._container = self._open.enter_context(pyav().open(file_url(self._path), "w", container_options=options))
        stream = self._container.add_stream("libx264", self._rate, settings, width=width, height=height)
        codec = stream.codec_context
        codec.time_base = _CLOCK if self._sound_source else 1 / self._rate
        codec.pix_fmt, codec.colorspace, codec.color_range = "yuv420p", _BT_601, _LIMITED_RANGE
        codec.sample_aspect_ratio = self._pixel_aspect
        codec.thread_type = "SLICE" if self._live else "FRAME"
        codec.thread_count = min(usable_cores(), 4) if self._live else usable_cores() * 3 // 2  # as x264 would choose
        if self._sound_source:
            self._sound = self._open.enter_context(closing(SoundTrack(self._sound_source, self._container)))
        self._stream = stream

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pyav().FFmpegError) as error:
            self._stream = None
            with suppress(OSError, pyav().FFmpegError):
                self._open.close()
            raise YoloclError(f"cannot save {self._label}: {error.strerror or error}") from error
