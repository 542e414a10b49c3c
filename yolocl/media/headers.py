"""An image file's format and size, from its first bytes.

OpenCV tells the size only after it has allocated and decoded the pixels, which is too late to refuse a huge image.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from typing import NamedTuple

SIGNATURE_BYTES = 32


class Header(NamedTuple):
    width: int
    height: int
    white: int | None = None  # the value of full brightness, where OpenCV would not scale by it
    scan_end: int | None = None  # where the pixels of a JPEG with a single scan end


class Format(NamedTuple):
    name: str
    signature: bytes  # a regular expression
    suffixes: tuple[str, ...]
    read_header: Callable[[bytes], Header]  # raises struct.error or ValueError if the file is cut short or damaged


def find_format(data: bytes) -> Format | None:
    return next((format_ for format_ in FORMATS if re.match(format_.signature, data, re.DOTALL)), None)


def describe_other(data: bytes) -> str | None:
    """What a file is, if it is of a kind that people mistake for a usable image."""
    return next((what for signature, what in _OTHERS if re.match(signature, data, re.DOTALL | re.IGNORECASE)), None)


_JPEG_MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])")  # those that are followed by a length
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_BASELINE, _JPEG_SCAN = 0xC0, 0xDA
_JPEG_END = b"\xff\xd9"


def _jpeg(data: bytes) -> Header:
    """Also demands the end marker: some builds of OpenCV fill the rest of a truncated picture with grey."""
    frame, position = None, 2
    while marker := _JPEG_MARKER.search(data, position):
        kind, start = marker[1][0], marker.end()
        if kind in _JPEG_FRAMES and frame is None:
            frame = (kind, *struct.unpack_from(">HHB", data, start + 3))
        if kind == _JPEG_SCAN and frame:
            coding, height, width, components = frame
            end = data.index(_JPEG_END, start)
            single_scan = coding == _JPEG_BASELINE and struct.unpack_from("B", data, start + 2)[0] == components
            return Header(width, height, scan_end=end if single_scan else None)
        position = start + struct.unpack_from(">H", data, start)[0]
    raise ValueError("no frame, or no scan")


def _png(data: bytes) -> Header:
    data.rindex(b"IEND")  # without it libpng prints a complaint of its own
    return Header(*struct.unpack_from(">II", data, 16))


def _gif(data: bytes) -> Header:
    return Header(*struct.unpack_from("<HH", data, 6))


def _bmp(data: bytes) -> Header:
    os2 = struct.unpack_from("<I", data, 14)[0] == 12
    width, height = struct.unpack_from("<HH" if os2 else "<ii", data, 18)
    return Header(width, abs(height))


def _webp(data: bytes) -> Header:
    if data[12:16] == b"VP8X":
        return Header(int.from_bytes(data[24:27], "little") + 1, int.from_bytes(data[27:30], "little") + 1)
    if data[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return Header((bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1)
    width, height = struct.unpack_from("<HH", data, 26)
    return Header(width & 0x3FFF, height & 0x3FFF)


_TIFF_WIDTH, _TIFF_HEIGHT = 256, 257
_TIFF_INTEGERS = {1: "B", 3: "H", 4: "I", 8: "h", 9: "i", 16: "Q"}


def _tiff(data: bytes) -> Header:
    order = "<" if data.startswith(b"II") else ">"

    def number(code: str, position: int) -> int:
        return int(struct.unpack_from(order + code, data, min(position, len(data)))[0])

    word, count_code = ("Q", "Q") if number("H", 2) == 43 else ("I", "H")  # BigTIFF has wider fields
    word_size = struct.calcsize(order + word)
    directory = number(word, word_size)
    sizes: dict[int, int] = {}
    for index in range(min(number(count_code, directory), 0xFFFF)):
        entry = directory + struct.calcsize(order + count_code) + index * (4 + 2 * word_size)
        tag, code = number("H", entry), _TIFF_INTEGERS.get(number("H", entry + 2))
        if code and tag in (_TIFF_WIDTH, _TIFF_HEIGHT):
            sizes.setdefault(tag, number(code, entry + 4 + word_size))
        if len(sizes) == 2:
            return Header(sizes[_TIFF_WIDTH], sizes[_TIFF_HEIGHT])
    raise ValueError("no size")


def _jpeg_2000(data: bytes) -> Header:
    right, bottom, left, top = struct.unpack_from(">IIII", data, data.index(b"\xff\x4f\xff\x51") + 8)
    return Header(right - left, bottom - top)


def _netpbm(data: bytes) -> Header:
    fields = re.sub(rb"#[^\r\n]*", b" ", data[:4096]).split()
    kind, width, height = fields[:3]
    if kind in (b"P1", b"P4"):
        return Header(int(width), int(height))
    (white,) = map(int, fields[3:4])
    if white < 1:
        raise ValueError("no range")
    scaled_by_opencv = white in (255, 65535) or (white < 255 and kind in (b"P2", b"P3"))
    return Header(int(width), int(height), None if scaled_by_opencv else white)


FORMATS = (
    Format("JPEG", rb"\xff\xd8\xff", (".jpg", ".jpeg", ".jpe", ".jfif"), _jpeg),
    Format("PNG", rb"\x89PNG\r\n\x1a\n", (".png",), _png),
    Format("WebP", rb"RIFF....WEBP", (".webp",), _webp),
    Format("TIFF", rb"II[*+]\0|MM\0[*+]", (".tif", ".tiff"), _tiff),
    Format("BMP", rb"BM.{12}.\0\0\0", (".bmp",), _bmp),
    Format("GIF", rb"GIF8[79]a", (".gif",), _gif),
    Format("JPEG 2000", rb"\0\0\0\x0cjP  ", (".jp2",), _jpeg_2000),
    Format("Netpbm", rb"P[1-6]\s", (".ppm", ".pgm", ".pbm", ".pnm"), _netpbm),
)
IMAGE_SUFFIXES = frozenset(suffix for format_ in FORMATS for suffix in format_.suffixes)

_OTHERS = (
    (rb"....ftyp(hei|hev|mif1|msf1|avi[fs])", "a HEIC or AVIF image; convert it to JPEG or PNG"),
    (rb"....ftyp|RIFF....AVI |\x1a\x45\xdf\xa3", "a video, not an image"),
    (rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head)", "an HTML page, not an image"),
    (rb"version https://git-lfs", "a Git LFS pointer, not an image; run `git lfs pull`"),
    (rb"%PDF", "a PDF document, not an image"),
)
