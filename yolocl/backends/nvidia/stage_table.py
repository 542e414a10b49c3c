"""A convolution as the kernels' Stage struct, and its weights as a matrix. See kernels/nvidia/stage.cl."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.plan.stages import SLOPES, Conv, Tensor
from yolocl.plan.target import round_up

CHUNK = 8  # channels in 16 bytes
STEP = 64  # values of depth in one step
LARGEST_WINDOW = 15

_ACTIVATIONS = {"mish": 1, "swish": 2, "logistic": 3}  # and 0 for those with a slope

Halves = NDArray[np.float16]


class Tiling(NamedTuple):
    pixels: int
    filters: int
    splits: int = 1

    def filter_tiles(self, conv: Conv) -> int:
        return -(-conv.shape.channels // self.filters)

    def tiles(self, conv: Conv, images: int) -> int:
        return -(-images * conv.shape.pixels // self.pixels) * self.filter_tiles(conv)


class Placing(NamedTuple):
    """The last fields of a Stage, which say how it fits into a run of stages."""

    shape: int = 0
    weights: int = 0
    bias: int = 0
    awaited: int = 0
    steps_per_slot: int = 0


def steps_of(conv: Conv) -> int:
    return -(-conv.source.span * conv.window.taps // STEP)


def activation_bits(convs: Iterable[Conv]) -> int:
    return sum({1 << _ACTIVATIONS.get(conv.activation, 0) for conv in convs})


def stage_fields(conv: Conv, tiling: Tiling, placing: Placing, image_stride: int) -> list[int | float]:
    window, (filters, height, width), side = conv.window, conv.shape, 2 if conv.pooled else 1
    views = [_view(tensor) for tensor in (conv.source, conv.output, conv.pooled, conv.upsampled, conv.residual)]
    divisors = [window.size[1], window.taps, max(_block(conv) // CHUNK, 1), width // side, height // side]
    divisors += [conv.shape.pixels, tiling.filter_tiles(conv), tiling.splits]
    return [
        *(field for view in views for field in view),
        *(image_stride, *conv.source.shape[1:], conv.source.span),
        *(*window.stride, *window.before),
        *(height, width, round_up(filters, CHUNK), _ACTIVATIONS.get(conv.activation, 0)),
        SLOPES.get(conv.activation, 0.0),
        *(field for value in divisors for field in (value, min(2**32 // value, 2**32 - 1))),
        *(placing.shape, tiling.pixels, tiling.filters, steps_of(conv), *placing[1:]),
    ]


def as_words(fields: list[int | float]) -> list[int]:
    return [int(np.float32(field).view(np.uint32)) if isinstance(field, float) else field for field in fields]


def _view(tensor: Tensor | None) -> tuple[int, int]:
    return (tensor.offset, tensor.pitch) if tensor else (0, 0)


def _block(conv: Conv) -> int:
    """Channels in a block."""
    return conv.source.span if conv.source.span % STEP else STEP


def weight_matrix(conv: Conv, tile_filters: int) -> tuple[Halves, NDArray[np.float32]]:
    """The weights as [column, depth], in whole tiles and steps, and the biases by filter."""
    kernel, bias = padded_filters(conv, tile_filters)
    matrix = kernel.reshape(len(bias), -1, _block(conv), conv.window.taps).transpose(0, 1, 3, 2).reshape(len(bias), -1)
    return np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % STEP))), bias


def padded_filters(conv: Conv, multiple: int) -> tuple[Halves, NDArray[np.float32]]:
    """[column, channel, kh, kw], where column 8j + 2q + e of 32 is filter 8q + 2j + e, and the biases by filter."""
    kernel, bias = conv.filters()
    padded: NDArray[Any] = np.zeros((round_up(len(bias), multiple), conv.source.span, *conv.window.size), np.float16)
    padded[: len(bias), : kernel.shape[1]] = kernel
    columns = padded.reshape(-1, 4, 4, 2, *padded.shape[1:]).swapaxes(1, 2).reshape(padded.shape)
    return columns, np.pad(bias, (0, len(padded) - len(bias)))
