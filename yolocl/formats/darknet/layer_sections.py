"""Readers of the layers that have neither a window nor boxes."""

from __future__ import annotations

from typing import Literal

from yolocl.formats.darknet.context import ParseContext, describe
from yolocl.formats.darknet.files import excerpt
from yolocl.graph import shapes
from yolocl.graph.layers import (
    Activation,
    BatchNorm,
    Connected,
    Crop,
    Identity,
    Layer,
    Product,
    Reorg,
    Route,
    Shape,
    Shortcut,
    Softmax,
    Upsample,
)
from yolocl.util.limits import MAX_CHANNELS, MAX_SIDE, MAX_TENSOR_SIZE, MAX_WINDOW

_WEIGHTINGS: dict[str, Literal["per_feature", "per_channel"] | None] = {
    "none": None,
    "per_feature": "per_feature",
    "per_layer": "per_feature",
    "per_channel": "per_channel",
}
_NORMALIZATIONS: dict[str, Literal["relu", "softmax"]] = {"relu": "relu", "avg_relu": "relu", "softmax": "softmax"}


def connected(context: ParseContext) -> Layer:
    return Connected(
        **context.fields(Shape(context.section.integer("output", 1, 1, MAX_CHANNELS), 1, 1)),
        activation=context.activation("logistic"),
        batch_norm=context.section.flag("batch_normalize"),
    )


def batchnorm(context: ParseContext) -> Layer:
    return BatchNorm(**context.fields(context.source))


def activation(context: ParseContext) -> Layer:
    return Activation(**context.fields(context.source), activation=context.activation("linear"))


def identity(context: ParseContext) -> Layer:
    return Identity(**context.fields(context.source))


def route(context: ParseContext) -> Layer:
    inputs = context.earlier_layers("layers")
    groups = context.section.integer("groups", 1, 1, MAX_CHANNELS)
    group_id = context.section.integer("group_id", 0, 0, MAX_CHANNELS)
    if group_id >= groups:
        raise context.error("group_id", f"has groups={groups}, so group_id must be from 0 to {groups - 1}")
    sources = [context.shape_of(index) for index in inputs]
    for index, shape in zip(inputs, sources, strict=True):
        if shape.channels % groups:
            raise context.error(
                "groups", f"cannot cut the {shape.channels} channels of layer {index} in {groups} groups"
            )
        if shape[1:] != sources[0][1:]:
            raise context.size_error(
                "layers",
                f"joins layer {inputs[0]} ({describe(sources[0])}) and layer {index} ({describe(shape)}), "
                "whose widths and heights must match",
            )
    return Route(**context.fields(shapes.concatenated(sources, groups), inputs), groups=groups, group_id=group_id)


def shortcut(context: ParseContext) -> Layer:
    others = context.earlier_layers("from")
    for index in others:
        if not shapes.whole_ratio(context.source, context.shape_of(index)):
            raise context.size_error(
                "from",
                f"adds layer {index} ({describe(context.shape_of(index))}) to {describe(context.source)}, "
                "but neither size is a whole multiple of the other",
            )
    kind = context.section.text("weights_type", "none")
    if kind not in _WEIGHTINGS:
        raise context.error("weights_type", f"has weights_type {excerpt(kind)}; use none, per_feature or per_channel")
    normalization = _NORMALIZATIONS.get(context.section.text("weights_normalization", "none"))
    if _WEIGHTINGS[kind] and not normalization:
        raise context.error("weights_normalization", "has weights, and so needs weights_normalization=relu or softmax")
    return Shortcut(
        **context.fields(context.source, (context.index - 1, *others)),
        activation=context.activation("linear"),
        weighting=_WEIGHTINGS[kind],
        normalization=normalization if _WEIGHTINGS[kind] else None,
    )


def scale_channels(context: ParseContext) -> Layer:
    (other,) = context.earlier_layers("from", most=1)
    channels, height, width = context.shape_of(other)
    return _product(
        context, other, Shape(1, height, width) if context.section.flag("scale_wh") else Shape(channels, 1, 1)
    )


def sam(context: ParseContext) -> Layer:
    (other,) = context.earlier_layers("from", most=1)
    return _product(context, other, context.shape_of(other))


def _product(context: ParseContext, other: int, factor: Shape) -> Layer:
    if context.source != factor:
        raise context.size_error(
            "from", f"needs an input of {describe(factor)} to scale layer {other}, but gets {describe(context.source)}"
        )
    return Product(
        **context.fields(context.shape_of(other), (context.index - 1, other)), activation=context.activation("linear")
    )


def upsample(context: ParseContext) -> Layer:
    signed_stride = context.section.integer("stride", 2, -MAX_WINDOW, MAX_WINDOW)
    stride, reverse = abs(signed_stride), signed_stride < 0
    if stride == 0:
        raise context.error("stride", "has a stride of 0; use 2 to double the size")
    if reverse:
        _check_divides(context, stride)
    shape = (shapes.downsampled if reverse else shapes.upsampled)(context.source, stride)
    return Upsample(**context.fields(shape), stride=stride, scale=context.section.real("scale", 1.0), reverse=reverse)


def reorg(context: ParseContext) -> Layer:
    """Both [reorg] and [reorg3d]."""
    stride = context.section.integer("stride", 1, 1, MAX_WINDOW)
    reverse, yolov2 = context.section.flag("reverse"), context.section.name == "reorg"
    channels, block = context.source.channels, stride * stride
    if (reverse or yolov2) and channels % block:
        raise context.error("stride", f"has stride={stride}, so its {channels} channels must be a multiple of {block}")
    if reverse:
        shape = shapes.depth_to_space(context.source, stride)
        return Reorg(**context.fields(shape), stride=stride, kind="depth_to_space")
    _check_divides(context, stride)
    shape = shapes.space_to_depth(context.source, stride)
    return Reorg(**context.fields(shape), stride=stride, kind="yolov2" if yolov2 else "space_to_depth")


def _check_divides(context: ParseContext, stride: int) -> None:
    if context.source.height % stride or context.source.width % stride:
        raise context.size_error(
            "stride", f"gets {describe(context.source)}, whose width and height must be multiples of {stride}"
        )


def crop(context: ParseContext) -> Layer:
    height = context.section.integer("crop_height", 1, 1, MAX_SIDE)
    width = context.section.integer("crop_width", 1, 1, MAX_SIDE)
    if height > context.source.height or width > context.source.width:
        raise context.size_error("crop_width", f"cannot cut {width}x{height} out of {describe(context.source)}")
    return Crop(
        **context.fields(Shape(context.source.channels, height, width)), adjust=not context.section.flag("noadjust")
    )


def softmax(context: ParseContext) -> Layer:
    groups = context.section.integer("groups", 1, 1, MAX_TENSOR_SIZE)
    if context.source.size % groups:
        raise context.error("groups", f"cannot cut its {context.source.size} inputs in {groups} equal groups")
    temperature = context.section.real("temperature", 1.0)
    if temperature < 1e-30:
        raise context.error("temperature", "needs a temperature above 0")
    if groups > 1 and context.section.find("tree"):
        raise context.error("groups", "has both a tree and groups, which is not implemented")
    return Softmax(
        **context.fields(context.source), groups=groups, temperature=temperature, tree=context.tree(context.source.size)
    )
