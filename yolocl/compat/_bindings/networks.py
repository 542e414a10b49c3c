"""Loading a network, and running it."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence, Sized
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from yolocl.api.model import Model
from yolocl.compat._bindings.c_calls import c_function, store_int
from yolocl.compat._bindings.images import IMAGE, FloatPointer, stretched, view
from yolocl.compat._bindings.reports import Colours, class_colors
from yolocl.compat._devices import numbered_gpu
from yolocl.errors import InputError, ModelError
from yolocl.formats.darknet.data import read_data
from yolocl.formats.darknet.files import read_lines
from yolocl.formats.darknet.names import read_names
from yolocl.graph import reference, resize
from yolocl.graph.layers import Head
from yolocl.graph.network import Floats
from yolocl.pipeline.loading import open_runner
from yolocl.pipeline.runner import Runner
from yolocl.util import arguments
from yolocl.util.limits import MAX_NAMES_BYTES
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


@dataclass(eq=False, repr=False)
class NetworkHandle:
    """What scripts pass around. Like Darknet's, it remembers its last prediction."""

    runner: Runner
    pjreddie_style: bool = False  # for `detect` and `classify`: it came from `load_net`, pjreddie's only loader
    skipped_classes: set[int] = field(default_factory=set)
    latest: Prediction | None = None

    def start(self, x: Floats) -> Prediction:
        self.latest = Prediction(Model(self.runner), x)
        return self.latest

    def planes(self, image: IMAGE) -> Floats:
        planes, channels = view(image), self.runner.network.input_shape.channels
        if len(planes) != channels:
            raise InputError(f"the network takes {channels} channels, and the IMAGE has {len(planes)}")
        return planes


class LoadedNetwork(NamedTuple):
    """AlexeyAB's `load_network` gives these three, and hank-ai's only the first. So the tuple serves as a network."""

    network: NetworkHandle
    class_names: list[str]
    colors: Colours


AnyNetwork = NetworkHandle | LoadedNetwork


class METADATA(NamedTuple):
    classes: int
    names: list[bytes]


def is_metadata(classes: object) -> bool:
    """Scripts also declare the structure themselves."""
    return hasattr(classes, "classes") and hasattr(classes, "names")


def names_in(classes: Any, alternative: Sequence[str] | None) -> Sequence[Any]:
    """From a list of names, or from a METADATA, whose names `alternative` replaces."""
    if is_metadata(classes):
        return [(alternative or classes.names)[index] for index in range(classes.classes)]
    if isinstance(classes, str | bytes) or not isinstance(classes, Sized):
        raise InputError(f"expected a list of class names or what load_meta gives, not {type(classes).__name__}")
    return cast(Sequence[Any], classes)


def handle_of(net: AnyNetwork) -> NetworkHandle:
    handle = net.network if isinstance(net, LoadedNetwork) else net
    if not isinstance(handle, NetworkHandle):
        raise InputError(f"expected the network, which is the first value from load_network, not {type(net).__name__}")
    return handle


@c_function
def set_gpu(index: int) -> None:
    """Chooses the GPU for the networks that are loaded afterwards."""
    global _gpu
    _gpu = arguments.whole_number("the GPU's index", index, -1, _MOST_GPUS)


@c_function
def load_net_custom(cfg: FileName, weights: FileName, clear: int = 0, batch: int = 1) -> NetworkHandle:
    files = locate(os.fsdecode(cfg), os.fsdecode(weights))
    return NetworkHandle(open_runner(files, device=numbered_gpu(_gpu), batch=batch))


@c_function
def load_net(cfg: FileName, weights: FileName, clear: int = 0, batch: int | None = None) -> NetworkHandle:
    handle = load_net_custom(cfg, weights, clear, batch or 1)
    handle.pjreddie_style = batch is None
    return handle


@c_function
def load_meta(data_file: FileName) -> METADATA:
    data = read_data(os.fsdecode(data_file))
    if data.names is None:
        raise ModelError(f"{data.path}: it has no `names=` line; add one that points to the class names")
    names = read_names(data.names)
    classes = data.classes or len(names)
    return METADATA(classes, [name.encode() for name in [*names[:classes], *map(str, range(len(names), classes))]])


