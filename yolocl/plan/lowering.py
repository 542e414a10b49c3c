"""Expresses each layer as stages, without fusion. Rare layers reuse the common stages wherever they can."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolocl.errors import ModelError
from yolocl.graph import folding, layers, reference
from yolocl.graph.folding import Filters
from yolocl.graph.layers import INPUT, Shape, Window
from yolocl.graph.network import Floats, Network, Weights
from yolocl.plan import stages
from yolocl.plan.activations import FUSED_ACTIVATIONS
from yolocl.plan.stages import Stage, Tensor
from yolocl.plan.target import Target


def lower(
    network: Network, weights: Weights, wanted: Sequence[int], target: Target
) -> tuple[list[Stage], dict[int, Tensor]]:
    """The stages that lead to the `wanted` layers, and the tensor of each layer on the way, INPUT included."""
    needed = set(wanted)
    for layer in reversed(network.layers):
        if layer.index in needed:
            needed.update(layer.inputs)
    found: list[Stage] = []
    tensors = {INPUT: target.tensor(network.input_shape)}
    for layer in network.layers:
        if layer.index in needed:
            lowering = Lowering(layer, weights, target)
            tensors[layer.index] = lowering.run([tensors[index] for index in layer.inputs])
            found += lowering.found
            lowering.found.clear()  # its stages refer to it, and a cycle would keep the weights after `close`
    return found, tensors


class Lowering:
    """Collects the stages of one layer. Each method returns the tensor that holds its result."""

    def __init__(self, layer: layers.Layer, weights: Weights, target: Target, packing: int = 1) -> None:
        self.layer, self.weights, self.target, self.packing = layer, weights, target, packing
        self.found: list[Stage] = []

    def run(self, inputs: list[Tensor]) -> Tensor:
        layer, source, shape = self.layer, inputs[0], self.layer.shape
        match layer:
            case layers.Convolution():
                return self.convolution(layer, source)
            case layers.Connected():
                window = Window(source.shape[1:])
                filters = partial(self.folded, (shape.channels, *source.shape))
                return self.convolve(source, shape, window, 1, filters, layer.activation)
            case layers.BatchNorm():
                return self.convolve(source, shape, Window((1, 1)), shape.channels, self.norm_filters, "linear")
            case layers.Local():
                result = self.emit(stages.LocalConv, shape, source=source, window=layer.window, filters=self.stored)
                return self.activate(result, layer.activation)
            case layers.Pool():
                pooled = layer.blur.source if layer.blur else shape
                result = self.emit(stages.Reduce, pooled, source=source, kind=layer.kind, window=layer.window)
                return self.blur(result, layer.blur)
            case layers.ChannelMax():
                return self.emit(stages.ChannelMaxStage, shape, source=source)
            case layers.Route():
                return self.route(layer, inputs)
            case layers.Shortcut():
                return self.shortcut(layer, inputs)
            case layers.Product():
                result = self.emit(stages.Multiply, shape, source=inputs[1], other=source)
                return self.activate(result, layer.activation)
            case layers.Upsample(reverse=True):
                window = Window((layer.stride, layer.stride), (layer.stride, layer.stride))
                result = self.emit(stages.Reduce, shape, source=source, kind="sum", window=window)
                return result if layer.scale == 1 else self.emit(stages.Copy, shape, source=result, scale=layer.scale)
            case layers.Upsample():
                return self.emit(stages.Copy, shape, source=source, scale=layer.scale)
            case layers.Reorg():
                return self.emit(stages.Gather, shape, source=source, table=partial(_index_table, layer, source.shape))
            case layers.Crop():
                plain = layers.Crop(index=layer.index, inputs=layer.inputs, shape=shape, adjust=False)
                result = self.emit(
                    stages.Gather, shape, source=source, table=partial(_index_table, plain, source.shape)
                )
                return self.emit(stages.Copy, shape, source=result, scale=2.0, shift=-1.0) if layer.adjust else result
            case layers.Activation():
                return self.activate(source, layer.activation)
            case layers.Identity():
                return source
            case layers.Softmax():
                settings = {"groups": layer.groups, "temperature": layer.temperature, "tree": layer.tree}
                return self.emit(stages.SoftmaxStage, shape, source=source, **settings)
            case layers.Yolo():
                sigmoid = self.activate(source, "logistic")
                return self.emit(stages.Add, shape, source=source, other=sigmoid, factors=partial(_yolo_factors, layer))
        raise ModelError(
            f"layer {layer.index} (line {layer.line}): a later layer reads the output of this [{layer.section}], "
            "which is not supported. Route from the layer before it instead."
        )

    def emit(self, kind: Callable[..., Stage], result: Shape, /, **settings: Any) -> Tensor:
        output = self.target.tensor(result, self.packing)
        self.found.append(kind(layer=self.layer.index, output=output, **settings))
        return output

    def activate(self, source: Tensor, activation: str) -> Tensor:
        if activation == "linear":
            return source
        if activation.startswith("normalize_channels"):
            return self.emit(stages.Normalize, source.shape, source=source, kind=activation)
        return self.emit(stages.Copy, source.shape, source=source, activation=activation)

    def stored(self) -> Filters:
        parameters = self.weights[self.layer.index]
        return Filters(parameters.kernel, parameters.bias)

    def folded(self, kernel_shape: tuple[int, ...]) -> Filters:
        parameters = self.weights[self.layer.index]
        return folding.fold(parameters.kernel.reshape(kernel_shape), parameters)

    def norm_filters(self) -> Filters:
        return folding.fold(np.ones((self.layer.shape.channels, 1, 1, 1), np.float32), self.weights[self.layer.index])

    def convolution(self, layer: layers.Convolution, source: Tensor) -> Tensor:
        folded = partial(self.folded, (layer.shape.channels, -1, *layer.window.size))
        if layer.xnor:
            source = self.emit(stages.Copy, source.shape, source=source, activation="binary")
        filters = (lambda: folding.binarize(folded())) if layer.xnor else folded
        shape = layer.blur.source if layer.blur else layer.shape
        result = self.convolve(source, shape, layer.window, layer.groups, filters, layer.activation)
        return self.blur(result, layer.blur)

    def convolve(
        self, source: Tensor, shape: Shape, window: Window, groups: int, filters: Callable[[], Filters], activation: str
    ) -> Tensor:
        fused = activation if activation in FUSED_ACTIVATIONS else "linear"
        common = {"source": source, "window": window, "activation": fused}
        if groups == source.shape.channels == shape.channels:
            result = self.emit(stages.Depthwise, shape, filters=filters, **common)
        else:
            kept = folding.aligned_groups(groups, source.shape.channels, shape.channels, self.target.vector)

            def regrouped() -> Filters:
                kernel, bias = filters()
                return folding.merge_groups(
                    Filters(kernel.reshape(groups, -1, *kernel.shape[1:]), bias), groups // kept
                )

            result = self.emit(stages.Conv, shape, shape=shape, groups=kept, filters=regrouped, **common)
        return result if fused == activation else self.activate(result, activation)

    def blur(self, source: Tensor, blur: layers.Blur | None) -> Tensor:
        if blur is None:
            return source
        filters = partial(folding.blur, blur.window, source.shape.channels)
        return self.emit(stages.Depthwise, self.layer.shape, source=source, window=blur.window, filters=filters)

    def route(self, layer: layers.Route, parts: list[Tensor]) -> Tensor:
        if layer.groups > 1:
            shapes = [part.shape._replace(channels=part.shape.channels // layer.groups) for part in parts]
            parts = [
                self.emit(stages.Slice, shape, source=part, first=shape.channels * layer.group_id)
                for part, shape in zip(parts, shapes, strict=True)
            ]
        return parts[0] if len(parts) == 1 else self.emit(stages.Concat, layer.shape, parts=parts)

    def shortcut(self, layer: layers.Shortcut, inputs: list[Tensor]) -> Tensor:
        def factors(operand: int) -> Floats:
            given = reference.shortcut_factors(layer, self.weights[layer.index])
            ones = np.ones_like(given[0])
            return np.stack([given[0] if operand == 1 else ones, given[operand], 0 * ones])

        total = inputs[0]
        for operand, other in enumerate(inputs[1:], 1):
            weighted = partial(factors, operand) if layer.weighting else None
            total = self.emit(stages.Add, layer.shape, source=total, other=other, factors=weighted)
        return self.activate(total, layer.activation)


def _index_table(layer: layers.Layer, source: Shape) -> NDArray[np.int32]:
    """A layer that only moves values, applied to their indices."""
    indices: NDArray[Any] = np.arange(source.size, dtype=np.int32).reshape(source)
    return np.asarray(reference.run_layer(layer, [indices], None), np.int32)


def _yolo_factors(head: layers.Yolo) -> Floats:
    """A yolo layer's own output, as f[0] * x + f[1] * logistic(x) + f[2] for each channel."""
    factors = np.zeros((3, len(head.anchors), head.shape.channels // len(head.anchors)), np.float32)
    centre, size = ([0, 2], [4, 6]) if head.gaussian else ([0, 1], [2, 3])
    factors[0 if head.new_coords else 1] = 1
    factors[0][:, size], factors[1][:, size] = 1, 0
    factors[:2, :, centre] *= head.scale_xy
    factors[2][:, centre] = (1 - head.scale_xy) / 2
    return factors.reshape(3, -1)
