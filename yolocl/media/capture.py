"""Opens OpenCV's video readers, with time-outs, and without the chatter in which FFmpeg repeats passwords."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from yolocl.errors import InputError
from yolocl.util.opencv import opencv

OPEN_SECONDS = 10.0
STALL_SECONDS = 5.0

VIDEO_SUFFIXES = frozenset(
    (".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".wmv", ".flv", ".ogv")
)
_SIGNATURE_BYTES = 400
_SIGNATURES = (
    rb"....(ftyp(?!hei|hev|mif1|msf1|avi[fs])|moov|mdat|wide|free|skip)",  # MP4 and QuickTime
    rb"RIFF....AVI ",
    rb"\x1a\x45\xdf\xa3",  # Matroska and WebM
    rb"\0\0\0?\x01",  # an MPEG program stream, or bare H.264
    rb"G.{187}G.{187}G|....G.{191}G.{191}G",  # an MPEG transport stream
    rb"\x30\x26\xb2\x75|FLV\x01|OggS|YUV4MPEG2",
)
_MOST_STREAM_THREADS = 4  # each thread of a decoder holds back one frame


def quiet_opencv() -> Any:
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
    cv2 = opencv()
    getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # it has moved between versions
    return cv2


def looks_like_video(path: Path) -> bool:
    """By content. Raises OSError if the file cannot be read."""
    with path.open("rb") as file:
        start = file.read(_SIGNATURE_BYTES)
    return any(re.match(signature, start, re.DOTALL) for signature in _SIGNATURES)


def open_file(path: Path, label: str) -> Any:
    """Only real videos reach FFmpeg, which would also follow a playlist to other files and addresses."""
    cv2 = quiet_opencv()
    try:
        if not looks_like_video(path):
            raise InputError(f"{label}: not a video in a known format (MP4, MOV, AVI, MKV, WebM, MPEG, WMV, FLV, Ogg)")
        with path.open("rb") as file:
            # OpenCV crashes on a name that is not valid Unicode, and FFmpeg takes `a:b` for an address.
            name = str(path.absolute())
            capture = cv2.VideoCapture(name if name.isprintable() else f"/dev/fd/{file.fileno()}", cv2.CAP_FFMPEG)
    except OSError as error:
        raise InputError(f"{label}: {error.strerror}") from error
    if not capture.isOpened():
        raise InputError(f"{label}: the video is cut short or damaged, or holds no pictures")
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    return capture


def open_address(url: str, label: str) -> Any:
    cv2 = quiet_opencv()
    if not url.isprintable():
        raise InputError(f"{label}: not a possible address")
    settings = (
        *(cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, round(OPEN_SECONDS * 1000)),
        *(cv2.CAP_PROP_READ_TIMEOUT_MSEC, round(STALL_SECONDS * 1000)),
        *(cv2.CAP_PROP_N_THREADS, min(os.cpu_count() or 1, _MOST_STREAM_THREADS)),
    )
    capture = cv2.VideoCapture(url, cv2.CAP_FFMPEG, settings)
    if not capture.isOpened():
        raise InputError(f"{label}: no video there; check the address, the password, and that the server is up")
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    return capture
