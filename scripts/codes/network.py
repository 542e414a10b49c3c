"""A cfg in YOLOv2's manner as a PyTorch module, and its parameters as a Darknet weights file."""

from __future__ import annotations

import struct

import torch
from torch import Tensor, nn

from yolocl.graph.layers import INPUT, Convolution, Layer, Pool, Region, Reorg, Route
from yolocl.graph.network import BATCH_NORM_EPSILON, Network

_FIRST_OBJECTNESS = -5.0  # as a logit: nearly every cell is empty


class TorchNetwork(nn.Module):
    """Gives the input of the region head."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        *self.layers, head = network.layers
        if not isinstance(head, Region):
            raise ValueError("the last layer must be [region]")
        self.head = head
        self.blocks = nn.ModuleList(_block(layer, network.shape_of(layer.inputs[0]).channels) for layer in self.layers)
        with torch.no_grad():
            last = self.blocks[-1][0]
            last.weight.mul_(0.1)
            last.bias.zero_().view(len(head.anchors), -1)[:, 4] = _FIRST_OBJECTNESS

    def forward(self, x: Tensor) -> Tensor:
        outputs = {INPUT: x}
        for layer, block in zip(self.layers, self.blocks, strict=True):
            inputs = [outputs[index] for index in layer.inputs]
            x = outputs[layer.index] = block(torch.cat(inputs, 1) if len(inputs) > 1 else inputs[0])
        return x

    def darknet_weights(self, seen: int) -> bytes:
        values = []
        for layer, block in zip(self.layers, self.blocks, strict=True):
            if isinstance(layer, Convolution) and layer.batch_norm:
                norm = block[1]
                values += [norm.bias, norm.weight, norm.running_mean, norm.running_var, block[0].weight]
            elif isinstance(layer, Convolution):
                values += [block[0].bias, block[0].weight]
        floats = torch.cat([value.detach().flatten() for value in values]).cpu().numpy().astype("<f4")
        return struct.pack("<3iQ", 0, 2, 5, seen) + bytes(floats.tobytes())


class _Reorg(nn.Module):
    """YOLOv2's permutation, which is not space-to-depth."""

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, x: Tensor) -> Tensor:
        (batch, channels, height, width), r = x.shape, self.stride
        x = x.reshape(batch, channels // r**2, height, r, width, r).permute(0, 3, 5, 1, 2, 4)
        return x.reshape(batch, channels * r**2, height // r, width // r).contiguous(memory_format=torch.channels_last)


def _block(layer: Layer, channels: int) -> nn.Module:
    match layer:
        case Convolution(window=window, batch_norm=normed, activation="leaky" | "linear", groups=1):
            filters = layer.shape.channels
            return nn.Sequential(
                nn.Conv2d(channels, filters, window.size, window.stride, window.before, bias=not normed),
                nn.BatchNorm2d(filters, BATCH_NORM_EPSILON) if normed else nn.Identity(),
                nn.LeakyReLU(0.1, inplace=True) if layer.activation == "leaky" else nn.Identity(),
            )
        case Pool(kind="max", window=window):
            return nn.MaxPool2d(window.size, window.stride, window.before)
        case Reorg(kind="yolov2"):
            return _Reorg(layer.stride)
        case Route(groups=1):
            return nn.Identity()
    raise ValueError(f"layer {layer.index}, {layer.section}, cannot be trained here")
