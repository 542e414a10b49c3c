"""One immutable type for each kind of layer. Pairs are (vertical, horizontal); tensors are [C, H, W]."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

INPUT = -1  # stands for the network's input in `Layer.inputs`

Pair = tuple[int, int]
NmsKind = Literal["default", "greedynms", "diounms"]


class Shape(NamedTuple):
    channels: int
    height: int
    width: int

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def size(self) -> int:
        return self.channels * self.pixels


class Window(NamedTuple):
    """Tap t of output o reads input o * stride - before + t * dilation."""

    size: Pair
    stride: Pair = (1, 1)
    before: Pair = (0, 0)
    dilation: int = 1

    @property
    def taps(self) -> int:
        return self.size[0] * self.size[1]


class Blur(NamedTuple):
    """Antialiasing: the layer runs at stride 1 and gives `source`, then each channel is blurred at the real stride.

    A 3x3 window has the weights [1 2 1] x [1 2 1] / 16 and a 2x2 window is a mean. Padding counts as zero.
    """

    window: Window
    source: Shape


@dataclass(frozen=True)
class Tree:
    """A class hierarchy. Parents come before their children, and a root's parent is -1."""

    parents: tuple[int, ...]
    names: tuple[str, ...]

    @property
    def sibling_runs(self) -> list[tuple[int, int]]:
        """The (start, stop) of each run of consecutive classes with one parent."""
        starts = [i for i, parent in enumerate(self.parents) if i == 0 or parent != self.parents[i - 1]]
        return list(zip(starts, [*starts[1:], len(self.parents)], strict=True))


@dataclass(frozen=True, kw_only=True)
class Layer:
    index: int
    inputs: tuple[int, ...]  # indices of earlier layers, or INPUT
    shape: Shape  # of the output
    section: str = field(default="", compare=False)  # the cfg's name for it, for messages and tables
    line: int = field(default=0, compare=False)


@dataclass(frozen=True, kw_only=True)
class Convolution(Layer):
    window: Window
    groups: int = 1
    activation: str = "linear"
    batch_norm: bool = False
    xnor: bool = False
    blur: Blur | None = None


@dataclass(frozen=True, kw_only=True)
class Connected(Layer):
    activation: str = "linear"
    batch_norm: bool = False


@dataclass(frozen=True, kw_only=True)
class Local(Layer):
    """A convolution with separate weights for each output pixel."""

    window: Window
    activation: str = "linear"


@dataclass(frozen=True, kw_only=True)
class BatchNorm(Layer):
    pass


@dataclass(frozen=True, kw_only=True)
class Pool(Layer):
    """The maximum or mean of the window's pixels inside the image. A global mean is a window as large as the input."""

    kind: Literal["max", "mean"]
    window: Window
    blur: Blur | None = None


@dataclass(frozen=True, kw_only=True)
class ChannelMax(Layer):
    """Output channel g of m is the maximum of input channels g, g + m, ..."""


@dataclass(frozen=True, kw_only=True)
class Route(Layer):
    """Joins part `group_id` of `groups` of each input, along channels."""

    groups: int = 1
    group_id: int = 0


@dataclass(frozen=True, kw_only=True)
class Shortcut(Layer):
    """Adds the other inputs to the first."""

    activation: str = "linear"
    weighting: Literal["per_feature", "per_channel"] | None = None
    normalization: Literal["relu", "softmax"] | None = None


@dataclass(frozen=True, kw_only=True)
class Product(Layer):
    """inputs[0] times inputs[1], which has the output's shape. inputs[0] may be [C, 1, 1] or [1, H, W]."""

    activation: str = "linear"


@dataclass(frozen=True, kw_only=True)
class Upsample(Layer):
    """Nearest neighbour, times `scale`. With `reverse`, the sum of each stride x stride block, times `scale`."""

    stride: int
    scale: float = 1.0
    reverse: bool = False


@dataclass(frozen=True, kw_only=True)
class Reorg(Layer):
    stride: int
    kind: Literal["yolov2", "space_to_depth", "depth_to_space"]


@dataclass(frozen=True, kw_only=True)
class Crop(Layer):
    """The centre of the input; with `adjust`, 2x - 1."""

    adjust: bool


@dataclass(frozen=True, kw_only=True)
class Activation(Layer):
    activation: str


@dataclass(frozen=True, kw_only=True)
class Identity(Layer):
    """Dropout, empty and cost sections."""


@dataclass(frozen=True, kw_only=True)
class Softmax(Layer):
    """Over `groups` equal runs of the flattened input, or over each run of a tree's siblings."""

    groups: int = 1
    temperature: float = 1.0
    tree: Tree | None = None


@dataclass(frozen=True, kw_only=True)
class Head(Layer):
    """Turns its input into boxes."""

    classes: int
    nms_kind: NmsKind = "default"
    nms_beta: float = 0.6


@dataclass(frozen=True, kw_only=True)
class Yolo(Head):
    anchors: tuple[tuple[float, float], ...]  # (width, height) in input pixels, one for each slot: the mask is applied
    scale_xy: float = 1.0
    new_coords: bool = False
    gaussian: bool = False
    point: Literal["center", "left_top", "right_bottom"] = "center"


@dataclass(frozen=True, kw_only=True)
class Region(Head):
    anchors: tuple[tuple[float, float], ...]  # (width, height) in grid cells
    coords: int = 4
    softmax: bool = False
    tree: Tree | None = None


@dataclass(frozen=True, kw_only=True)
class YoloV1(Head):
    """YOLOv1's head."""

    side: int
    boxes: int
    sqrt: bool = False
    softmax: bool = False
