"""A convolution as the kernels' Stage struct, and its weights as a matrix. See kernels/nvidia/stage.cl."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.graph.folding import Filters, merge_groups
from yolocl.plan.activations import FUSED_ACTIVATIONS
from yolocl.plan.stages import Conv, Tensor
from yolocl.plan.target import round_up
from yolocl.runtime.structs import Fields, Struct, enum_value
from yolocl.runtime.tuning_format import KernelConfig

CHUNK = 8  # channels in 16 bytes
STEP = 64  # values of depth in one step
MAX_WINDOW = 15
SQUARE = 8  # results along each side of a patch's square
PATCH_CHANNELS = 16  # in one step

STAGE = Struct("nvidia/stage.cl", "Stage")

Halves = NDArray[np.float16]


class TensorCoreTiling(NamedTuple):
    pixels: int
    filters: int
    splits: int = 1
    patches: int = 0  # 1 to load patches instead of im2col

    @property
    def choice(self) -> KernelConfig:
        return tuple(self) if self.patches else self[:3]

    @property
    def step_depth(self) -> int:
        return 9 * PATCH_CHANNELS if self.patches else STEP

    @property
    def step_products(self) -> int:
        return self.pixels * self.filters * self.step_depth

    @property
    def step_bytes(self) -> int:
        """Of weights and of pixels. For patches, see plane_pitch in kernels/nvidia/hopper/patches.cl."""
        patch_pixels = (SQUARE + 2) ** 2 * self.pixels // SQUARE**2 | 4
        pixel_values = patch_pixels * PATCH_CHANNELS if self.patches else self.pixels * STEP
        return 2 * (self.filters * self.step_depth + pixel_values)

    def steps(self, conv: Conv) -> int:
        return -(-conv.source.span * conv.window.taps // self.step_depth)

    def side(self, conv: Conv) -> int:
        """Of the blocks by which pixels are numbered."""
        return SQUARE if self.patches else 2 if conv.pooled else 1

    def image_pixels(self, conv: Conv) -> int:
        return round_up(conv.shape.height, self.side(conv)) * round_up(conv.shape.width, self.side(conv))

    def filter_tiles(self, conv: Conv) -> int:
        return -(-conv.shape.channels // self.filters)

    def tiles(self, conv: Conv, images: int) -> int:
        return -(-images * self.image_pixels(conv) // self.pixels) * self.filter_tiles(conv)


class StagePlacement(NamedTuple):
    """The fields of a Stage that say how it fits into a persistent launch."""

    shape: int = 0
    weights: int = 0
    bias: int = 0
    awaited: int = 0
    steps_per_slot: int = 0


def activation_bits(convs: Iterable[Conv]) -> int:
    return sum({1 << _activation(conv) for conv in convs})


def _activation(conv: Conv) -> int:
    return enum_value(STAGE.file, FUSED_ACTIVATIONS[conv.activation].function.upper())


def stage_fields(conv: Conv, tiling: TensorCoreTiling, placement: StagePlacement, image_stride: int) -> Fields:
    window, (filters, height, width), side = conv.window, conv.shape, tiling.side(conv)
    return {
        **{name: tensor and _view(tensor) for name, tensor in conv.epilogue_tensors.items()},
        **placement._asdict(),
        "source": _view(conv.source),
        "image_stride": image_stride,
        "in_height": conv.source.shape.height,
        "in_width": conv.source.shape.width,
        "channels": conv.source.span,
        "stride_y": window.stride[0],
        "stride_x": window.stride[1],
        "top": window.before[0],
        "left": window.before[1],
        "height": height,
        "width": width,
        "filters": round_up(filters, CHUNK),
        "activation": _activation(conv),
        "slope": FUSED_ACTIVATIONS[conv.activation].slope,
        "window_width": _fast_divisor(window.size[1]),
        "taps": _fast_divisor(window.taps),
        "block": _fast_divisor(max(_block(conv) // CHUNK, 1)),
        "across": _fast_divisor(-(-width // side)),
        "down": _fast_divisor(-(-height // side)),
        "image_pixels": _fast_divisor(tiling.image_pixels(conv)),
        "filter_tiles": _fast_divisor(tiling.filter_tiles(conv)),
        "splits": _fast_divisor(tiling.splits),
        "dilation": _fast_divisor(window.dilation),
        "tile_pixels": tiling.pixels,
        "tile_filters": tiling.filters,
        "steps": tiling.steps(conv),
        "guest": 0,
        "patches": tiling.patches,
    }


def guest_row(number: int, arguments: bytes, groups: int, jobs: int, awaited: int) -> bytes:
    """The Stage of a guest that has so many work-groups and jobs for each image. See kernels/nvidia/guests.cl."""
    one = _fast_divisor(1)
    tiling = {"image_pixels": one, "filter_tiles": one, "tile_pixels": 1, "splits": _fast_divisor(jobs)}
    row = STAGE.pack({**STAGE.zeros, **tiling, "steps": groups, "awaited": awaited, "guest": number})
    assert not any(row[: len(arguments)]), "the arguments reach the fields that the job queue reads"
    return arguments + row[len(arguments) :]


def _view(tensor: Tensor) -> Fields:
    return {"offset": tensor.offset, "pitch": tensor.pitch}


def _fast_divisor(value: int) -> Fields:
    return {"value": value, "inverse": min(2**32 // value, 2**32 - 1)}


def _block(conv: Conv) -> int:
    """Channels in a block."""
    return conv.source.span if conv.source.span % STEP else STEP


def weight_matrix(conv: Conv, tiling: TensorCoreTiling) -> tuple[Halves, NDArray[np.float32]]:
    """The weights as [column, depth], in whole tiles and steps, and the biases by filter."""
    kernel, bias = padded_filters(conv, tiling.filters)
    block = PATCH_CHANNELS if tiling.patches else _block(conv)
    if missing := -kernel.shape[1] % block:  # padding by nothing would still copy
        kernel = np.pad(kernel, ((0, 0), (0, missing), (0, 0), (0, 0)))
    matrix = kernel.reshape(len(bias), -1, block, conv.window.taps).transpose(0, 1, 3, 2).reshape(len(bias), -1)
    return np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % tiling.step_depth))), bias


def padded_filters(conv: Conv, multiple: int) -> tuple[Halves, NDArray[np.float32]]:
    """[column, channel, kh, kw], where column 8j + 2q + e of 32 is filter 8q + 2j + e, and the biases by filter.

    Groups become the blocks of one diagonal.
    """
    kernel, bias = conv.filters()
    kernel, bias = merge_groups(Filters(kernel.reshape(conv.groups, -1, *kernel.shape[1:]), bias), conv.groups)
    padded: NDArray[Any] = np.zeros((round_up(len(bias), multiple), conv.source.span, *conv.window.size), np.float16)
    padded[: len(bias), : kernel.shape[1]] = kernel
    columns = padded.reshape(-1, 4, 4, 2, *padded.shape[1:]).swapaxes(1, 2).reshape(padded.shape)
    return columns, np.pad(bias, (0, len(padded) - len(bias)))
