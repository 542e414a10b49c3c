"""Opens video files and streams with PyAV, and tells a video from its first bytes."""

from __future__ import annotations

import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from yolocl.errors import InputError
from yolocl.util.opencv import opencv

OPEN_SECONDS = 10.0
STALL_SECONDS = 5.0

VIDEO_SUFFIXES = frozenset(
    (".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".wmv", ".flv", ".ogv")
)
# In a folder, a file with one of these counts only if its content is video: `.ts` is also TypeScript.
DOUBTFUL_SUFFIXES = frozenset(
    (
        *(".ts", ".mts", ".m2t", ".vob", ".mod", ".tod", ".asf", ".f4v", ".3g2", ".qt", ".divx", ".mxf"),
        *(".h264", ".264", ".avc", ".hevc", ".h265", ".265", ".m2v", ".m1v", ".ivf", ".y4m"),
    )
)
_SIGNATURE_BYTES = 1024
_SIGNATURES = (
    rb"....(ftyp(?!hei|hev|mif1|msf1|avi[fs])|moov|mdat|wide|free|skip)",  # MP4 and QuickTime
    rb"RIFF....AVI ",
    rb"\x1a\x45\xdf\xa3",  # Matroska and WebM
    rb"\0\0\0?\x01",  # an MPEG program stream, or a bare stream such as H.264
    rb"(?=.*\0).{0,191}?G(.{187}G.{187}G|.{191}G.{191}G)",  # an MPEG transport stream, which may start within a packet
    rb"\x30\x26\xb2\x75|FLV\x01|OggS|YUV4MPEG2|DKIF|\x06\x0e\x2b\x34",
)
# FFmpeg has others too, such as playlists, which would lead it on to other files and addresses.
_FILE_FORMATS = "mov,avi,matroska,mpeg,mpegts,mpegvideo,m4v,h264,hevc,vvc,asf,flv,live_flv,ogg,yuv4mpegpipe,ivf,mxf"
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_HEADER_BYTES = 1 << 16


def pyav() -> Any:
    """The `av` module. OpenCV must be loaded first, or its windows hang on Linux."""
    opencv()
    import av

    return av


def looks_like_video(path: Path) -> bool:
    """By content. Raises OSError if the file cannot be read."""
    with path.open("rb") as file:
        start = file.read(_SIGNATURE_BYTES)
    return any(re.match(signature, start, re.DOTALL) for signature in _SIGNATURES)


def open_container(location: Path | str, label: str) -> Any:
    """A file, or an address. FFmpeg's own errors are dropped, since they repeat an address with its password.

    PyAV's `options` would go to each stream too, and crash it where FFmpeg finds more streams than the header lists.
    """
    av = pyav()
    if isinstance(location, str):
        if location.isprintable():
            with suppress(av.FFmpegError):
                options, timeout = {"rtsp_flags": "prefer_tcp"}, (OPEN_SECONDS, STALL_SECONDS)
                return av.open(location, container_options=options, timeout=timeout, **_lenient_tags(av))
        raise InputError(f"{label}: no video there; check the address, the password, and that the server is up")
    try:
        is_video = looks_like_video(location)
    except OSError as error:
        raise InputError(f"{label}: {error.strerror}") from error
    if not is_video:
        raise InputError(f"{label}: not a video in a known format (MP4, MOV, AVI, MKV, WebM, MPEG, WMV, FLV, Ogg)")
    with suppress(av.FFmpegError):
        options = {"format_whitelist": _FILE_FORMATS}
        return av.open(file_url(location), container_options=options, **_lenient_tags(av))
    raise InputError(f"{label}: the video is cut short or damaged, or holds no pictures")


def _lenient_tags(av: Any) -> dict[str, str]:
    """A title need not be UTF-8. PyAV 19, which needs Python 3.12, accepts that unasked and has dropped this option."""
    return {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}


def file_url(path: Path) -> str:
    """FFmpeg would take a name such as `a:b.mp4` for an address."""
    return f"file:{path.absolute()}"


def is_cut_short(path: Path) -> bool:
    """Whether the container promises more bytes than there are. FFmpeg reads such a file to its end without a word."""
    try:
        with path.open("rb") as file:
            size = path.stat().st_size
            return size < _stated_size(file, size)
    except (OSError, struct.error):
        return True


def _stated_size(file: BinaryIO, size: int) -> float:
    """0 if it states none, as when it was written to a pipe."""
    start = file.read(_HEADER_BYTES)
    if start.startswith(b"RIFF"):
        return _riff_size(file)
    if start.startswith(b"\x1a\x45\xdf\xa3"):  # the segment's length has 8 bytes, all ones if it is unknown
        return int.from_bytes(start[:128].partition(b"\x18\x53\x80\x67\x01")[2][:7], "big") % (2**56 - 1)
    if start.startswith(b"FLV") and (at := start.find(b"\0\x08filesize\0")) > 0:
        return float(struct.unpack_from(">d", start, at + 11)[0])
    if start.startswith(b"\x30\x26\xb2\x75") and (at := start.find(_ASF_FILE_PROPERTIES)) > 0:
        broadcast = struct.unpack_from("<I", start, at + 88)[0] & 1
        return 0 if broadcast else int(struct.unpack_from("<Q", start, at + 40)[0])
    position = 0
    while start[4:8] == b"ftyp" and position + 16 <= size:
        file.seek(position)
        length, kind, long_length = struct.unpack(">I4sQ", file.read(16))
        length = long_length if length == 1 else length
        if length < 8 or not kind.isalnum():
            break
        position += length
    return position


def _riff_size(file: BinaryIO) -> int:
    """An AVI of over 1 GB is a series of chunks, each with a length of its own."""
    end = file.seek(0)
    while (header := file.read(8)).startswith(b"RIFF") and (length := struct.unpack("<4xI", header)[0] % 0xFFFFFFFF):
        end = file.tell() + length
        file.seek(end + end % 2)
    return end
