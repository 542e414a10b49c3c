"""Reads a .weights file: a header, then float32 blocks whose sizes only the cfg knows."""

from __future__ import annotations

import math
import struct
from itertools import accumulate
from pathlib import Path

import numpy as np

from yolocl.errors import ModelError
from yolocl.formats.darknet.cfg import Cfg
from yolocl.formats.darknet.files import PathLike, decode_text, open_file, warn
from yolocl.formats.darknet.foreign import HEAD_BYTES, describe_foreign, looks_like_cfg
from yolocl.formats.darknet.storage import Storage
from yolocl.graph.layers import Connected, Layer, Local
from yolocl.graph.network import BATCH_NORM_EPSILON, Floats, Norm, Parameters, Weights

SHORT_HEADER = 16  # three version numbers, and a count of images seen in 32 bits
LONG_HEADER = 20  # the count has 64 bits from version 0.2 on
_LARGEST_COUNT = 1 << 28  # the bits of any float but 0 and those below 1e-28 make a larger number
_LAST_VERSION = 1000  # past it, the kernels of connected layers are stored transposed


def weights_size(cfg: Cfg, header: int = LONG_HEADER) -> int:
    """The bytes in a weights file for `cfg`."""
    return header + 4 * sum(storage.count for storage in cfg.storage.values())


