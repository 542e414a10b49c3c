"""Readers of the layers that slide a window over their input."""

from __future__ import annotations

from yolocl.formats.darknet.context import Site
from yolocl.graph.layers import Blur, ChannelMax, Convolution, Layer, Local, Pair, Pool, Shape, Window
from yolocl.util.limits import MAX_CHANNELS, MAX_WINDOW


def convolutional(site: Site) -> Layer:
    section = site.section
    filters = section.integer("filters", 1, 1, MAX_CHANNELS)
    size = section.integer("size", 1, 1, MAX_WINDOW)
    stride = _strides(site)
    padding = section.integer("padding", 0, 0, MAX_WINDOW)
    if section.flag("pad"):
        padding = size // 2
    dilation = section.integer("dilation", 1, 1, MAX_WINDOW)
    if size == 1:
        dilation = 1
    if dilation > 1 and 2 * padding != size - 1:
        raise site.error("dilation", "is dilated, which works in Darknet only with an odd size and pad=1")
    if (size - 1) * dilation >= MAX_WINDOW:
        raise site.error("dilation", f"has a dilated window wider than the limit of {MAX_WINDOW}")

    groups = section.integer("groups", 1, 0, MAX_CHANNELS) or 1
    activation = site.activation("logistic")
    xnor, binary_output = section.flag("xnor"), section.flag("bin_output")
    if xnor:
        groups = 1  # Darknet ignores the key
        activation = "linear" if binary_output else activation
        if dilation > 1 or stride[0] != stride[1]:
            raise site.error("xnor", "has xnor=1 with dilation or unequal strides, which is not implemented")
    if site.source.channels % groups or filters % groups:
        raise site.error(
            "groups", f"has groups={groups}, which must divide its {site.source.channels} inputs and {filters} filters"
        )

    window = Window((size, size), stride, (padding * dilation,) * 2, dilation)
    window, shape, blur = _antialiased(site, filters, window, 2 * padding)
    return Convolution(
        **site.fields(shape),
        window=window,
        groups=groups,
        activation=activation,
        batch_norm=section.flag("batch_normalize") | section.flag("cbn"),
        xnor=xnor,
        blur=blur,
    )


def local(site: Site) -> Layer:
    section = site.section
    filters = section.integer("filters", 1, 1, MAX_CHANNELS)
    size = section.integer("size", 1, 1, MAX_WINDOW)
    stride = section.integer("stride", 1, 1, MAX_WINDOW)
    pad = section.integer("pad", 0, 0, MAX_WINDOW)
    window = Window((size, size), (stride, stride), (pad, pad))
    shape = _output_shape(site.source, filters, window, 2 * pad)
    if pad and shape != _output_shape(site.source, filters, window, size - 1):
        raise site.error("pad", f"counts pad in pixels, and with size={size} Darknet misreads its input; use pad=0")
    return Local(**site.fields(shape), window=window, activation=site.activation("logistic"))


def maxpool(site: Site) -> Layer:
    window, padding = _pool_window(site)
    channels = site.section.integer("out_channels", 1, 1, MAX_CHANNELS)
    if site.section.flag("maxpool_depth"):
        if channels > site.source.channels:
            raise site.error("out_channels", f"has more out_channels than its {site.source.channels} input channels")
        if site.section.flag("antialiasing"):
            raise site.error("antialiasing", "has antialiasing with maxpool_depth, which is not implemented")
        return ChannelMax(**site.fields(site.source._replace(channels=channels)))
    window, shape, blur = _antialiased(site, site.source.channels, window, padding)
    _check_windows_touch_input(site, window, blur.source if blur else shape)
    return Pool(**site.fields(shape), kind="max", window=window, blur=blur)


def local_avgpool(site: Site) -> Layer:
    window, padding = _pool_window(site)
    shape = _output_shape(site.source, site.source.channels, window, padding)
    _check_windows_touch_input(site, window, shape)
    return Pool(**site.fields(shape), kind="mean", window=window)


def avgpool(site: Site) -> Layer:
    channels, height, width = site.source
    return Pool(**site.fields(Shape(channels, 1, 1)), kind="mean", window=Window((height, width)))


def _strides(site: Site) -> Pair:
    stride = site.section.integer("stride", 1, 1, MAX_WINDOW)
    return (
        site.section.integer("stride_y", stride, 1, MAX_WINDOW),
        site.section.integer("stride_x", stride, 1, MAX_WINDOW),
    )


def _pool_window(site: Site) -> tuple[Window, int]:
    """The window, and the padding of both sides together."""
    size = site.section.integer("size", site.section.integer("stride", 1, 1, MAX_WINDOW), 1, MAX_WINDOW)
    padding = site.section.integer("padding", size - 1, 0, MAX_WINDOW)
    return Window((size, size), _strides(site), (padding // 2,) * 2), padding


def _output_shape(source: Shape, channels: int, window: Window, total_padding: int) -> Shape:
    return Shape(
        channels,
        (source.height + total_padding - window.size[0]) // window.stride[0] + 1,
        (source.width + total_padding - window.size[1]) // window.stride[1] + 1,
    )


def _antialiased(site: Site, channels: int, window: Window, total_padding: int) -> tuple[Window, Shape, Blur | None]:
    """The layer's own window, its output's shape, and the blur that takes over its stride, if it has one."""
    mode = site.section.integer("antialiasing", 0, 0, 2)
    if not mode:
        return window, _output_shape(site.source, channels, window, total_padding), None
    dense = window._replace(stride=(1, 1))
    unblurred = _output_shape(site.source, channels, dense, total_padding)
    site.check_shape(unblurred)
    blur = Window((3, 3), window.stride, (1, 1)) if mode == 1 else Window((2, 2), window.stride)
    return dense, _output_shape(unblurred, channels, blur, 2 * blur.before[0]), Blur(blur, unblurred)


def _check_windows_touch_input(site: Site, window: Window, output: Shape) -> None:
    for axis in (0, 1):
        last_start = (output[axis + 1] - 1) * window.stride[axis] - window.before[axis]
        if window.before[axis] >= window.size[axis] or last_start >= site.source[axis + 1]:
            raise site.error("padding", "has so much padding that some windows hold no pixel; use less")
