"""An image file's format and size, from its first bytes.

OpenCV tells the size only after it has allocated and decoded the pixels, which is too late to refuse a huge image.
Pillow reads the headers, except those of JPEG and PNG. It would parse their metadata too, under Python's lock, and
refuse or warn of faults there that do not matter to OpenCV. It would also refuse some BMPs that OpenCV reads.
"""

from __future__ import annotations

import io
import re
import struct
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

SIGNATURE_BYTES = 32
JPEG_END = b"\xff\xd9"


class Header(NamedTuple):
    width: int
    height: int
    white: int | None = None  # the value of full brightness, where OpenCV would not scale by it
    scan_start: int | None = None  # where the pixels of a JPEG with a single scan begin
    for_opencv: bool = True  # false if OpenCV would misread it
    oddity: str = ""  # why it may be unreadable although it is whole


class Format(NamedTuple):
    name: str
    signature: bytes  # a regular expression
    suffixes: tuple[str, ...]
    read_header: Callable[[bytes], Header]  # raises if the file is cut short or damaged
    plugin: str = ""  # Pillow's class, for the files that OpenCV cannot decode


def find_format(data: bytes) -> Format | None:
    return next((format_ for format_ in FORMATS if re.match(format_.signature, data, re.DOTALL)), None)


def open_with_pillow(plugin: str, data: bytes) -> Any:
    """`Image.open` would also apply Pillow's limit on pixels, which is lower than ours and belongs to the caller."""
    module, _, name = plugin.rpartition(".")
    return getattr(import_module(module), name)(io.BytesIO(data))


def describe_other(data: bytes) -> str | None:
    """What a file is, if it is of a kind that people mistake for a usable image."""
    return next((what for signature, what in _OTHERS if re.match(signature, data, re.DOTALL | re.IGNORECASE)), None)


_JPEG_MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])")  # those that are followed by a length
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_BASELINE, _JPEG_SCAN = 0xC0, 0xDA


def _jpeg(data: bytes) -> Header:
    """Also demands the end marker: some builds of OpenCV fill the rest of a truncated picture with grey."""
    frame, position = None, 2
    while marker := _JPEG_MARKER.search(data, position):
        kind, start = marker[1][0], marker.end()
        if kind in _JPEG_FRAMES and frame is None:
            frame = (kind, *struct.unpack_from(">HHB", data, start + 3))
        if kind == _JPEG_SCAN and frame:
            coding, height, width, components = frame
            data.rindex(JPEG_END, start)
            single_scan = coding == _JPEG_BASELINE and struct.unpack_from("B", data, start + 2)[0] == components
            return Header(width, height, scan_start=start if single_scan else None)
        position = start + struct.unpack_from(">H", data, start)[0]
    raise ValueError("no frame, or no scan")


def _png(data: bytes) -> Header:
    data.rindex(b"IEND")  # without it libpng prints a complaint of its own
    return Header(*struct.unpack_from(">II", data, 16))


def _bmp(data: bytes) -> Header:
    is_os2 = data[14] == 12
    width, height = struct.unpack_from("<HH" if is_os2 else "<ii", data, 18)
    return Header(width, abs(height))


def _by_pillow(plugin: str, data: bytes, *, for_opencv: bool = True) -> Header:
    width, height = open_with_pillow(plugin, data).size
    return Header(width, height, for_opencv=for_opencv)


def _webp(data: bytes) -> Header:
    """OpenCV does not turn it upright if its EXIF has the prefix that a JPEG's has."""
    picture = open_with_pillow(_WEBP, data)
    return Header(picture.width, picture.height, for_opencv=not picture.info.get("exif", b"").startswith(b"Exif\0\0"))


