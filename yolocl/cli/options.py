"""The options that choose a model and a device, and the types of arguments."""

from __future__ import annotations

import argparse
import math
import re
from collections.abc import Sequence
from pathlib import Path

from yolocl.formats.model import ModelFiles
from yolocl.pipeline.loading import open_runner
from yolocl.pipeline.runner import Runner
from yolocl.pipeline.sources import Source
from yolocl.plan.precision import PRECISIONS
from yolocl.util.limits import MAX_BATCH
from yolocl.zoo.locating import locate
from yolocl.zoo.manifest import DEFAULT_MODEL

_MANY_PICTURES = 32  # fewer are done before another batch size is compiled


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 up, not {text!r}")
    return int(text)


def batch_size(text: str) -> int:
    if positive(text) > MAX_BATCH:
        raise argparse.ArgumentTypeError(f"{text} is over the limit of {MAX_BATCH}")
    return int(text)


def fraction(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1:
        raise argparse.ArgumentTypeError(f"must be a number from 0 to 1, not {text!r}")
    return value


def amount(text: str) -> float:
    if not re.fullmatch(r"[0-9]{0,9}\.?[0-9]{1,9}", text) or not float(text):
        raise argparse.ArgumentTypeError(f"must be a number above 0, not {text!r}")
    return float(text)


def width_and_height(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([1-9]\d*)(?:[xX]([1-9]\d*))?", text)
    if not match:
        raise argparse.ArgumentTypeError(f"must be like 416 or 608x352, not {text!r}")
    return int(match[1]), int(match[2] or match[1])


def add_file_options(parser: argparse.ArgumentParser, *, several_models: bool = False) -> None:
    model = parser.add_argument_group("model")
    definition = model.add_mutually_exclusive_group()
    what = "a zoo model or a .weights file; may be repeated" if several_models else "a zoo model"
    action = "append" if several_models else "store"
    definition.add_argument("--model", metavar="NAME", action=action, help=f"{what} (default: {DEFAULT_MODEL})")
    definition.add_argument("--cfg", metavar="FILE", type=Path, help="a Darknet .cfg")
    model.add_argument("--weights", metavar="FILE", type=Path, help="alone, it finds the cfg and names beside it")
    classes = model.add_mutually_exclusive_group()
    classes.add_argument("--names", metavar="FILE", type=Path, help="class names, one on each line")
    classes.add_argument("--data", metavar="FILE", type=Path, help="a Darknet .data that points to the names")
    model.add_argument("--size", metavar="W[xH]", type=width_and_height, help="the input size (default: the cfg's)")


def add_model_options(
    parser: argparse.ArgumentParser,
    *,
    batch_sweep: bool = False,
    automatic_batch: bool = False,
    several_devices: bool = False,
    several_models: bool = False,
    from_source: bool = False,
) -> None:
    """`from_source` is for commands that have no use for a bundle."""
    add_file_options(parser, several_models=several_models)
    device = parser.add_argument_group("device")
    choices = "gpu, cpu, fpga, reference, an index from `devices`, or part of a name"
    device.add_argument("--device", metavar="D", help=choices + ("; 0,1 uses both" if several_devices else ""))
    device.add_argument("--backend", metavar="B", help="cpu, gpu, nvidia, amd or fpga (default: to suit the device)")
    device.add_argument("--precision", choices=tuple(PRECISIONS), default="fp32", help="default: fp32")
    if batch_sweep:
        device.add_argument("--batch", metavar="N", type=batch_size, nargs="+", default=[1], help="the sizes to time")
    elif automatic_batch:
        batch_help = "images at once (default: 1, or for many pictures what suits the device)"
        device.add_argument("--batch", metavar="N", type=batch_size, help=batch_help)
    else:
        device.add_argument("--batch", metavar="N", type=batch_size, default=1, help="images at once (default: 1)")
    device.add_argument("--resize", choices=("darknet", "opencv"), default="darknet", help="default: darknet")
    device.add_argument("--threads", metavar="N", type=positive, help="the cores to use on a CPU (default: all)")
    if from_source:
        parser.set_defaults(bundle=None)
    else:
        device.add_argument("--bundle", metavar="DIR", type=Path, help="kernels from `compile`: nothing is compiled")
    device.add_argument("--calibration", metavar="FILE", type=Path, help="ranges from `quantize`, for int8")


def locate_model(arguments: argparse.Namespace, *, need_weights: bool = True) -> ModelFiles:
    model = arguments.cfg or arguments.model
    return locate(model, arguments.weights, arguments.names, arguments.data, need_weights=need_weights)


def job_batch(arguments: argparse.Namespace, sources: Sequence[Source]) -> int | None:
    """--batch if it is given. Otherwise 1 for a few images, and for more None, which leaves it to the device."""
    many = (
        len(sources) >= _MANY_PICTURES or getattr(arguments, "tile", None) or any(source.is_video for source in sources)
    )
    return arguments.batch or (None if many else 1)


def load_runner(files: ModelFiles, arguments: argparse.Namespace, batch: int | None = None) -> Runner:
    return open_runner(
        files,
        size=arguments.size,
        device=arguments.device,
        backend=arguments.backend,
        precision=arguments.precision,
        batch=batch or arguments.batch,
        resize=arguments.resize,
        threads=arguments.threads,
        bundle=arguments.bundle,
        calibration=arguments.calibration,
    )


def describe_model(runner: Runner) -> str:
    width, height = runner.size
    backend = runner.backend
    return (
        f"{runner.name}, {width}x{height}, {backend.precision}, on {runner.device_name} with the {backend.name} backend"
    )


def model_fields(runner: Runner) -> dict[str, object]:
    """How a JSON record says what was run."""
    return {
        "model": runner.name,
        "device": runner.device_name,
        "backend": runner.backend.name,
        "precision": runner.backend.precision.name,
        "size": list(runner.size),
        "batch": runner.batch,
    }
