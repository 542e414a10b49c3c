"""The frames of a video or a stream, in order, with their times, and as a player shows them."""

from __future__ import annotations

import itertools
import math
import struct
import threading
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from yolocl.errors import InputError
from yolocl.media.containers import is_cut_short, open_container, pyav
from yolocl.media.images import Pixels
from yolocl.util.opencv import opencv
from yolocl.util.resources import usable_cores

_USUAL_RATE = Fraction(25)  # for a source that states none, or an absurd one
_MOST_THREADS = 16  # FFmpeg's decoders gain nothing from more
_MOST_LIVE_THREADS = 4  # each thread of a decoder holds back one frame
_INSTANT = 1e-6  # seconds, within which two times are the same
_STATING_LENGTH = ("mov", "matroska", "avi", "flv", "asf")  # the others' durations are estimates
# Where each packet is one frame, those before --start are counted and not decoded.
_COUNTABLE_FORMATS, _COUNTABLE_CODECS = ("mov", "matroska"), ("h264", "hevc", "vp9", "av1", "mpeg4", "mjpeg")

_converters = threading.local()


class FrameSelection(NamedTuple):
    """Every `stride`th frame, from the first at `start` and up to but not including `end`, in seconds."""

    stride: int = 1
    start: float = 0.0
    end: float = math.inf


EVERY_FRAME = FrameSelection()


class VideoProperties(NamedTuple):
    rate: Fraction  # frames a second, on average
    total: int | None  # frames: an estimate in some formats, and None for a live stream
    pixel_aspect: Fraction  # the width of an upright frame's pixel over its height
    first_time: float  # of the first frame, on the container's clock


class VideoPosition(NamedTuple):
    """A frame's place in its video."""

    number: int
    time: float  # in seconds from the first frame
    video: VideoProperties


class Orientation(NamedTuple):
    """What turns a stored frame upright, in this order."""

    transposed: bool = False
    mirrored: bool = False  # left to right
    flipped: bool = False  # top to bottom


class DecodedFrame(NamedTuple):
    """A frame in the decoder's own format. Any thread may convert it."""

    position: VideoPosition
    stored: Any
    orientation: Orientation

    def pixels(self) -> Pixels:
        """Upright BGR, which belongs to the caller."""
        if not hasattr(_converters, "own"):  # setting one up takes longer than using it
            _converters.own = pyav().video.reformatter.VideoReformatter()
        converted = _converters.own.reformat(self.stored, format="bgr24", interpolation="BICUBIC", threads=1)
        pixels: Pixels = converted.to_ndarray()
        pixels = pixels.copy() if converted is self.stored else np.ascontiguousarray(pixels)
        transposed, mirrored, flipped = self.orientation
        if transposed:
            pixels = opencv().transpose(pixels)
        if mirrored or flipped:
            pixels = opencv().flip(pixels, -1 if mirrored and flipped else int(mirrored))
        return pixels