def read_weights(path: PathLike, cfg: Cfg) -> Weights:
    """The arrays are views of one buffer, into which the file is read."""
    path = Path(path)
    with open_file(path, "weights") as (file, size):
        header, transposed = _read_header(path, file.read(HEAD_BYTES), size, cfg)
        _check_size(path, size, header, cfg)
        try:
            values = np.empty(weights_size(cfg, 0) // 4, "<f4")
        except MemoryError:
            raise ModelError(f"{path}: not enough memory for its {size:,} bytes; use a smaller model") from None
        file.seek(header)
        if file.readinto(values.data) != values.nbytes:  # type: ignore[attr-defined]
            raise ModelError(f"{path} shrank while it was being read; wait until it is completely written")

    weights: dict[int, Parameters] = {}
    for index, storage in cfg.storage.items():
        layer = cfg.network.layers[index]
        if storage.share_index is not None:
            weights[index] = weights[storage.share_index]
            continue
        if storage.dontload:
            raise ModelError(
                f"{cfg.path}, line {layer.line}: {_name(layer)} has dontload=1, so Darknet runs it untrained; "
                "remove the key if the weights file holds this layer"
            )
        block, values = values[: storage.count], values[storage.count :]
        if not np.isfinite(block).all():
            raise ModelError(
                f"{path}: {_name(layer)} has NaN or infinite weights; "
                "training diverged or the file is damaged, so use an earlier checkpoint"
            )
        if not values.size and not block.any():
            warn(f"{path}: {_name(layer)}, the last in the file, is all zeros; is the download complete?")
        weights[index] = _split(block, layer, storage, transposed)
        if (norm := weights[index].norm) and norm.variance.min() <= -BATCH_NORM_EPSILON:
            raise ModelError(
                f"{path}: {_name(layer)} has a negative variance, so the file is damaged or was not trained with "
                f"{cfg.path.name}, which needs {weights_size(cfg, header):,} bytes (the file has {size:,})"
            )
    return weights


def _name(layer: Layer) -> str:
    return f"layer {layer.index} [{layer.section}]"


def _read_header(path: Path, head: bytes, size: int, cfg: Cfg) -> tuple[int, bool]:
    """The header's length, and whether connected kernels are transposed."""
    if foreign := describe_foreign(head, "weights"):
        raise ModelError(f"{path} {foreign}")
    if looks_like_cfg(decode_text(head)):
        raise ModelError(f"{path} is a cfg file, not a weights file; are the two arguments swapped?")
    if len(head) < SHORT_HEADER:
        raise ModelError(
            f"{path} ends inside its header: it has {size} bytes, and {cfg.path.name} needs {weights_size(cfg):,}; "
            "download it again"
        )
    major, minor = struct.unpack_from("<2i", head)
    if 0 <= major < _LAST_VERSION and 0 <= minor < _LAST_VERSION:
        return _header_length(path, head, size, cfg), False
    # The oldest files have training settings in place of a version. Only the size tells them from other data.
    header = size - weights_size(cfg, 0)
    if header not in (SHORT_HEADER, LONG_HEADER):
        raise ModelError(
            f"{path} is not a Darknet weights file for {cfg.path.name}: it has no known header, and {size:,} bytes "
            f"where {weights_size(cfg):,} are expected; check the path, or download it again"
        )
    return header, max(major, minor) > _LAST_VERSION


def _header_length(path: Path, head: bytes, size: int, cfg: Cfg) -> int:
    """The version says it, but converters from PyTorch write any version with either length."""
    major, minor = struct.unpack_from("<2i", head)
    stated = LONG_HEADER if 10 * major + minor >= 2 else SHORT_HEADER
    # The fifth word tells such a file from one that gained or lost four bytes at its end.
    fifth_word = int.from_bytes(head[SHORT_HEADER:LONG_HEADER], "little")
    apparent = LONG_HEADER if fifth_word < _LARGEST_COUNT else SHORT_HEADER
    if apparent == stated or size != weights_size(cfg, apparent):
        return stated
    warn(
        f"{path}: version {major}.{minor} has a header of {stated} bytes, but only one of {apparent} fits the file's "
        "size, as converters from PyTorch write it. It is read so; Darknet and OpenCV would shift every weight"
    )
    return apparent


def _check_size(path: Path, size: int, header: int, cfg: Cfg) -> None:
    expected = weights_size(cfg, header)
    if size == expected:
        return
    counts = f"{path} has {size:,} bytes, but {cfg.path.name} needs {expected:,}"
    _, height, width = cfg.network.input_shape
    if (width, height) != cfg.written_size and (fixed := _first_layer_tied_to_size(cfg)):
        raise ModelError(
            f"{counts} at {width}x{height}: the weights of {_name(fixed)} fit only the size they were trained at; "
            "leave the size as the cfg has it"
        )
    if size > expected:
        warn(f"{counts}; the extra {size - expected:,} are ignored, as in Darknet. Was it trained with another cfg?")
        return
    ends = accumulate(4 * storage.count for storage in cfg.storage.values())
    unfinished = (index for index, end in zip(cfg.storage, ends, strict=True) if header + end > size)
    place = _name(cfg.network.layers[next(unfinished)]) if size >= header else "the header"
    raise ModelError(f"{counts}: it ends in {place}.\nDownload it again, or use the cfg that it was trained with.")


def _first_layer_tied_to_size(cfg: Cfg) -> Layer | None:
    network = cfg.network
    fixed = (layer for layer in network.layers if isinstance(layer, Connected | Local))
    return next((layer for layer in fixed if network.shape_of(layer.inputs[0]).pixels > 1), None)


def _split(block: Floats, layer: Layer, storage: Storage, transposed: bool) -> Parameters:
    shapes = storage.shapes
    biases, kernel_size = math.prod(shapes.bias), math.prod(shapes.kernel)
    bias, rest = block[:biases], block[biases:]
    if isinstance(layer, Connected):
        kernel, statistics = rest[:kernel_size], rest[kernel_size:]
    else:
        statistics, kernel = np.split(rest, [rest.size - kernel_size])
    if storage.flipped or (transposed and isinstance(layer, Connected)):
        kernel = np.ascontiguousarray(kernel.reshape(-1, biases).T)
    norm = None
    if shapes.norm and storage.dontloadscales:  # what Darknet starts with
        norm = Norm(np.ones_like(bias), np.zeros_like(bias), np.zeros_like(bias))
    elif shapes.norm:
        norm = Norm(*statistics.reshape(3, biases))
    return Parameters(kernel.reshape(shapes.kernel), bias.reshape(shapes.bias), norm)
