"""Sources of live frames: a camera on this machine, a stream, a snapshot's address, or a video at its own rate."""

from __future__ import annotations

import logging
import math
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
_POLLS_A_SECOND = 10.0
_PERMISSION_ATTEMPTS, _PERMISSION_PAUSE_SECONDS = 60, 0.5
_INDEX = re.compile(r"[0-9]{1,2}")
_STREAM = re.compile(r"(rtsps?|rtmps?|https?)://", re.IGNORECASE)


class Mode(NamedTuple):
    """What is asked of a camera on this machine."""

    resolution: tuple[int, int] | None = None
    fps: float | None = None
    mjpg: bool = False


class Camera:
    """Making one checks what it can without starting it. `open`, `frames` and `close` may then be repeated.

    One that `may_be_absent` is looked for only when it is opened. `max_fps` passes over frames before converting them.
    """

    def __init__(self, address: str, mode: Mode, *, max_fps: float | None = None, may_be_absent: bool = False) -> None:
        self.label = hide_passwords(address)
        self.rate = 0.0  # frames a second, once it is open
        self.ends = False  # whether it is a recording, whose end is no fault
        self.skipped = 0  # frames so far, for `max_fps`
        self._mode, self._max_fps, self._due = mode, max_fps or math.inf, -math.inf
        self._capture: Any = None  # OpenCV's, of a camera on this machine
        self._reader: VideoReader | None = None
        self._location = location = _locate(address, self.label)
        self._index = bool(_INDEX.fullmatch(address))
        if not may_be_absent:
            self._check_presence()
        if mode != Mode() and (isinstance(location, str) or (isinstance(location, Path) and os.path.isfile(location))):  # noqa: PTH113
            message = f"--resolution, --fps and --mjpg do nothing for {self.label}, which is no camera of this machine"
            warnings.warn(message, YoloclWarning, stacklevel=1)
        elif mode.mjpg and sys.platform != "linux":
            warnings.warn("--mjpg has no effect: it is for Linux", YoloclWarning, stacklevel=1)
            self._mode = mode._replace(mjpg=False)

    def ask_permission(self) -> None:
        """For the main thread, the only one from which macOS asks its user. Until the answer, OpenCV fails to open."""
        if sys.platform != "darwin" or not isinstance(self._location, int):
            return
        for attempt in range(_PERMISSION_ATTEMPTS):
            with suppress(InputError):
                return self.open()
            if not attempt:
                logging.getLogger("yolocl").info(f"camera {self.label}: waiting for permission to use it")
            time.sleep(_PERMISSION_PAUSE_SECONDS)
        raise InputError(
            f"camera {self.label} gives no pictures: it is absent or in use, or your terminal may not use it. "
            "Allow that in System Settings, Privacy & Security, Camera"
        )

    def open(self) -> None:
        if self._capture is not None:
            return
        self._check_presence()
        location = self._location
        if isinstance(location, int) or (isinstance(location, Path) and location.is_char_device()):
            self._capture = _open_local(location, self.label, self._mode)
            rate = self._capture.get(opencv().CAP_PROP_FPS)
            rate = rate if 0 < rate <= 1000 else _USUAL_RATE
        else:
            self._reader = reader = VideoReader(location, self.label, live=True)
            self.ends = isinstance(location, Path) or (location.startswith("http") and (reader.total or 0) > 1)
            rate = _POLLS_A_SECOND if reader.is_image_file else float(reader.rate)
        self.rate = min(rate, self._max_fps)

    def frames(self, stopped_within: Callable[[float], bool]) -> Iterator[Pixels]:
        """Until the source ends, drops or stalls. `stopped_within` waits for some seconds, unless told to stop."""
        if self._reader is None:
            while not stopped_within(0) and (frame := self._capture.read()[1]) is not None:
                if self._is_due():
                    yield frame
            return
        with suppress(*() if self.ends else (InputError,)):  # a stream that drops is not a damaged video
            while self._reader:
                start, count = time.monotonic(), 0
                for count, decoded in enumerate(self._reader.frames(), 1):  # noqa: B007
                    if stopped_within(start + decoded.position.time - time.monotonic() if self.ends else 0):
                        return
                    if self._is_due():
                        yield decoded.pixels()
                # An address that gives one picture for each request is asked again.
                if count != 1 or not self._reader.is_image_file:
                    return
                self.close()
                if stopped_within(start + 1 / self.rate - time.monotonic()):
                    return
                self.open()

    def close(self) -> None:
        if self._capture is not None:
            self._capture.release()
        if self._reader is not None:
            self._reader.close()
        self._capture = self._reader = None

    def _is_due(self) -> bool:
        """A frame that is late by less than half a period does not delay the next, so the mean rate is the limit."""
        now, period = time.monotonic(), 1 / self._max_fps
        if now < self._due:
            self.skipped += 1
            return False
        self._due = (self._due if now - self._due < period / 2 else now) + period
        return True

    def _check_presence(self) -> None:
        path, label = self._location, self.label
        if not isinstance(path, Path):
            return
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
            present = ", ".join(sorted(map(str, Path("/dev").glob("video[0-9]*")))) or "none"
            name = label.rpartition("@")[2]
            what = f"camera {label}: there is no {path}" if self._index else f"{name}: no such camera or file"
            raise InputError(what + (f". Cameras on this machine: {present}" if sys.platform == "linux" else ""))
        if path.is_char_device() and not os.access(path, os.R_OK | os.W_OK):
            raise InputError(
                f"{path}: permission denied; join its group with `sudo usermod -aG video $USER`, and log in"
            )


def _locate(address: str, label: str) -> int | Path | str:
    if _STREAM.match(address):
        scheme, _, rest = address.partition(":")
        return f"{scheme.lower()}:{rest}"
    if "://" in address:
        raise InputError(f"{label}: a stream's address must start with rtsp://, rtmp://, http:// or https://")
    if not _INDEX.fullmatch(address):
        return Path(address)
    return Path(f"/dev/video{int(address)}") if sys.platform == "linux" else int(address)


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
