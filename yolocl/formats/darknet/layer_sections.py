"""Readers of the layers that have neither a window nor boxes."""

from __future__ import annotations

from typing import Literal

from yolocl.formats.darknet.context import Site, describe
from yolocl.formats.darknet.files import excerpt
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


def connected(site: Site) -> Layer:
    return Connected(
        **site.fields(Shape(site.section.integer("output", 1, 1, MAX_CHANNELS), 1, 1)),
        activation=site.activation("logistic"),
        batch_norm=site.section.flag("batch_normalize"),
    )


def batchnorm(site: Site) -> Layer:
    return BatchNorm(**site.fields(site.source))


def activation(site: Site) -> Layer:
    return Activation(**site.fields(site.source), activation=site.activation("linear"))


def identity(site: Site) -> Layer:
    return Identity(**site.fields(site.source))


def route(site: Site) -> Layer:
    inputs = site.earlier_layers("layers")
    groups = site.section.integer("groups", 1, 1, MAX_CHANNELS)
    group_id = site.section.integer("group_id", 0, 0, MAX_CHANNELS)
    if group_id >= groups:
        raise site.error("group_id", f"has groups={groups}, so group_id must be from 0 to {groups - 1}")
    shapes = [site.shape_of(index) for index in inputs]
    for index, shape in zip(inputs, shapes, strict=True):
        if shape.channels % groups:
            raise site.error("groups", f"cannot cut the {shape.channels} channels of layer {index} in {groups} groups")
        if shape[1:] != shapes[0][1:]:
            raise site.size_error(
                "layers",
                f"joins layer {inputs[0]} ({describe(shapes[0])}) and layer {index} ({describe(shape)}), "
                "whose widths and heights must match",
            )
    shape = shapes[0]._replace(channels=sum(shape.channels for shape in shapes) // groups)
    return Route(**site.fields(shape, inputs), groups=groups, group_id=group_id)


def shortcut(site: Site) -> Layer:
    others = site.earlier_layers("from")
    for index in others:
        small, large = sorted((site.source[1:], site.shape_of(index)[1:]))
        ratio = large[0] // small[0]
        if large != (small[0] * ratio, small[1] * ratio):
            raise site.size_error(
                "from",
                f"adds layer {index} ({describe(site.shape_of(index))}) to {describe(site.source)}, "
                "but neither size is a whole multiple of the other",
            )
    kind = site.section.text("weights_type", "none")
    if kind not in _WEIGHTINGS:
        raise site.error("weights_type", f"has weights_type {excerpt(kind)}; use none, per_feature or per_channel")
    normalization = _NORMALIZATIONS.get(site.section.text("weights_normalization", "none"))
    if _WEIGHTINGS[kind] and not normalization:
        raise site.error("weights_normalization", "has weights, and so needs weights_normalization=relu or softmax")
    return Shortcut(
        **site.fields(site.source, (site.index - 1, *others)),
        activation=site.activation("linear"),
        weighting=_WEIGHTINGS[kind],
        normalization=normalization if _WEIGHTINGS[kind] else None,
    )


def scale_channels(site: Site) -> Layer:
    (other,) = site.earlier_layers("from", most=1)
    channels, height, width = site.shape_of(other)
    return _product(site, other, Shape(1, height, width) if site.section.flag("scale_wh") else Shape(channels, 1, 1))


def sam(site: Site) -> Layer:
    (other,) = site.earlier_layers("from", most=1)
    return _product(site, other, site.shape_of(other))


def _product(site: Site, other: int, factor: Shape) -> Layer:
    if site.source != factor:
        raise site.size_error(
            "from", f"needs an input of {describe(factor)} to scale layer {other}, but gets {describe(site.source)}"
        )
    return Product(**site.fields(site.shape_of(other), (site.index - 1, other)), activation=site.activation("linear"))


def upsample(site: Site) -> Layer:
    signed_stride = site.section.integer("stride", 2, -MAX_WINDOW, MAX_WINDOW)
    stride, reverse = abs(signed_stride), signed_stride < 0
    if stride == 0:
        raise site.error("stride", "has a stride of 0; use 2 to double the size")
    channels, height, width = site.source
    if reverse:
        _check_divides(site, stride)
        shape = Shape(channels, height // stride, width // stride)
    else:
        shape = Shape(channels, height * stride, width * stride)
    return Upsample(**site.fields(shape), stride=stride, scale=site.section.real("scale", 1.0), reverse=reverse)


def reorg(site: Site) -> Layer:
    """Both [reorg] and [reorg3d]."""
    stride = site.section.integer("stride", 1, 1, MAX_WINDOW)
    reverse, yolov2 = site.section.flag("reverse"), site.section.name == "reorg"
    channels, height, width = site.source
    block = stride * stride
    if (reverse or yolov2) and channels % block:
        raise site.error("stride", f"has stride={stride}, so its {channels} channels must be a multiple of {block}")
    if reverse:
        shape = Shape(channels // block, height * stride, width * stride)
        return Reorg(**site.fields(shape), stride=stride, kind="depth_to_space")
    _check_divides(site, stride)
    shape = Shape(channels * block, height // stride, width // stride)
    return Reorg(**site.fields(shape), stride=stride, kind="yolov2" if yolov2 else "space_to_depth")


def _check_divides(site: Site, stride: int) -> None:
    if site.source.height % stride or site.source.width % stride:
        raise site.size_error(
            "stride", f"gets {describe(site.source)}, whose width and height must be multiples of {stride}"
        )


def crop(site: Site) -> Layer:
    height = site.section.integer("crop_height", 1, 1, MAX_SIDE)
    width = site.section.integer("crop_width", 1, 1, MAX_SIDE)
    if height > site.source.height or width > site.source.width:
        raise site.size_error("crop_width", f"cannot cut {width}x{height} out of {describe(site.source)}")
    return Crop(**site.fields(Shape(site.source.channels, height, width)), adjust=not site.section.flag("noadjust"))


def softmax(site: Site) -> Layer:
    groups = site.section.integer("groups", 1, 1, MAX_TENSOR_SIZE)
    if site.source.size % groups:
        raise site.error("groups", f"cannot cut its {site.source.size} inputs in {groups} equal groups")
    temperature = site.section.real("temperature", 1.0)
    if temperature < 1e-30:
        raise site.error("temperature", "needs a temperature above 0")
    if groups > 1 and site.section.find("tree"):
        raise site.error("groups", "has both a tree and groups, which is not implemented")
    return Softmax(**site.fields(site.source), groups=groups, temperature=temperature, tree=site.tree(site.source.size))