def _tiff(data: bytes) -> Header:
    """From its tags alone, since OpenCV reads some kinds of sample that Pillow cannot open."""
    from PIL import TiffImagePlugin as tiff

    file = io.BytesIO(data)
    tags = tiff.ImageFileDirectory_v2(data[: 16 if b"+" in data[2:4] else 8])
    file.seek(min(tags.next, len(data)))
    tags.load(file)
    compression, bands = tags.get(tiff.COMPRESSION, 1), tags.get(tiff.SAMPLESPERPIXEL, 1)
    bits = max(tags.get(tiff.BITSPERSAMPLE, (1,)))
    oddity = ""
    if bits > 16:
        oddity = "has samples of over 16 bits"
    elif bands > 4:
        oddity = f"has {bands} bands"
    elif compression not in _TIFF_COMPRESSIONS_OF_OPENCV:
        oddity = f"is compressed with {_TIFF_COMPRESSIONS.get(compression, f'method {compression}')}"
    elif bits not in (1, 8, 16):
        oddity = f"has samples of {bits} bits"
    size = int(tags[tiff.IMAGEWIDTH]), int(tags[tiff.IMAGELENGTH])
    return Header(*size, for_opencv=compression in _TIFF_COMPRESSIONS_OF_OPENCV, oddity=oddity)


def _netpbm(data: bytes) -> Header:
    picture = open_with_pillow("PIL.PpmImagePlugin.PpmImageFile", data)
    decoder, _, _, settings = picture.tile[0]
    white = settings[-1] if decoder != "raw" and picture.mode != "1" else 255
    scaled_by_opencv = white in (255, 65535) or (white < 255 and decoder == "ppm_plain")
    return Header(picture.width, picture.height, None if scaled_by_opencv else white)


def _read_by_pillow(name: str, signature: bytes, suffixes: tuple[str, ...], plugin: str, *, for_opencv: bool) -> Format:
    return Format(name, signature, suffixes, partial(_by_pillow, plugin, for_opencv=for_opencv), plugin)


_WEBP = "PIL.WebPImagePlugin.WebPImageFile"
_TIFF_COMPRESSIONS_OF_OPENCV = (1, 2, 3, 4, 5, 6, 7, 8, 32766, 32771, 32773, 32809, 32946, 34676, 34677)
_TIFF_COMPRESSIONS = {
    **dict.fromkeys((33003, 33004, 33005, 34712), "JPEG 2000"),
    **{34887: "LERC", 34925: "LZMA", 50000: "ZSTD", 50001: "WebP", 50002: "JPEG XL", 52546: "JPEG XL"},
}

FORMATS = (
    Format("JPEG", rb"\xff\xd8\xff", (".jpg", ".jpeg", ".jpe", ".jfif"), _jpeg),
    Format("PNG", rb"\x89PNG\r\n\x1a\n", (".png",), _png),
    Format("WebP", rb"RIFF....WEBP", (".webp",), _webp, _WEBP),
    Format("TIFF", rb"II[*+]\0|MM\0[*+]", (".tif", ".tiff"), _tiff, "PIL.TiffImagePlugin.TiffImageFile"),
    Format("BMP", rb"BM.{12}.\0\0\0", (".bmp",), _bmp, "PIL.BmpImagePlugin.BmpImageFile"),
    _read_by_pillow("GIF", rb"GIF8[79]a", (".gif",), "PIL.GifImagePlugin.GifImageFile", for_opencv=True),
    _read_by_pillow(
        "JPEG 2000", rb"\0\0\0\x0cjP  ", (".jp2",), "PIL.Jpeg2KImagePlugin.Jpeg2KImageFile", for_opencv=True
    ),
    Format("Netpbm", rb"P[1-6]\s", (".ppm", ".pgm", ".pbm", ".pnm"), _netpbm),
    _read_by_pillow(
        "AVIF", rb"....ftyp(m[is]f1.{4,16})?avi[fs]", (".avif",), "PIL.AvifImagePlugin.AvifImageFile", for_opencv=False
    ),
    _read_by_pillow(
        "HEIC", rb"....ftyp(hei|hev|m[is]f1)", (".heic", ".heif", ".hif"), "pi_heif.HeifImageFile", for_opencv=False
    ),
)
IMAGE_SUFFIXES = frozenset(suffix for format_ in FORMATS for suffix in format_.suffixes)

_OTHERS = (
    (
        rb"....ftyp|RIFF....AVI |\x1a\x45\xdf\xa3",
        "a video, not an image; it needs `yolocl detect`, or predict in Python",
    ),
    (rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head)", "an HTML page, not an image"),
    (rb"version https://git-lfs", "a Git LFS pointer, not an image; run `git lfs pull`"),
    (rb"%PDF", "a PDF document, not an image"),
)
