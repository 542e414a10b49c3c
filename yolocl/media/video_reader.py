"""The frames of a video, in order and upright."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from yolocl.errors import InputError
from yolocl.media.capture import open_address, open_file
from yolocl.media.images import Pixels
from yolocl.util.opencv import opencv

_USUAL_RATE = 25.0  # for a source that states none, or an absurd one
_MOST_BAD_FRAMES = 300  # in a row. OpenCV reports a frame that it cannot decode just as it reports the end


def frame_rate(capture: Any) -> float:
    rate = float(capture.get(opencv().CAP_PROP_FPS))
    return rate if 0.01 <= rate <= 1000 else _USUAL_RATE


def frame_count(capture: Any) -> int | None:
    """An estimate in some formats, and None for a live stream."""
    count = capture.get(opencv().CAP_PROP_FRAME_COUNT)
    return int(count) if math.isfinite(count) and 0 < count < 1e9 else None


def read_video(location: Path | str, label: str) -> Any:
    return open_file(location, label) if isinstance(location, Path) else open_address(location, label)


def timed_frames(capture: Any, location: Path | str, label: str) -> Iterator[tuple[float, Pixels]]:
    """Each frame with its time in seconds. A damaged video gives the frames that it can, and then an InputError."""
    period, total = 1 / frame_rate(capture), frame_count(capture)
    count, time, damaged = 0, -period, False
    while True:
        frame, failures = _next_frame(capture, _MOST_BAD_FRAMES if isinstance(location, Path) else 1)
        if frame is None:
            break
        stated = capture.get(opencv().CAP_PROP_POS_MSEC) / 1000
        time = stated if stated > time else time + period
        count, damaged = count + 1, damaged or failures > 0
        yield time, frame
    if isinstance(location, Path):
        damaged = damaged or _is_cut_short(location)
    elif total:
        damaged = time + period < total * period - 1  # a second's grace, since the total may be an estimate
    if damaged or not count:
        raise InputError(f"{label}: the video is cut short or damaged; {count} frames could be read")


def _next_frame(capture: Any, tries: int) -> tuple[Pixels | None, int]:
    """With the number of tries that failed."""
    for failures in range(tries):
        ok, frame = capture.read()
        if ok:
            return frame, failures
    return None, tries


def _is_cut_short(path: Path) -> bool:
    """Whether the container promises more bytes than there are. Counts of frames are too loose to tell."""
    try:
        with path.open("rb") as file:
            start, size = file.read(128), path.stat().st_size
            if start.startswith(b"RIFF"):
                return size < int.from_bytes(start[4:8], "little") < 0xFFFFFFFF
            if start.startswith(b"\x1a\x45\xdf\xa3"):  # the segment's length has 8 bytes, all ones if it is unknown
                return size < int.from_bytes(start.partition(b"\x18\x53\x80\x67\x01")[2][:7], "big") < 2**56 - 1
            position = 0
            while start[4:8] == b"ftyp" and position + 16 <= size:
                file.seek(position)
                length, kind, long_length = struct.unpack(">I4sQ", file.read(16))
                length = long_length if length == 1 else length
                if length < 8 or not kind.isalnum():
                    break
                position += length
            return position > size
    except (OSError, struct.error):
        return True
