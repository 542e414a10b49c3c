"""`IMAGE`: planes of RGB floats behind a C pointer, which scripts may fill or build themselves."""

from __future__ import annotations

import ctypes
import math
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolocl.compat._bindings.c_calls import c_function
from yolocl.errors import InputError
from yolocl.graph import resize
from yolocl.graph.network import Floats
from yolocl.media.images import as_frame
from yolocl.util import arguments
from yolocl.util.limits import MAX_CHANNELS, MAX_PIXELS, MAX_TENSOR_SIZE
from yolocl.util.opencv import opencv

FloatPointer = ctypes.POINTER(ctypes.c_float)


class IMAGE(ctypes.Structure):
    _fields_ = (("w", ctypes.c_int), ("h", ctypes.c_int), ("c", ctypes.c_int), ("data", FloatPointer))
    _memory: Floats | None = None  # what `data` points to, in an image that was made here


def view(image: IMAGE, shape: tuple[int, ...] | None = None) -> Floats:
    """The image's own values, not a copy; by default as [C, H, W]."""
    if not isinstance(image, IMAGE):
        raise InputError(f"expected an IMAGE from make_image or load_image, not {type(image).__name__}")
    shape = shape or (image.c, image.h, image.w)
    if not image.data or min(shape) < 1:
        raise InputError("the IMAGE has no pixels; was it freed?")
    memory = image._memory
    own = memory is not None and memory.ctypes.data == ctypes.addressof(image.data.contents)
    if own and memory is not None and memory.size < math.prod(shape):
        raise InputError(f"the IMAGE holds {memory.size:,} values, too few for {list(shape)}")
    return np.ctypeslib.as_array(image.data, shape)


@c_function
def make_image(w: int, h: int, c: int) -> IMAGE:
    width, height = arguments.width_and_height("the image", (w, h), MAX_PIXELS)
    shape = arguments.whole_number("c", c, 1, MAX_CHANNELS), height, width
    if math.prod(shape) > MAX_TENSOR_SIZE:
        raise InputError(f"an image of {w}x{h}x{c} is over the limit of {MAX_TENSOR_SIZE:,} values")
    return _image_of(np.zeros(shape, np.float32))


@c_function
def load_image(path: bytes | str | os.PathLike[str], w: int = 0, h: int = 0, channels: int | None = None) -> IMAGE:
    """In RGB, and stretched to w x h unless one of them is 0. Only hank-ai's has `channels`, and it scales bytes."""
    if not isinstance(path, bytes | str | os.PathLike):
        raise InputError(f"expected an image's path, not {type(path).__name__}; for an RGB array, use array_to_image")
    frame = as_frame(os.fsdecode(path), 3)
    size = arguments.width_and_height("the image", (w, h), MAX_PIXELS) if w and h else None
    if channels is None:
        planes = resize.as_planes(frame)
        return _image_of(stretched(planes, *size) if size else planes)
    if size:
        frame = opencv().resize(frame, size, interpolation=opencv().INTER_LINEAR_EXACT)
    return _image_of(resize.as_planes(as_frame(frame, 1 if channels == 1 else 3)))


def array_to_image(arr: NDArray[Any]) -> tuple[IMAGE, Floats]:
    """From [H, W, C] values of 0 to 255, whose channels stay in their order. With the image come its values, flat."""
    if not isinstance(arr, np.ndarray) or arr.ndim != 3 or not arr.size:
        raise InputError(f"expected an array [H, W, C], not {getattr(arr, 'shape', type(arr).__name__)}")
    image = _image_of(np.divide(arr.transpose(2, 0, 1), 255, dtype=np.float32))
    return image, view(image).reshape(-1)


@c_function
def copy_image_from_bytes(image: IMAGE, data: Any) -> None:
    """`data` is [H, W, C] bytes, or a C pointer to them."""
    planes = view(image)
    if isinstance(data, ctypes.c_char_p | ctypes.c_void_p | ctypes._Pointer) and data:
        data = ctypes.string_at(data, planes.size)
    try:
        values = np.frombuffer(data if isinstance(data, bytes) else memoryview(data).tobytes(), np.uint8)
    except TypeError:
        raise InputError(f"the pixels must be bytes, as from array.tobytes(), not {type(data).__name__}") from None
    if values.size != planes.size:
        raise InputError(
            f"an IMAGE of {image.w}x{image.h}x{image.c} takes {planes.size:,} bytes, not {values.size:,}; "
            "resize the frame to it, and keep it uint8"
        )
    np.divide(values.reshape(image.h, image.w, image.c).transpose(2, 0, 1), np.float32(255), out=planes)


@c_function
def letterbox_image(image: IMAGE, w: int, h: int) -> IMAGE:
    return _image_of(resize.letterbox(view(image), *arguments.width_and_height("the image", (w, h), MAX_PIXELS)))


@c_function
def rgbgr_image(image: IMAGE) -> None:
    """Swaps the first and third channels in place."""
    colours = view(image)[:3]
    colours[:] = colours[::-1].copy()


def stretched(planes: Floats, width: int, height: int) -> Floats:
    """Always a new array."""
    return planes.copy() if planes.shape[1:] == (height, width) else resize.resize(planes, width, height)


def _image_of(planes: Floats) -> IMAGE:
    memory = np.ascontiguousarray(planes, np.float32)
    channels, height, width = memory.shape
    image = IMAGE(width, height, channels, np.ctypeslib.as_ctypes(memory.reshape(-1)))  # `data` keeps it alive
    image._memory = memory
    return image
