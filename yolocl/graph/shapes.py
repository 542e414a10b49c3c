"""The shape of a layer's output, from the shapes of its inputs, and whether those inputs fit together."""

from __future__ import annotations

from collections.abc import Sequence

from yolocl.graph.layers import Blur, Shape, Window


def windowed(source: Shape, channels: int, window: Window, total_padding: int) -> Shape:
    """`total_padding` is that of both sides together, before any dilation."""
    return Shape(
        channels,
        (source.height + total_padding - window.size[0]) // window.stride[0] + 1,
        (source.width + total_padding - window.size[1]) // window.stride[1] + 1,
    )


def blurred(blur: Blur) -> Shape:
    return windowed(blur.source, blur.source.channels, blur.window, 2 * blur.window.before[0])


def windows_touch_input(source: Shape, window: Window, output: Shape) -> bool:
    """Whether every window holds a pixel, and not only padding."""
    axes = zip(source[1:], output[1:], window.size, window.stride, window.before, strict=True)
    return all(before < size and (out - 1) * stride - before < side for side, out, size, stride, before in axes)


def concatenated(sources: Sequence[Shape], groups: int = 1) -> Shape:
    """One of `groups` equal parts of each source, joined along channels."""
    return sources[0]._replace(channels=sum(source.channels for source in sources) // groups)


def upsampled(source: Shape, stride: int) -> Shape:
    return Shape(source.channels, source.height * stride, source.width * stride)


def downsampled(source: Shape, stride: int) -> Shape:
    return Shape(source.channels, source.height // stride, source.width // stride)


def space_to_depth(source: Shape, stride: int) -> Shape:
    return downsampled(source, stride)._replace(channels=source.channels * stride**2)


def depth_to_space(source: Shape, stride: int) -> Shape:
    return upsampled(source, stride)._replace(channels=source.channels // stride**2)


def whole_ratio(first: Shape, second: Shape) -> bool:
    """Whether one feature map is the same whole number of times as high and as wide as the other."""
    small, large = sorted((first[1:], second[1:]))
    ratio = large[0] // small[0]
    return large == (small[0] * ratio, small[1] * ratio)
