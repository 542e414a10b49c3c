"""The GPU peer: the same network in PyTorch with cuDNN, with random weights, replayed as a CUDA graph."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from comparison.race import Call
from yolocl.graph import layers
from yolocl.graph.network import Network

_ACTIVATIONS = {
    "leaky": lambda: nn.LeakyReLU(0.1, inplace=True),
    "mish": lambda: nn.Mish(inplace=True),
    "swish": lambda: nn.SiLU(inplace=True),
    "relu": lambda: nn.ReLU(inplace=True),
    "logistic": nn.Sigmoid,
    "linear": nn.Identity,
}


class Darknet(nn.Module):  # type: ignore[misc]
    """From an NCHW batch to the heads' inputs. Batch norm counts as folded into the bias."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.wanted = network.outputs
        self.sources = [layer.inputs for layer in network.layers]
        self.steps = nn.ModuleList(_module(layer, network) for layer in network.layers)

    def forward(self, x: Tensor) -> list[Tensor]:
        outputs: list[Tensor] = []
        for step, sources in zip(self.steps, self.sources):  # noqa: B905 (torch.compile traces plain zip)
            outputs.append(step(*[x if index < 0 else outputs[index] for index in sources]))
        return [outputs[index] for index in self.wanted]


class _Function(nn.Module):  # type: ignore[misc]
    def __init__(self, function: object, *settings: int) -> None:
        super().__init__()
        self.function, self.settings = function, settings

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*self.settings, *inputs)  # type: ignore[operator]


def _module(layer: layers.Layer, network: Network) -> nn.Module:
    source = network.shape_of(layer.inputs[0])
    match layer:
        case layers.Convolution(blur=None, xnor=False) if layer.activation in _ACTIVATIONS:
            size, stride, before, dilation = layer.window
            conv = nn.Conv2d(source.channels, layer.shape.channels, size, stride, before, dilation, layer.groups)
            nn.init.normal_(conv.weight, std=conv.weight[0].numel() ** -0.5)
            nn.init.normal_(conv.bias, std=0.1)
            return nn.Sequential(conv, _ACTIVATIONS[layer.activation]())
        case layers.Pool(kind="max", blur=None):
            side, step, pad = layer.window.size[0], layer.window.stride[0], layer.window.before[0]
            if all((n + 2 * pad - side) // step + 1 == m for n, m in zip(source[1:], layer.shape[1:], strict=True)):
                return nn.MaxPool2d(side, step, pad)
            return nn.Sequential(nn.ConstantPad2d((pad, side - 1 - pad) * 2, -torch.inf), nn.MaxPool2d(side, step))
        case layers.Route():
            return _Function(_route, layer.groups, layer.group_id)
        case layers.Pool(kind="mean") if layer.window.size == source[1:]:
            return _Function(_mean)
        case layers.Shortcut(activation="linear", weighting=None, inputs=(_, _)):
            return _Function(_shortcut)
        case layers.Shortcut(activation="leaky", weighting=None, inputs=(_, _)):
            return _Function(_leaky_shortcut)
        case layers.Product(activation="linear"):
            return _Function(torch.mul)
        case layers.Upsample(reverse=False, scale=1):
            return _Function(_upsample, layer.stride)
        case layers.Reorg(kind="yolov2"):
            return _Function(_space_to_depth, layer.stride)
        case layers.Head() | layers.Identity():
            return nn.Identity()
    raise SystemExit(f"the PyTorch peer has no layer like {layer.index} [{layer.section}]")


def _route(groups: int, group_id: int, *parts: Tensor) -> Tensor:
    chosen = [part.chunk(groups, 1)[group_id] if groups > 1 else part for part in parts]
    return chosen[0] if len(chosen) == 1 else torch.cat(chosen, 1)


def _mean(x: Tensor) -> Tensor:
    return x.mean((2, 3), keepdim=True)


def _shortcut(x: Tensor, other: Tensor) -> Tensor:
    """Darknet adds as many channels as both have."""
    mine, theirs = x.shape[1], other.shape[1]
    if theirs < mine:
        return torch.cat([x[:, :theirs] + other, x[:, theirs:]], 1)
    return x + other[:, :mine]


def _leaky_shortcut(x: Tensor, other: Tensor) -> Tensor:
    return functional.leaky_relu(_shortcut(x, other), 0.1)


def _upsample(stride: int, x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=stride)


def _space_to_depth(r: int, x: Tensor) -> Tensor:
    """Moves as many bytes as Darknet's reorg, in the order that is quickest for PyTorch."""
    n, c, h, w = x.shape
    blocks = x.permute(0, 2, 3, 1).reshape(n, h // r, r, w // r, r, c).transpose(2, 3)
    out = blocks.reshape(n, h // r, w // r, r * r * c).permute(0, 3, 1, 2)
    return out.contiguous() if x.is_contiguous() else out


def torch_call(network: Network, batch: int, *, half: bool, compiled: bool = False) -> Call:
    """Replays the forward pass from an input on the device, and waits. Float32 is true float32, without TF32."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.benchmark_limit = 0  # try every algorithm, not the first ten
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    dtype, layout = (torch.float16, torch.channels_last) if half else (torch.float32, torch.contiguous_format)
    net = Darknet(network).eval().to("cuda", dtype, memory_format=layout)
    x = torch.rand(batch, *network.input_shape).to("cuda", dtype, memory_format=layout)
    if compiled:
        torch.compiler.reset()  # past its recompilation limit, torch.compile would run eagerly
        net = torch.compile(net, fullgraph=True, dynamic=False)
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.no_grad(), torch.cuda.stream(stream):
        for _ in range(3):  # compiles and picks algorithms, which a capture may not do
            net(x)
        with torch.cuda.graph(graph, stream=stream):
            outputs = net(x)

    def call(_keep_alive: object = (net, x, outputs)) -> None:  # a graph holds bare addresses
        graph.replay()
        torch.cuda.synchronize()

    return call


def versions() -> str:
    return f"PyTorch {torch.__version__.split('+')[0]}, cuDNN {torch.backends.cudnn.version()}"
