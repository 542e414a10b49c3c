"""From a model's files to a Model on a device."""

from __future__ import annotations

from yolocl.api.model import Model
from yolocl.pipeline.loading import open_runner
from yolocl.util import arguments
from yolocl.util.arguments import PathArgument
from yolocl.util.limits import MAX_BATCH
from yolocl.zoo.locating import locate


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
    runner = open_runner(
        files,
        size=size,
        device=device,
        backend=backend,
        precision=precision,
        batch=arguments.whole_number("batch", batch, 1, MAX_BATCH),
        resize=resize,
        threads=threads,
        bundle=bundle,
        calibration=calibration,
    )
    return Model(runner)