class VideoReader:
    """A file, or an address. `live` trades speed for delay."""

    def __init__(self, location: Path | str, label: str, *, live: bool = False) -> None:
        self._location, self._label = location, label
        self._container = open_container(location, label)
        cover = pyav().stream.Disposition.attached_pic
        streams = [s for s in self._container.streams.video if s.codec_context and not s.disposition & cover]
        if not streams:
            self.close()
            raise InputError(f"{label}: it holds no pictures, or none that FFmpeg can decode")
        self._stream = stream = streams[0]
        stream.codec_context.thread_type = "AUTO"
        stream.codec_context.thread_count = min(usable_cores(), _MOST_LIVE_THREADS if live else _MOST_THREADS)
        self._format = self._container.format.name.partition(",")[0]
        self._timed = not self._container.format.flags & pyav().format.Flags.no_timestamps.value
        self._time_base, self.rate = stream.time_base, self._rate()
        duration = self._container.duration if self._timed else None
        self._duration = duration / 1e6 if duration and duration > 0 else None
        self.total: int | None = stream.frames or (round(self._duration * self.rate) if self._duration else None)
        self._damaged, self._latest = False, 0.0

    def frames(self, selection: FrameSelection = EVERY_FRAME) -> Iterator[DecodedFrame]:
        """A damaged video gives the frames that it can, and then an InputError."""
        passed: list[int] = []
        packets = self._skipping_to(selection.start, self._packets(), passed)
        number, chosen, time, checked = -1, 0, -math.inf, None
        for frame in self._decode(packets):
            if number < 0:
                orientation = _orientation(frame)
                video = self._properties(frame, orientation)
                number += sum(frame.pts is not None and stamp < frame.pts for stamp in passed)
            if (kind := colours_of(frame)) != checked:  # they can change in the middle of a stream
                self._check_colours(DecodedFrame(VideoPosition(0, 0.0, video), frame, orientation))
                checked = kind
            number += 1
            stated = self._stated_time(frame) - video.first_time
            time = stated if stated > time else max(time + 1 / self.rate, 0.0)
            if time >= selection.end - _INSTANT:
                if chosen:
                    return
                raise InputError(f"{self._label}: it has no frame from {selection.start:g} s to {selection.end:g} s")
            if time >= selection.start - _INSTANT:
                if chosen % selection.stride == 0:
                    yield DecodedFrame(VideoPosition(number, time, video), frame, orientation)
                chosen += 1
        if self._damaged or number < 0 or self._ends_early():
            raise InputError(f"{self._label}: the video is cut short or damaged; {number + 1} frames could be read")
        if not chosen:
            raise InputError(f"{self._label}: it has no frame from {selection.start:g} s on; its last is at {time:g} s")

    @property
    def is_image_file(self) -> bool:
        """FFmpeg reads one as a video of one frame."""
        return bool(self._format == "image2" or self._format.endswith("_pipe"))

    def close(self) -> None:
        self._container.close()

    def _rate(self) -> Fraction:
        stream = self._stream
        stated = (stream.average_rate, stream.guessed_rate) if self._timed else (stream.codec_context.framerate,)
        return next((Fraction(rate) for rate in stated if rate and 0.01 <= rate <= 1000), _USUAL_RATE)

    def _properties(self, first: Any, orientation: Orientation) -> VideoProperties:
        aspect = Fraction(self._stream.sample_aspect_ratio or 1)
        start = self._stream.start_time
        stated = self._stated_time(first)
        first_time = float(start * self._stream.time_base) if self._countable and start is not None else stated
        first_time = 0.0 if math.isnan(first_time) else first_time
        return VideoProperties(self.rate, self.total, 1 / aspect if orientation.transposed else aspect, first_time)

    def _check_colours(self, frame: DecodedFrame) -> None:
        try:
            frame.pixels()
        except (OSError, pyav().FFmpegError) as error:
            raise InputError(f"{self._label}: FFmpeg cannot convert its colour space; encode it as BT.709") from error

    def _stated_time(self, frame: Any) -> float:
        """NaN if there is none. AVI stamps frames in the order in which they are stored, not shown."""
        stamp = frame.dts if self._format == "avi" else frame.pts
        return _seconds(stamp, self._time_base) if self._timed and stamp is not None else math.nan

    @property
    def _countable(self) -> bool:
        return (
            self._format in _COUNTABLE_FORMATS and self._stream.codec_context.codec.canonical_name in _COUNTABLE_CODECS
        )

    def _packets(self) -> Iterator[Any]:
        """The video's. Those of the sound are read too, to see how far the file goes."""
        try:
            for packet in self._container.demux():
                if packet.dts is not None:
                    self._latest = max(self._latest, _seconds(packet.dts + (packet.duration or 0), packet.time_base))
                if packet.size and packet.stream_index == self._stream.index:
                    yield packet
        except pyav().FFmpegError:
            self._damaged = True

    def _skipping_to(self, start: float, packets: Iterator[Any], passed: list[int]) -> Iterator[Any]:
        """The packets from the last key frame before `start`. The stamps of all that were read go into `passed`."""
        if not start or not self._countable or self._stream.start_time is None:
            return packets
        target, held = self._stream.start_time + start / self._stream.time_base, []
        for packet in packets:
            held.append(packet)
            if packet.pts is None or packet.pts > target:
                break
            if not packet.is_discard:
                passed.append(packet.pts)
            if packet.is_keyframe:
                held = [packet]
        return itertools.chain(held, packets)

    def _decode(self, packets: Iterator[Any]) -> Iterator[Any]:
        started = False  # a recording may begin between key frames, which is no damage
        for packet in itertools.chain(packets, [None]):
            try:
                frames = self._stream.codec_context.decode(packet)
            except pyav().FFmpegError:
                self._damaged |= started
            else:
                started |= bool(frames)
                yield from frames

    def _ends_early(self) -> bool:
        if isinstance(self._location, Path):
            return is_cut_short(self._location)
        # A second's grace, since the last frame may be stated to last long.
        return self._format in _STATING_LENGTH and self._duration is not None and self._latest < self._duration - 1


def colours_of(frame: Any) -> tuple[Any, ...]:
    """The format and the tags that decide how FFmpeg converts it."""
    return frame.format.name, frame.colorspace, frame.color_range, frame.color_trc, frame.color_primaries


def _seconds(stamp: int, time_base: Fraction) -> float:
    return stamp * time_base.numerator / time_base.denominator  # ten times as fast as a product of fractions


def _orientation(frame: Any) -> Orientation:
    """From the display matrix, to the nearest quarter turn. It takes (x, y) to (ax + cy, bx + dy)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Orientation()
    a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix))
    return Orientation(True, c < 0, b < 0) if abs(b) > abs(a) else Orientation(False, a < 0, d < 0)