def load_network(
    config_file: FileName, data_file: FileName | None, weights: FileName, batch_size: int = 1
) -> LoadedNetwork:
    """hank-ai's never opens `data_file`, and its scripts put a names file or nothing there."""
    names = []
    if data_file and _is_names_file(Path(os.fsdecode(data_file))):
        names = read_names(os.fsdecode(data_file))
    elif data_file:
        names = [name.decode() for name in load_meta(data_file).names]
    handle = load_net_custom(config_file, weights, 0, batch_size)
    names = names or list(handle.runner.names)
    return LoadedNetwork(handle, names, class_colors(names))


def _is_names_file(path: Path) -> bool:
    if (suffix := path.suffix.lower()) in (".names", ".data"):
        return suffix == ".names"
    return not any("=" in line for line in read_lines(path, "data", MAX_NAMES_BYTES))


@c_function
def free_network_ptr(net: AnyNetwork) -> None:
    handle = handle_of(net)
    handle.runner.close()
    handle.latest = None


@c_function
def network_width(net: AnyNetwork) -> int:
    return handle_of(net).runner.size[0]


@c_function
def network_height(net: AnyNetwork) -> int:
    return handle_of(net).runner.size[1]


def network_dimensions(net: AnyNetwork, w: Any = None, h: Any = None, c: Any = None) -> tuple[int, int, int]:
    """Width, height and channels, which also go to the pointers."""
    channels, height, width = handle_of(net).runner.network.input_shape
    for target, value in ((w, width), (h, height), (c, channels)):
        store_int(target, value)
    return width, height, channels


@c_function
def add_skipped_class(net: AnyNetwork, class_to_skip: int) -> None:
    handle_of(net).skipped_classes.add(class_to_skip)


@c_function
def del_skipped_class(net: AnyNetwork, class_to_include: int) -> None:
    handle_of(net).skipped_classes.discard(class_to_include)


@c_function
def clear_skipped_classes(net: AnyNetwork) -> None:
    handle_of(net).skipped_classes.clear()


@c_function
def predict(net: AnyNetwork, data: Any) -> ctypes.Array[ctypes.c_float]:
    """The last layer's output, flat. `data` points to the floats of an input of the network's own size."""
    handle = handle_of(net)
    shape = handle.runner.network.input_shape
    if not isinstance(data, FloatPointer | ctypes.Array):
        raise InputError(f"predict takes a pointer to floats, such as an IMAGE's data, not {type(data).__name__}")
    if isinstance(data, ctypes.Array) and (data._type_ is not ctypes.c_float or len(data) < shape.size):
        raise InputError(f"the network takes an array of {shape.size:,} c_float values: {list(shape)}")
    return _last_output(handle.start(view(IMAGE(*shape[::-1], data)).copy()), handle)


@c_function
def predict_image(net: AnyNetwork, image: IMAGE) -> ctypes.Array[ctypes.c_float]:
    """As `predict`, for an image, which is stretched to the network."""
    handle = handle_of(net)
    return _last_output(handle.start(stretched(handle.planes(image), *handle.runner.size)), handle)


@c_function
def predict_image_letterbox(net: AnyNetwork, image: IMAGE) -> ctypes.Array[ctypes.c_float]:
    handle = handle_of(net)
    return _last_output(handle.start(resize.letterbox(handle.planes(image), *handle.runner.size)), handle)


def _last_output(prediction: Prediction, handle: NetworkHandle) -> ctypes.Array[ctypes.c_float]:
    network = handle.runner.network
    last = network.layers[-1]
    if isinstance(last, Head):
        output = reference.run_layer(last, [prediction.outputs[-1][0]], None)
    else:
        output = (prediction.model.forward(prediction.x[np.newaxis], [-1]) if network.heads else prediction.outputs)[0]
    return (ctypes.c_float * output.size).from_buffer_copy(output.tobytes())
