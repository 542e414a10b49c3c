"""Files and arrays to frames, and frames to files. A frame is C-contiguous uint8 [H, W, C]: BGR, grey or BGRA."""

from __future__ import annotations

import io
import os
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias

import numpy as np
from numpy.typing import NDArray

from yolocl.errors import InputError
from yolocl.graph.yuv import YuvFrame
from yolocl.media.headers import (
    FORMATS,
    JPEG_END,
    SIGNATURE_BYTES,
    Format,
    Header,
    describe_other,
    find_format,
    open_with_pillow,
)
from yolocl.util.limits import IMAGE_CHANNELS, MAX_PIXELS
from yolocl.util.opencv import opencv
from yolocl.util.passwords import hide_passwords

if TYPE_CHECKING:
    import PIL.Image

Pixels = NDArray[np.uint8]
ImageLike: TypeAlias = "str | os.PathLike[str] | NDArray[Any] | bytes | BinaryIO | PIL.Image.Image | YuvFrame"

MAX_FILE_BYTES = 2**31 - 1  # the most that OpenCV decodes from memory
MAX_FILE_SIDE = 1_000_000  # likewise, for libpng; OpenCV's own limit is a little higher

_SMALL_FILE = 16 << 20  # bytes, up to which a file is read in one call
_JPEG_MAX_SIDE = 65_500
_JPEG_QUALITY = 92  # outputs/replacing.py knows yolocl's copies by it
_FOLDER = "is a folder, not an image; it needs `yolocl detect`, or predict in Python"

_pillow_locks = [threading.Lock() for _ in range(61)]  # by an image's id, since threads may be given the same one


def as_frame(image: ImageLike, channels: int) -> Pixels:
    """An image of any kind as a frame with 1, 3 or 4 channels. An array that is already right is not copied."""
    if channels not in IMAGE_CHANNELS:
        raise InputError(f"the model takes {channels} channels, and images have 1, 3 or 4; use detect_tensor")
    if isinstance(image, np.ndarray | YuvFrame):
        return _convert_array(np.asarray(image), channels)
    if isinstance(image, str | os.PathLike):
        path = Path(image)
        if isinstance(image, str) and "://" in image and not os.path.exists(path):
            raise InputError(f"{hide_passwords(image)}: this is an address, not a file. Use predict.")
        if isinstance(image, str) and any(wildcard in image for wildcard in "*?") and not os.path.exists(path):
            raise InputError(f"{image}: this is a pattern, not a file. Use predict.")
        return decode_image(read_image_file(path), str(path), channels)
    if _is_pil_image(image):
        return _convert_array(_from_pillow(image), channels)
    data = read_if_open(image)
    if isinstance(data, bytes | bytearray):
        return decode_image(bytes(data), str(getattr(image, "name", "the image's bytes")), channels)
    ways = {"list": "For several images, use detect_batch.", "tuple": "For several images, use detect_batch."}
    ways |= {"generator": "For a stream of images, use detect_stream.", "int": "For a camera, use predict."}
    ways |= {"Tensor": "For a network's input, give its NumPy array to detect_tensor.", "NoneType": "Was it read?"}
    kind = type(image).__name__
    forms = "a path or a uint8 BGR array, a PIL image, a file's bytes or an open file"
    raise InputError(f"an image must be {forms}, not {kind}. {ways.get(kind, '')}".strip())


def read_if_open(image: ImageLike) -> ImageLike:
    """The bytes of an open file or a buffer, which may not hold them for long. Any other image as it is."""
    if isinstance(image, bytearray | memoryview):
        return bytes(image)
    if isinstance(image, io.TextIOBase):
        raise InputError('an image file must be opened in binary mode, with "rb"')
    return image.read() if hasattr(image, "read") else image


def file_name(image: ImageLike) -> str | None:
    """Of a path, an open file, or a PIL image that was read from one."""
    name = image if isinstance(image, str | os.PathLike) else getattr(image, "filename", getattr(image, "name", None))
    return os.fsdecode(name) if name and isinstance(name, str | os.PathLike) else None


def is_one_image(value: object) -> bool:
    """Rather than several, although most kinds of image can be iterated over too."""
    if isinstance(value, np.ndarray):
        return bool(value.dtype != object and value.ndim != 4)
    return (
        isinstance(value, str | bytes | bytearray | memoryview | os.PathLike)
        or hasattr(value, "read")
        or _is_pil_image(value)
    )


