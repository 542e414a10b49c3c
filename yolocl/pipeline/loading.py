"""From a model's files to a Runner on a device."""

from __future__ import annotations

from functools import cache

from yolocl.backends.opening import on_first_backend
from yolocl.engine.interface import Backend
from yolocl.formats.model import ModelFiles, read_model
from yolocl.pipeline.batching import suited_batch
from yolocl.pipeline.runner import Runner
from yolocl.plan.precision import precision_named
from yolocl.quantization.calibration import calibration_for
from yolocl.quantization.scales import Quantization
from yolocl.util import arguments
from yolocl.util.arguments import PathArgument, as_path
from yolocl.util.limits import MAX_BATCH, MAX_SIDE

_MOST_THREADS = 4096
_LAST_DEVICE = 99  # a longer number is part of a name


def open_runner(
    files: ModelFiles,
    *,
    size: tuple[int, int] | int | None = None,
    device: str | int | None = None,
    backend: str | None = None,
    precision: str = "fp32",
    batch: int | None = 1,
    resize: str = "darknet",
    threads: int | None = None,
    bundle: PathArgument | None = None,
    calibration: PathArgument | None = None,
) -> Runner:
    """The arguments are those of `yolocl.load`. Without a weights file, the weights are random.

    With `batch=None`, it is the one that suits a job of many pictures.
    """
    if batch is not None:
        batch = arguments.whole_number("batch", batch, 1, MAX_BATCH)
    opencv_resize = arguments.one_of("resize", resize, ("darknet", "opencv")) == "opencv"
    number_format = precision_named(precision)
    if threads is not None:
        threads = arguments.whole_number("threads", threads, 1, _MOST_THREADS)
    if not isinstance(device, str | None):
        device = arguments.whole_number("a device's index", device, 0, _LAST_DEVICE)

    model = read_model(files, None if size is None else arguments.width_and_height("size", size, MAX_SIDE))
    network = model.network
    read_weights = cache(model.read_weights)

    def load(chosen: Backend, is_last: bool) -> Runner:
        # The device comes first, so that nobody is sent to calibrate for a precision that it lacks.
        calibrated = calibration_for(number_format, as_path(calibration, "calibration"), network, files.weights)
        images = batch or suited_batch(chosen, network)
        chosen.accept(network, images)
        weights = read_weights()
        quantization = Quantization(network, weights, calibrated) if calibrated else None
        runner = Runner(files.name, model.names, network, weights, chosen, images, quantization, opencv_resize)
        runner.compile(everything=not is_last)  # now, so that the first call is as quick as the rest
        return runner

    return on_first_backend(load, device, backend, number_format, threads, as_path(bundle, "bundle"))
