"""Files and arrays to frames, and frames to files. A frame is C-contiguous uint8 [H, W, C]: BGR, grey or BGRA."""

from __future__ import annotations

import os
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolocl.errors import InputError
from yolocl.media.headers import FORMATS, SIGNATURE_BYTES, Format, Header, describe_other, find_format
from yolocl.util.limits import IMAGE_CHANNELS, MAX_PIXELS
from yolocl.util.opencv import opencv
from yolocl.util.passwords import hide_passwords

Pixels = NDArray[np.uint8]
ImageLike = str | os.PathLike[str] | NDArray[Any]

MAX_FILE_BYTES = 2**31 - 1  # the most that OpenCV decodes from memory
MAX_FILE_SIDE = 1_000_000  # likewise, for libpng; OpenCV's own limit is a little higher

_JPEG_MAX_SIDE = 65_500
_JPEG_QUALITY = 92


def as_frame(image: ImageLike, channels: int) -> Pixels:
    """A path or an array as a frame with 1, 3 or 4 channels. An array that is already right is not copied."""
    if channels not in IMAGE_CHANNELS:
        raise InputError(f"the model takes {channels} channels, and images have 1, 3 or 4; use detect_tensor")
    if isinstance(image, np.ndarray):
        return _convert_array(np.asarray(image), channels)
    if isinstance(image, str | os.PathLike):
        path = Path(image)
        if isinstance(image, str) and "://" in image and not os.path.exists(path):
            raise InputError(f"{hide_passwords(image)}: this is an address, not a file; download the image first")
        return decode_image(read_image_file(path), str(path), channels)
    raise InputError(f"an image must be a path or a uint8 BGR array, not {type(image).__name__}")


def read_image_file(path: Path) -> bytes:
    """The bytes of an image file. Of any other file, only enough is read to say what it is."""
    try:
        with path.open("rb") as file:
            start = file.read(SIGNATURE_BYTES)
            _identify(start, str(path))
            if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                raise InputError(f"{path}: the file is larger than the limit of 2 GiB")
            return start + file.read()
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {'is a folder, not an image' if os.path.isdir(path) else error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{str(path)!r} is not a possible file name") from error


def decode_image(data: bytes, source: str, channels: int) -> Pixels:
    """Decodes as `cv2.imread` does, and so as Darknet does: upright, and in 8 bits. Only 4 channels keep alpha."""
    if channels == 4:
        return _with_alpha(data, decode_image(data, source, 3))
    format_ = _identify(data, source)
    damaged = f"{source}: the {format_.name} file is cut short or damaged"
    try:
        header = format_.read_header(data)
    except (struct.error, ValueError) as error:
        raise InputError(damaged) from error
    _check_size(header.width, header.height, source)
    if max(header.width, header.height) > MAX_FILE_SIDE:
        raise InputError(f"{source}: {header.width}x{header.height} has a side over the limit of {MAX_FILE_SIDE:,}")
    pixels = _decode_pixels(data, header, channels)
    if pixels is None or _is_filled_with_grey(pixels, data, header, channels):
        raise InputError(damaged + (", or has samples of over 16 bits" if format_.name == "TIFF" else ""))
    return np.ascontiguousarray(pixels.reshape(*pixels.shape[:2], channels))


def encode_image(frame: Pixels, suffix: str) -> bytes:
    """The bytes of a file with this suffix, which `writable_suffix` chose."""
    cv2 = opencv()
    options = [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY] if suffix.lower() in (".jpg", ".jpeg") else []
    _, data = cv2.imencode(suffix, frame, options)
    return bytes(data)


def writable_suffix(frame: Pixels, wanted: str) -> str:
    """`wanted` if it is JPEG's or PNG's, which every viewer opens, else JPEG's. PNG's if JPEG cannot hold the frame."""
    if max(frame.shape[:2]) > _JPEG_MAX_SIDE:
        return ".png"
    return wanted if wanted.lower() in (".jpg", ".jpeg", ".png") else ".jpg"


def scale_frame(frame: Pixels, width: int, height: int) -> Pixels:
    scaled: Pixels = opencv().resize(frame, (width, height))
    return scaled.reshape(height, width, frame.shape[2])


def _identify(data: bytes, source: str) -> Format:
    if format_ := find_format(data):
        return format_
    if not data:
        raise InputError(f"{source}: the file is empty")
    if other := describe_other(data):
        raise InputError(f"{source}: this is {other}")
    raise InputError(f"{source}: not an image in a known format ({', '.join(format_.name for format_ in FORMATS)})")


def _check_size(width: int, height: int, source: str) -> None:
    if width < 1 or height < 1:
        raise InputError(f"{source}: {width}x{height} has no pixels")
    if width * height > MAX_PIXELS:
        raise InputError(f"{source}: {width}x{height} is over the limit of {MAX_PIXELS:,} pixels; scale it down")


def _decode_pixels(data: bytes, header: Header, channels: int) -> Pixels | None:
    cv2 = opencv()
    flags = cv2.IMREAD_COLOR if channels == 3 else cv2.IMREAD_GRAYSCALE
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags | (cv2.IMREAD_ANYDEPTH if header.white else 0))
    except cv2.error:
        return None
    if pixels is not None and header.white:
        pixels = cv2.convertScaleAbs(pixels, alpha=255 / header.white)
    return pixels  # type: ignore[no-any-return]


def _with_alpha(data: bytes, colour: Pixels) -> Pixels:
    """`colour` is the file's pixels without alpha. If the file has none, they are opaque."""
    cv2 = opencv()
    stored = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if stored is None or stored.shape[2:] != (4,) or stored.dtype not in (np.uint8, np.uint16):
        return _convert_array(colour, 4)
    pixels: Pixels = (stored >> 8 * (stored.itemsize - 1)).astype(np.uint8)
    return pixels


def _is_filled_with_grey(pixels: Pixels, data: bytes, header: Header, channels: int) -> bool:
    """Whether a JPEG's end marker came too early, after which libjpeg makes the rest of the picture grey."""
    corners = pixels[[0, 0, -1, -1], [0, -1, 0, -1]].reshape(4, -1)  # EXIF may have moved the last one
    if header.scan_end is None or not (corners == 128).all(axis=1).any():
        return False
    # A whole picture never needs the marker, so it decodes alike with filler there.
    again = _decode_pixels(data[: header.scan_end] + bytes(32), header, channels)
    return again is None or not np.array_equal(again, pixels)


def _convert_array(array: NDArray[Any], channels: int) -> Pixels:
    if array.dtype != np.uint8:
        hint = "; for a float32 [C, H, W] input, use detect_tensor or forward" if array.dtype.kind == "f" else ""
        raise InputError(f"an image array must be uint8, from 0 to 255, not {array.dtype}{hint}")
    if array.ndim == 2:
        array = array[:, :, np.newaxis]
    if array.ndim != 3 or array.shape[2] not in IMAGE_CHANNELS:
        raise InputError(f"an image array must be [H, W] or [H, W, C] with 1, 3 or 4 channels, not {list(array.shape)}")
    height, width, given = array.shape
    _check_size(width, height, "the image array")
    array = np.ascontiguousarray(array)
    if given == channels:
        return array
    cv2 = opencv()
    spaces = {1: "GRAY", 3: "BGR", 4: "BGRA"}
    converted: Pixels = cv2.cvtColor(array, getattr(cv2, f"COLOR_{spaces[given]}2{spaces[channels]}"))
    return converted.reshape(height, width, channels)
