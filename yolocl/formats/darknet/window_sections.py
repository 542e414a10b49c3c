"""Readers of the layers that slide a window over their input."""

from __future__ import annotations

from yolocl.formats.darknet.context import ParseContext
from yolocl.graph import shapes
from yolocl.graph.layers import Blur, ChannelMax, Convolution, Layer, Local, Pair, Pool, Shape, Window
from yolocl.util.limits import MAX_CHANNELS, MAX_WINDOW


def convolutional(context: ParseContext) -> Layer:
    section = context.section
    filters = section.integer("filters", 1, 1, MAX_CHANNELS)
    size = section.integer("size", 1, 1, MAX_WINDOW)
    stride = _strides(context)
    padding = section.integer("padding", 0, 0, MAX_WINDOW)
    if section.flag("pad"):
        padding = size // 2
    dilation = section.integer("dilation", 1, 1, MAX_WINDOW)
    if size == 1:
        dilation = 1
    if dilation > 1 and 2 * padding != size - 1:
        raise context.error("dilation", "is dilated, which works in Darknet only with an odd size and pad=1")
    if (size - 1) * dilation >= MAX_WINDOW:
        raise context.error("dilation", f"has a dilated window wider than the limit of {MAX_WINDOW}")

    groups = section.integer("groups", 1, 0, MAX_CHANNELS) or 1
    activation = context.activation("logistic")
    xnor, binary_output = section.flag("xnor"), section.flag("bin_output")
    if xnor:
        groups = 1  # Darknet ignores the key
        activation = "linear" if binary_output else activation
        if dilation > 1 or stride[0] != stride[1]:
            raise context.error("xnor", "has xnor=1 with dilation or unequal strides, which is not implemented")
    if context.source.channels % groups or filters % groups:
        raise context.error(
            "groups",
            f"has groups={groups}, which must divide its {context.source.channels} inputs and {filters} filters",
        )

    window = Window((size, size), stride, (padding * dilation,) * 2, dilation)
    window, shape, blur = _antialiased(context, filters, window, 2 * padding)
    return Convolution(
        **context.fields(shape),
        window=window,
        groups=groups,
        activation=activation,
        batch_norm=section.flag("batch_normalize") | section.flag("cbn"),
        xnor=xnor,
        blur=blur,
    )


def local(context: ParseContext) -> Layer:
    section = context.section
    filters = section.integer("filters", 1, 1, MAX_CHANNELS)
    size = section.integer("size", 1, 1, MAX_WINDOW)
    stride = section.integer("stride", 1, 1, MAX_WINDOW)
    pad = section.integer("pad", 0, 0, MAX_WINDOW)
    window = Window((size, size), (stride, stride), (pad, pad))
    shape = shapes.windowed(context.source, filters, window, 2 * pad)
    if pad and shape != shapes.windowed(context.source, filters, window, size - 1):
        raise context.error("pad", f"counts pad in pixels, and with size={size} Darknet misreads its input; use pad=0")
    return Local(**context.fields(shape), window=window, activation=context.activation("logistic"))


def maxpool(context: ParseContext) -> Layer:
    window, padding = _pool_window(context)
    channels = context.section.integer("out_channels", 1, 1, MAX_CHANNELS)
    if context.section.flag("maxpool_depth"):
        if channels > context.source.channels:
            raise context.error(
                "out_channels", f"has more out_channels than its {context.source.channels} input channels"
            )
        if context.section.flag("antialiasing"):
            raise context.error("antialiasing", "has antialiasing with maxpool_depth, which is not implemented")
        return ChannelMax(**context.fields(context.source._replace(channels=channels)))
    window, shape, blur = _antialiased(context, context.source.channels, window, padding)
    _check_windows_touch_input(context, window, blur.source if blur else shape)
    return Pool(**context.fields(shape), kind="max", window=window, blur=blur)


def local_avgpool(context: ParseContext) -> Layer:
    window, padding = _pool_window(context)
    shape = shapes.windowed(context.source, context.source.channels, window, padding)
    _check_windows_touch_input(context, window, shape)
    return Pool(**context.fields(shape), kind="mean", window=window)


def avgpool(context: ParseContext) -> Layer:
    channels, height, width = context.source
    return Pool(**context.fields(Shape(channels, 1, 1)), kind="mean", window=Window((height, width)))


def _strides(context: ParseContext) -> Pair:
    stride = context.section.integer("stride", 1, 1, MAX_WINDOW)
    return (
        context.section.integer("stride_y", stride, 1, MAX_WINDOW),
        context.section.integer("stride_x", stride, 1, MAX_WINDOW),
    )


def _pool_window(context: ParseContext) -> tuple[Window, int]:
    """The window, and the padding of both sides together."""
    size = context.section.integer("size", context.section.integer("stride", 1, 1, MAX_WINDOW), 1, MAX_WINDOW)
    padding = context.section.integer("padding", size - 1, 0, MAX_WINDOW)
    return Window((size, size), _strides(context), (padding // 2,) * 2), padding


def _antialiased(
    context: ParseContext, channels: int, window: Window, total_padding: int
) -> tuple[Window, Shape, Blur | None]:
    """The layer's own window, its output's shape, and the blur that takes over its stride, if it has one."""
    mode = context.section.integer("antialiasing", 0, 0, 2)
    if not mode:
        return window, shapes.windowed(context.source, channels, window, total_padding), None
    dense = window._replace(stride=(1, 1))
    unblurred = shapes.windowed(context.source, channels, dense, total_padding)
    context.check_shape(unblurred)
    blur = Blur(Window((3, 3), window.stride, (1, 1)) if mode == 1 else Window((2, 2), window.stride), unblurred)
    return dense, shapes.blurred(blur), blur


def _check_windows_touch_input(context: ParseContext, window: Window, output: Shape) -> None:
    if not shapes.windows_touch_input(context.source, window, output):
        raise context.error("padding", "has so much padding that some windows hold no pixel; use less")