def read_image_file(path: Path) -> bytes:
    """The bytes of an image file. Of any other large file, only enough is read to say what it is."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (each call less is one wait less for Python's lock)
            size = os.fstat(file.fileno()).st_size
            start = file.read(size + 1 if SIGNATURE_BYTES < size < _SMALL_FILE else SIGNATURE_BYTES)
            _identify(start, str(path))
            if size > MAX_FILE_BYTES:
                raise InputError(f"{path}: the file is larger than the limit of 2 GiB")
            return start if len(start) == size else start + file.readall()
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {_FOLDER if os.path.isdir(path) else error.strerror}") from error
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
    except ModuleNotFoundError as error:
        raise InputError(f'{source}: HEIC needs an extra: in yolocl\'s folder, run `pip install ".[heic]"`') from error
    except Exception as error:  # Pillow has no one type for a bad file
        raise InputError(f"{source}: {error}" if _is_too_large_for_pillow(error) else damaged) from error
    _check_size(header.width, header.height, source)
    if max(header.width, header.height) > MAX_FILE_SIDE:
        raise InputError(f"{source}: {header.width}x{header.height} has a side over the limit of {MAX_FILE_SIDE:,}")
    pixels = _decode_pixels(data, header, channels) if header.for_opencv else None
    if pixels is not None and not _is_filled_with_grey(pixels, data, header, channels):
        return np.ascontiguousarray(pixels.reshape(*pixels.shape[:2], channels))
    if not format_.plugin:
        raise InputError(damaged)
    try:
        return _convert_array(_from_pillow(open_with_pillow(format_.plugin, data)), channels)
    except Exception as error:
        unreadable = f"{source}: the {format_.name} file {header.oddity}, and cannot be read; convert it to PNG"
        cause = f"{source}: {error}" if _is_too_large_for_pillow(error) else unreadable if header.oddity else damaged
        raise InputError(cause) from error


def decode_jpeg_into(pixels: Pixels, path: str, header: Header) -> bool:
    """Whether `pixels` now hold what `decode_image` would give for this file, whose `header` has been read.

    It spares a copy for the usual JPEG. OpenCV can do that only from a file, and rightly from version 4.11 on:
    4.10 leaves the pixels as they are stored where EXIF turns them on their side.
    """
    cv2 = opencv()
    if header.scan_start is None or not path.isascii() or (cv2.getVersionMajor(), cv2.getVersionMinor()) < (4, 11):
        return False
    pixels[-1, -1] = 128  # if it cannot open the file, it leaves them as they are
    try:
        return cv2.imread(path, pixels, cv2.IMREAD_COLOR) is pixels and not _has_grey_corner(pixels)
    except cv2.error:
        return False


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


def _is_too_large_for_pillow(error: BaseException) -> bool:
    from PIL.Image import DecompressionBombError

    return isinstance(error.__cause__ or error, DecompressionBombError)


def _is_pil_image(value: object) -> bool:
    return "PIL.Image" in sys.modules and isinstance(value, sys.modules["PIL.Image"].Image)


def _from_pillow(picture: Any) -> NDArray[Any]:
    """Upright, as BGR, BGRA or grey."""
    from PIL import Image, ImageOps

    _check_size(picture.width, picture.height, "the PIL image")
    if picture.mode in ("F", "I"):
        raise InputError(f"a PIL image must have 8 or 16 bits, not the mode {picture.mode}")
    try:
        with _pillow_locks[id(picture) % len(_pillow_locks)]:
            picture.load()
        upright = ImageOps.exif_transpose(picture)
        if upright.mode.startswith("I;16"):
            return np.asarray(np.asarray(upright) >> 8, np.uint8)
        if upright.has_transparency_data:
            return np.asarray(upright.convert("RGBA"))[:, :, [2, 1, 0, 3]]
        return np.asarray(upright.convert("RGB"))[:, :, ::-1]
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"the PIL image cannot be read: {error}") from error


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
    if header.scan_start is None or not _has_grey_corner(pixels):
        return False
    # A whole picture never needs the marker, so it decodes alike with filler there.
    again = _decode_pixels(data[: data.index(JPEG_END, header.scan_start)] + bytes(32), header, channels)
    return again is None or not np.array_equal(again, pixels)


def _has_grey_corner(pixels: Pixels) -> bool:
    """Any corner, since EXIF may have moved the last."""
    return any(set(pixels[y, x].reshape(-1).tolist()) == {128} for y in (0, -1) for x in (0, -1))


def _convert_array(array: NDArray[Any], channels: int) -> Pixels:
    if array.dtype != np.uint8:
        hint = "; for a float32 [C, H, W] input, use detect_tensor or forward" if array.dtype.kind == "f" else ""
        raise InputError(f"an image array must be uint8, from 0 to 255, not {array.dtype}{hint}")
    if array.ndim == 2:
        array = array[:, :, np.newaxis]
    if array.ndim != 3 or array.shape[2] not in IMAGE_CHANNELS:
        hint = ". For several images, use detect_batch." if array.ndim == 4 else ""
        shapes = "[H, W] or [H, W, C] with 1, 3 or 4 channels"
        raise InputError(f"an image array must be {shapes}, not {list(array.shape)}{hint}")
    height, width, given = array.shape
    _check_size(width, height, "the image array")
    array = np.ascontiguousarray(array)
    if given == channels:
        return array
    cv2 = opencv()
    spaces = {1: "GRAY", 3: "BGR", 4: "BGRA"}
    converted: Pixels = cv2.cvtColor(array, getattr(cv2, f"COLOR_{spaces[given]}2{spaces[channels]}"))
    return converted.reshape(height, width, channels)
