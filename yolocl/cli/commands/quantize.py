"""`yolocl quantize`: calibrates a model on images, for int8 on any device."""

from __future__ import annotations

import argparse
import itertools
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from yolocl.backends.opening import on_first_backend
from yolocl.backends.reference import ReferenceBackend, as_tensor
from yolocl.cli import options
from yolocl.cli.inputs import Inputs, add_sources_argument
from yolocl.cli.messages import note
from yolocl.cli.results import Results
from yolocl.engine.interface import Backend, PlacedFrame
from yolocl.errors import DeviceError, InputError
from yolocl.formats.model import read_model
from yolocl.graph import resize
from yolocl.graph.cost import flops
from yolocl.graph.network import Floats, Network
from yolocl.media.images import decode_image
from yolocl.outputs import replacing
from yolocl.pipeline.placing import detection_placer
from yolocl.plan.precision import FP32, INT8, Precision
from yolocl.quantization.calibration import write_calibration
from yolocl.runtime.choice import requested_device
from yolocl.tools.agreement import CONFIDENT, MIN_IOU
from yolocl.tools.quantize import FEWEST_TO_SHARE, Calibrated, Quantizer
from yolocl.util.limits import IMAGE_CHANNELS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sources_argument(parser)
    parser.add_argument("--out", metavar="FILE", type=Path, required=True, help="the calibration to write")
    parser.add_argument("--all-int8", action="store_true", help="keep no layer in float32, whatever it loses")
    parser.add_argument("--device", metavar="D", help="where to measure: the calibration suits every device")
    options.add_file_options(parser)


def run(arguments: argparse.Namespace) -> int:
    replacing.check_replaceable("--out", arguments.out, replacing.CALIBRATION)
    if arguments.json and Path(arguments.json).resolve() == arguments.out.resolve():
        raise InputError("--json and --out name the same file")
    inputs, files = Inputs(arguments.sources), options.locate_model(arguments)
    model = read_model(files, arguments.size)
    network, channels = model.network, model.network.input_shape.channels
    if channels not in IMAGE_CHANNELS:
        raise InputError(f"{files.name} takes {channels} channels, and images have 1, 3 or 4")
    assert files.weights
    _check_writable(arguments.out)
    exact = _float32_backend(arguments.device)
    quantizer = Quantizer(network, model.read_weights(), exact, _int8_backend(exact))
    with Results(arguments.json) as results:
        made = quantizer.run(_images(inputs, network), len(inputs.sources), all_int8=arguments.all_int8)
        if made is None:
            raise InputError(f"there is no image to calibrate on, so {arguments.out} was not written")
        write_calibration(arguments.out, made.calibration, files.name, files.weights, made.images)
        results.text(
            f"{arguments.out}: {files.name}, calibrated on {_images_count(made.images)}",
            *_report(made, network, arguments.all_int8),
        )
        boxes, kept = made.agreement or (None, None)
        results.record(
            {"calibration": str(arguments.out), "model": files.name, "images": made.images, "held_out": made.held_out}
            | {"boxes": boxes, "kept": kept, "float_layers": sorted(made.calibration.float_layers)}
            | {"layers_tested": made.layers_tested, "all_int8": arguments.all_int8}
            | {"device": exact.device.name if exact.device else exact.name}
        )
    return inputs.exit_status


def _check_writable(out: Path) -> None:
    """Before the work, which may take minutes."""
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out.parent).close()
    except OSError as error:
        raise InputError(f"cannot save {out}: {error.strerror}; give another --out") from error


def _open(device: str | None, precision: Precision) -> Backend:
    return on_first_backend(lambda backend, _: backend, device, precision=precision)


def _float32_backend(flag: str | None) -> Backend:
    """Only --device insists. An FPGA's circuit has one precision, so YOLOCL_DEVICE=fpga is passed over too."""
    try:
        return _open("" if flag is None and requested_device(None) == "fpga" else flag, FP32)
    except DeviceError as error:
        if flag is not None:
            raise
        note(f"calibrating with NumPy, which is slower: {str(error).splitlines()[0]}")
        return ReferenceBackend(FP32)


def _int8_backend(exact: Backend) -> Backend:
    """All give the same bits, so any will do."""
    for device in (str(exact.device.index), "cpu") if exact.device else ():
        with suppress(DeviceError, InputError):
            return _open(device, INT8)
    return ReferenceBackend(INT8)


def _images(inputs: Inputs, network: Network) -> Iterator[Floats]:
    """Placed as `detect` or `classify` would place them."""
    channels, net_h, net_w = network.input_shape
    placer = detection_placer(network.letterbox) if network.heads else resize.crop_placement
    for source in inputs:
        with inputs.attempt(source):
            pixels = decode_image(source.read(), source.label, channels)
            frame = PlacedFrame(pixels, placer(pixels.shape[1], pixels.shape[0], net_w, net_h))
            yield as_tensor([frame], network.input_shape)


def _report(made: Calibrated, network: Network, all_int8: bool) -> Iterator[str]:
    if floats := sorted(made.calibration.float_layers):
        work = [flops(network, layer) for layer in network.layers]
        share = sum(work[index] for index in floats) / max(sum(work), 1)
        yield f"These layers lose too much in int8, and stay in float32: {_as_runs(floats)} ({share:.0%} of the work)."
    elif all_int8:
        yield "--all-int8 kept no layer in float32."
    elif made.layers_tested or not network.heads:
        yield "No layer was kept in float32."
    else:
        yield "These images have too few boxes to test the layers by, so all are in int8, whatever they lose."
    if made.agreement:
        (boxes, kept), where = made.agreement, f"On the {_images_count(made.held_out)} that were kept back"
        if boxes:
            yield (
                f"{where}, int8 keeps {kept} of the {boxes} boxes that float32 scores above {CONFIDENT} "
                f"({kept / boxes:.1%}), at an IoU of {MIN_IOU}."
            )
        else:
            yield f"{where}, float32 scores no box above {CONFIDENT}, so there is nothing to compare."
    elif network.heads:
        yield f"With {FEWEST_TO_SHARE} images or more, some are kept back to test the result."


def _images_count(count: int) -> str:
    return f"{count} image{'s' * (count != 1)}"


def _as_runs(numbers: list[int]) -> str:
    groups = itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in group] for _, group in groups)
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
