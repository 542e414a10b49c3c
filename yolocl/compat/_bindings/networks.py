"""Loading a network, and running it."""

from __future__ import annotations

import ctypes
import os
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from yolocl.api.model import Model
from yolocl.compat._bindings.images import IMAGE, stretched, view
from yolocl.compat._bindings.reports import Colours, NamedBox, class_colors, decode_detection
from yolocl.compat._devices import numbered_gpu
from yolocl.errors import InputError, ModelError
from yolocl.formats.darknet.data import read_data
from yolocl.formats.darknet.names import read_names
from yolocl.graph import reference, resize
from yolocl.graph.layers import Head
from yolocl.graph.network import Floats
from yolocl.pipeline.loading import open_runner
from yolocl.pipeline.runner import Runner
from yolocl.util import arguments
from yolocl.zoo.locating import locate

FileName = bytes | str | os.PathLike[str]

_gpu: int | None = None
_MOST_GPUS = 99


@dataclass
class Prediction:
    model: Model
    x: Floats  # [C, H, W]

    @cached_property
    def outputs(self) -> list[Floats]:
        """The heads' inputs, or else the last layer. `detect_image` leaves them on the device, so they are lazy."""
        return self.model.forward(self.x[np.newaxis])


class Network:
    """The handle that scripts pass around. Like Darknet's, it remembers its last prediction."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._latest: Prediction | None = None


class METADATA(NamedTuple):
    classes: int
    names: list[bytes]


def loaded(net: Network) -> Runner:
    if not isinstance(net, Network):
        raise InputError(f"expected the network, which is the first value from load_network, not {type(net).__name__}")
    return net._runner


def latest_outputs(net: Network) -> list[Floats]:
    loaded(net)
    if net._latest is None:
        raise InputError("the network has not run yet; call predict_image first")
    return net._latest.outputs


def set_gpu(index: int) -> None:
    """Chooses the GPU for the networks that are loaded afterwards."""
    global _gpu
    _gpu = arguments.whole_number("the GPU's index", index, -1, _MOST_GPUS)


def load_net_custom(cfg: FileName, weights: FileName, clear: int = 0, batch: int = 1) -> Network:
    return Network(open_runner(locate(os.fsdecode(cfg), os.fsdecode(weights)), device=numbered_gpu(_gpu), batch=batch))


def load_net(cfg: FileName, weights: FileName, clear: int = 0) -> Network:
    return load_net_custom(cfg, weights)


def load_meta(data_file: FileName) -> METADATA:
    data = read_data(os.fsdecode(data_file))
    if data.names is None:
        raise ModelError(f"{data.path}: it has no `names=` line; add one that points to the class names")
    names = read_names(data.names)
    classes = data.classes or len(names)
    return METADATA(classes, [name.encode() for name in [*names[:classes], *map(str, range(len(names), classes))]])


def load_network(
    config_file: FileName, data_file: FileName, weights: FileName, batch_size: int = 1
) -> tuple[Network, list[str], Colours]:
    """The network, its class names, and a colour for each name."""
    names = [name.decode() for name in load_meta(data_file).names]
    return load_net_custom(config_file, weights, 0, batch_size), names, class_colors(names)


def free_network_ptr(net: Network) -> None:
    loaded(net).close()
    net._latest = None


def network_width(net: Network) -> int:
    return loaded(net).size[0]


def network_height(net: Network) -> int:
    return loaded(net).size[1]


def predict_image(net: Network, image: IMAGE) -> ctypes.Array[ctypes.c_float]:
    """The last layer's output, flat. The image is stretched to the network."""
    return _predict(net, stretched(_planes(net, image), *loaded(net).size))


def predict_image_letterbox(net: Network, image: IMAGE) -> ctypes.Array[ctypes.c_float]:
    return _predict(net, resize.letterbox(_planes(net, image), *loaded(net).size))


def detect_image(
    network: Network,
    class_names: list[str],
    image: IMAGE,
    thresh: float = 0.5,
    hier_thresh: float = 0.5,
    nms: float = 0.45,
) -> list[NamedBox[str]]:
    """(name, percentage as text, (centre x, centre y, width, height) in pixels), sorted by that text."""
    model = Model(loaded(network))
    x = stretched(_planes(network, image), *model.size)
    found = model.detect_tensor(x, (image.w, image.h), thresh, nms or 0, "default", letterbox=False)
    network._latest = Prediction(model, x)
    starts, ends = found.xyxy[:, :2], found.xyxy[:, 2:]
    with np.errstate(invalid="ignore"):  # an infinite box has no centre
        boxes = np.hstack([(starts + ends) / 2, ends - starts]).tolist()
    rows = zip(found.class_id.tolist(), found.confidence.tolist(), boxes, strict=True)
    named = [(class_names[index], score, tuple(box)) for index, score, box in rows if index < len(class_names)]
    return sorted(decode_detection(named), key=lambda report: report[1])


def _planes(net: Network, image: IMAGE) -> Floats:
    planes, channels = view(image), loaded(net).network.input_shape.channels
    if len(planes) != channels:
        raise InputError(f"the network takes {channels} channels, and the IMAGE has {len(planes)}")
    return planes


def _predict(net: Network, x: Floats) -> ctypes.Array[ctypes.c_float]:
    model, network = Model(loaded(net)), loaded(net).network
    net._latest = prediction = Prediction(model, x)
    last = network.layers[-1]
    if isinstance(last, Head):
        output = reference.run_layer(last, [prediction.outputs[-1][0]], None)
    else:
        output = (model.forward(x[np.newaxis], [-1]) if network.heads else prediction.outputs)[0]
    return (ctypes.c_float * output.size).from_buffer_copy(output.tobytes())
