"""The units of execution, and the tensors that they read and write."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from yolocl.graph.folding import Filters
from yolocl.graph.layers import Shape, Tree, Window
from yolocl.graph.network import Floats


@dataclass(eq=False)
class Tensor:
    """A feature map in NHWC order. Element (c, y, x) is at offset + (y * width + x) * pitch + c in an image's arena.

    It owns `span` channels. Those past `shape.channels` are padding, which every writer fills with finite values,
    so that a reader may load whole vectors and weigh the padding with zero.
    """

    shape: Shape
    span: int
    parent: Tensor | None = None  # set if this is a run of another tensor's channels, from `first`
    first: int = 0
    offset: int = 0
    pitch: int = 0
    packing: int = 1  # values in one element of the arena, as 4 bytes in a float. Offset and pitch count values

    @property
    def root(self) -> Tensor:
        tensor = self
        while tensor.parent is not None:
            tensor = tensor.parent
        return tensor


@dataclass(eq=False, kw_only=True)
class Stage:
    """Weights and tables are held as functions, so that planning needs no weights and keeps no copy of them."""

    layer: int  # the layer that it comes from, or the first of them

    OUTPUTS = ("output", "pooled", "upsampled")

    def tensors(self) -> dict[str, Tensor]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}

    @property
    def reads(self) -> list[Tensor]:
        return [tensor for name, tensor in self.tensors().items() if name not in self.OUTPUTS]

    @property
    def writes(self) -> list[Tensor]:
        return [tensor for name, tensor in self.tensors().items() if name in self.OUTPUTS]

    @property
    def flops(self) -> int:
        """Of a direct convolution of one image, counting a multiply-add as two. Other work counts as none."""
        return 0

    @property
    def weight_count(self) -> int:
        """The values in its filters, before any padding."""
        return 0

    @property
    def label(self) -> str:
        return f"{type(self).__name__.removesuffix('Stage').lower()} {describe(self.writes[0].shape)}"


@dataclass(eq=False, kw_only=True)
class Conv(Stage):
    """result = activation(convolution + bias) + residual, written to each of up to three outputs.

    With several groups, each group's channels and filters are whole vectors.
    """

    source: Tensor
    shape: Shape  # of the result
    window: Window
    filters: Callable[[], Filters]
    groups: int = 1
    activation: str = "linear"
    residual: Tensor | None = None
    output: Tensor | None = None
    pooled: Tensor | None = None  # the maximum of each 2x2 block; the result's height and width are even
    upsampled: Tensor | None = None  # each pixel repeated 2x2

    @property
    def epilogue_tensors(self) -> dict[str, Tensor | None]:
        return {"output": self.output, "pooled": self.pooled, "upsampled": self.upsampled, "residual": self.residual}

    @property
    def depth(self) -> int:
        """Input channels of one group."""
        return self.source.shape.channels // self.groups

    @property
    def flops(self) -> int:
        return 2 * self.shape.size * self.depth * self.window.taps

    @property
    def weight_count(self) -> int:
        return self.shape.channels * self.depth * self.window.taps

    @property
    def label(self) -> str:
        extras = {"add": self.residual, "pool": self.pooled, "upsample": self.upsampled}
        fused = "".join(f" +{name}" for name, tensor in extras.items() if tensor)
        return f"conv {describe_window(self.window)} {self.source.shape.channels} > {describe(self.shape)}{fused}"


@dataclass(eq=False, kw_only=True)
class Unary(Stage):
    source: Tensor
    output: Tensor


@dataclass(eq=False, kw_only=True)
class Depthwise(Unary):
    """One filter for each channel."""

    window: Window
    filters: Callable[[], Filters]
    activation: str = "linear"

    @property
    def flops(self) -> int:
        return 2 * self.output.shape.size * self.window.taps

    @property
    def weight_count(self) -> int:
        return self.output.shape.channels * self.window.taps

    @property
    def label(self) -> str:
        return f"depthwise {describe_window(self.window)} {describe(self.output.shape)}"


@dataclass(eq=False, kw_only=True)
class LocalConv(Unary):
    window: Window
    filters: Callable[[], Filters]  # kernel [oh, ow, filters, channels, kh, kw], bias [filters, oh, ow]

    @property
    def flops(self) -> int:
        return 2 * self.output.shape.size * self.source.shape.channels * self.window.taps

    @property
    def weight_count(self) -> int:
        return self.flops // 2


@dataclass(eq=False, kw_only=True)
class Reduce(Unary):
    """Pooling over the window's pixels inside the image."""

    kind: Literal["max", "mean", "sum"]
    window: Window

    @property
    def label(self) -> str:
        return f"{self.kind} pool {describe_window(self.window)} {describe(self.output.shape)}"


@dataclass(eq=False, kw_only=True)
class Copy(Unary):
    """activation(scale * source + shift), each pixel repeated to the output's size. Tensors may be unaligned."""

    scale: float = 1.0
    shift: float = 0.0
    activation: str = "linear"


@dataclass(eq=False, kw_only=True)
class Gather(Unary):
    table: Callable[[], NDArray[np.int32]]  # for each output element [C, H, W], its flat CHW index in the source


@dataclass(eq=False, kw_only=True)
class ChannelMaxStage(Unary):
    pass


@dataclass(eq=False, kw_only=True)
class Normalize(Unary):
    """Darknet's normalize_channels family of activations."""

    kind: str


@dataclass(eq=False, kw_only=True)
class SoftmaxStage(Unary):
    groups: int
    temperature: float
    tree: Tree | None


@dataclass(eq=False, kw_only=True)
class Add(Unary):
    """source + other, where their channels and pixels meet; with factors, f[0] * source + f[1] * other + f[2]."""

    other: Tensor
    factors: Callable[[], Floats] | None = None  # [3, channels]


@dataclass(eq=False, kw_only=True)
class Multiply(Unary):
    """source * other, where `other` may have a single pixel or a single channel."""

    other: Tensor


@dataclass(eq=False, kw_only=True)
class Concat(Stage):
    """Joins tensors along channels. It only exists while planning: it ends as offsets, or as copies."""

    parts: list[Tensor]
    output: Tensor

    @property
    def reads(self) -> list[Tensor]:
        return self.parts


@dataclass(eq=False, kw_only=True)
class Slice(Unary):
    """A run of channels. Like Concat, it only exists while planning."""

    first: int


def describe(shape: Shape) -> str:
    return f"{shape.channels}x{shape.height}x{shape.width}"


def describe_window(window: Window) -> str:
    stride = f"/{max(window.stride)}" if max(window.stride) > 1 else ""
    return f"{window.size[0]}x{window.size[1]}{stride}"
