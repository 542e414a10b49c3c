"""Sources of live frames: a camera on this machine, a network stream, or a video played at its own rate."""

from __future__ import annotations

import os
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from yolocl.errors import InputError, YoloclWarning
from yolocl.media.images import Pixels
from yolocl.media.video_reader import VideoReader
from yolocl.util.opencv import opencv
from yolocl.util.passwords import hide_passwords

_USUAL_RATE = 25.0  # for a camera that states none
_STREAM = re.compile(r"(rtsps?|rtmps?|https?)://", re.IGNORECASE)


class Mode(NamedTuple):
    """What is asked of a camera on this machine."""

    resolution: tuple[int, int] | None = None
    fps: float | None = None
    mjpg: bool = False


class Camera:
    """Making one checks what it can without starting it. `open`, `frames` and `close` may then be repeated."""

    def __init__(self, address: str, mode: Mode) -> None:
        self.label = hide_passwords(address)
        self.rate = 0.0  # frames a second, once it is open
        self.ends = False  # whether it is a recording, whose end is no fault
        self._mode = mode
        self._capture: Any = None  # OpenCV's, of a camera on this machine
        self._reader: VideoReader | None = None
        self._location = _locate(address, self.label)
        self._local = isinstance(self._location, int) or (
            isinstance(self._location, Path) and self._location.is_char_device()
        )
        if not self._local and mode != Mode():
            message = f"--resolution, --fps and --mjpg do nothing for {self.label}, which is no camera of this machine"
            warnings.warn(message, YoloclWarning, stacklevel=1)

    def open(self) -> None:
        location = self._location
        if isinstance(location, int) or (isinstance(location, Path) and self._local):
            self._capture = _open_local(location, self.label, self._mode)
            rate = self._capture.get(opencv().CAP_PROP_FPS)
            self.rate = rate if 0 < rate <= 1000 else _USUAL_RATE
        else:
            self._reader = reader = VideoReader(location, self.label, live=True)
            self.ends = isinstance(location, Path) or (location.startswith("http") and (reader.total or 0) > 1)
            self.rate = float(reader.rate)

    def frames(self, stopped_within: Callable[[float], bool]) -> Iterator[Pixels]:
        """Until the source ends, drops or stalls. `stopped_within` waits for some seconds, unless told to stop."""
        if self._reader is None:
            while not stopped_within(0) and (frame := self._capture.read()[1]) is not None:
                yield frame
            return
        start = time.monotonic()
        with suppress(*() if self.ends else (InputError,)):  # a stream that drops is not a damaged video
            for decoded in self._reader.frames():
                if stopped_within(start + decoded.position.time - time.monotonic() if self.ends else 0):
                    return
                yield decoded.pixels()

    def close(self) -> None:
        if self._capture is not None:
            self._capture.release()
        if self._reader is not None:
            self._reader.close()
        self._capture = self._reader = None


def _locate(address: str, label: str) -> int | Path | str:
    if _STREAM.match(address):
        scheme, _, rest = address.partition(":")
        return f"{scheme.lower()}:{rest}"
    if "://" in address:
        raise InputError(f"{label}: a stream's address must start with rtsp://, rtmp://, http:// or https://")
    index = re.fullmatch(r"[0-9]{1,2}", address)
    if index and sys.platform != "linux":
        return int(address)
    path = Path(f"/dev/video{int(address)}" if index else address)
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        present = ", ".join(sorted(map(str, Path("/dev").glob("video[0-9]*")))) or "none"
        what = f"camera {label}: there is no {path}" if index else f"{label.rpartition('@')[2]}: no such camera or file"
        raise InputError(what + (f". Cameras on this machine: {present}" if sys.platform == "linux" else ""))
    if path.is_char_device() and not os.access(path, os.R_OK | os.W_OK):
        raise InputError(f"{path}: permission denied; join its group with `sudo usermod -aG video $USER`, and log in")
    return path


def _open_local(location: int | Path, label: str, mode: Mode) -> Any:
    cv2 = opencv()
    getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # it has moved between versions
    capture = cv2.VideoCapture(location) if isinstance(location, int) else cv2.VideoCapture(str(location), cv2.CAP_V4L2)
    mjpg = cv2.VideoWriter.fourcc(*"MJPG")
    if mode.mjpg:  # first, since the format limits the sizes and rates
        capture.set(cv2.CAP_PROP_FOURCC, mjpg)
    if mode.resolution:
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, mode.resolution[0])
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, mode.resolution[1])
    if mode.fps:
        capture.set(cv2.CAP_PROP_FPS, mode.fps)
    ok, frame = capture.read()  # a busy camera may open, and only then refuse
    if not ok:
        capture.release()
        raise InputError(f"camera {label} gives no pictures: it is in use by another program, or is not a camera")
    height, width = frame.shape[:2]
    rate = capture.get(cv2.CAP_PROP_FPS)
    if mode.resolution not in (None, (width, height)) or (mode.fps and abs(rate - mode.fps) > 0.5):
        hint = "" if mode.mjpg else "; --mjpg may allow more"
        warnings.warn(f"camera {label} gives {width}x{height} at {rate:g} FPS{hint}", YoloclWarning, stacklevel=1)
    if mode.mjpg and capture.get(cv2.CAP_PROP_FOURCC) != mjpg:
        warnings.warn(f"camera {label} does not give MJPG", YoloclWarning, stacklevel=1)
    return capture
