"""From a model's files to a Model on a device."""

from __future__ import annotations

import warnings

from yolocl.api.model import Model
from yolocl.backends.fpga.backend import FpgaBackend
from yolocl.backends.opening import open_kernels
from yolocl.engine.kernel_backend import Backend
from yolocl.engine.workspace import check_room
from yolocl.errors import YoloclWarning
from yolocl.formats.darknet.cfg import read_cfg
from yolocl.formats.darknet.names import read_names
from yolocl.formats.darknet.weights import read_weights
from yolocl.graph.network import Network
from yolocl.graph.random_weights import random_weights
from yolocl.pipeline.runner import Runner
from yolocl.plan.planner import make_plan
from yolocl.quantization.calibration import ranges_for
from yolocl.quantization.scales import Quantization
from yolocl.runtime.choice import requested_device
from yolocl.util import arguments
from yolocl.util.limits import MAX_BATCH, MAX_SIDE
from yolocl.zoo.locating import ModelFiles, PathArgument, as_path, locate

_MOST_THREADS = 4096
_LAST_DEVICE = 99  # a longer number is part of a name


def load(
    model: PathArgument | None = None,
    weights: PathArgument | None = None,
    names: PathArgument | None = None,
    *,
    data: PathArgument | None = None,
    size: tuple[int, int] | int | None = None,
    device: str | int | None = None,
    backend: str | None = None,
    precision: str = "fp32",
    batch: int = 1,
    resize: str = "darknet",
    threads: int | None = None,
    bundle: PathArgument | None = None,
    calibration: PathArgument | None = None,
) -> Model:
    """Load a zoo model by name (by default yolov4-tiny), or a cfg with its weights.

    Args:
        model: a zoo name or a .cfg file. With only `weights`, the cfg and names beside them are used.
        weights: a .weights file.
        names: a .names file. Without one, classes are named by their numbers.
        data: a .data file that points to the names.
        size: the (width, height) of the network's input, in place of the cfg's.
        device: "gpu", "cpu", "fpga", an index, part of a name, or "reference". Else YOLOCL_DEVICE, or the fastest.
        backend: the family of kernels. By default the one that suits the device.
        precision: "fp32", which gives Darknet's results, "fp16", or "int8" for an FPGA or the reference.
        batch: how many images run together.
        resize: "darknet", or "opencv" for cv2.resize on the host.
        threads: the most cores to use on a CPU.
        bundle: a folder from `yolocl compile`, so that nothing is compiled. An FPGA board needs one.
        calibration: a file from `yolocl quantize`, which int8 needs.
    """
    files = locate(model, weights, names, data)
    return open_model(
        files,
        size=size,
        device=device,
        backend=backend,
        precision=precision,
        batch=batch,
        resize=resize,
        threads=threads,
        bundle=bundle,
        calibration=calibration,
    )


def open_model(
    files: ModelFiles,
    *,
    size: tuple[int, int] | int | None = None,
    device: str | int | None = None,
    backend: str | None = None,
    precision: str = "fp32",
    batch: int = 1,
    resize: str = "darknet",
    threads: int | None = None,
    bundle: PathArgument | None = None,
    calibration: PathArgument | None = None,
) -> Model:
    """As `load`, but without a weights file the weights are random."""
    batch = arguments.whole_number("batch", batch, 1, MAX_BATCH)
    opencv_resize = arguments.one_of("resize", resize, ("darknet", "opencv")) == "opencv"
    cfg = read_cfg(files.cfg, None if size is None else arguments.width_and_height("size", size, MAX_SIDE))
    names = _class_names(files, cfg.network)
    ranges = ranges_for(precision, as_path(calibration, "calibration"), cfg.network, files.weights)
    kernels = _backend(device, backend, precision, threads, bundle)
    if isinstance(kernels, FpgaBackend):
        kernels.accept(cfg.network)
    elif kernels:  # before the weights, which can take gigabytes themselves
        plan = make_plan(cfg.network, {}, cfg.network.outputs, kernels.target)
        check_room(plan, kernels.context.device, batch, precision == "fp16")
    values = read_weights(files.weights, cfg) if files.weights else random_weights(cfg.network)
    runner = Runner(cfg.network, values, kernels, batch, Quantization(cfg.network, values, ranges) if ranges else None)
    runner.engine()  # compiles now, so that the first call is as quick as the rest
    return Model(files.name, names, runner, opencv_resize)


def _backend(
    device: str | int | None, name: str | None, precision: str, threads: int | None, bundle: PathArgument | None
) -> Backend | FpgaBackend | None:
    if threads is not None:
        threads = arguments.whole_number("threads", threads, 1, _MOST_THREADS)
    if not isinstance(device, str | None):
        device = arguments.whole_number("a device's index", device, 0, _LAST_DEVICE)
    return open_kernels(requested_device(device), name, precision, threads, as_path(bundle, "bundle"))


def _class_names(files: ModelFiles, network: Network) -> list[str]:
    """One for each class of a detector or classifier. A network that gives a map has none."""
    last = network.layers[-1].shape
    classes = max((head.classes for head in network.heads), default=last.channels if last.pixels == 1 else 0)
    names = read_names(files.names) if files.names else []
    if files.names and classes and len(names) != classes:
        outcome = "the rest are named by their numbers" if len(names) < classes else "the extra names are not used"
        message = f"{files.names} has {len(names)} names, and {files.cfg.name} has {classes} classes: {outcome}"
        warnings.warn(message, YoloclWarning, stacklevel=4)
    return [*names[:classes], *map(str, range(len(names), classes))]
