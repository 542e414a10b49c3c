"""`yolocl quantize`: measures a model's ranges on images, for int8. It needs no device."""

from __future__ import annotations

import argparse
from pathlib import Path

from yolocl.backends.reference import as_tensor
from yolocl.cli import options
from yolocl.cli.inputs import Inputs, add_sources_argument
from yolocl.cli.results import Results
from yolocl.engine.interface import PlacedFrame
from yolocl.errors import InputError
from yolocl.formats.model import read_model
from yolocl.graph import resize
from yolocl.graph.network import Network
from yolocl.media.images import decode_image
from yolocl.outputs import replacing
from yolocl.pipeline.placing import detection_placer
from yolocl.quantization.calibration import Calibrator, write_calibration
from yolocl.util.limits import IMAGE_CHANNELS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sources_argument(parser)
    parser.add_argument("--out", metavar="FILE", type=Path, required=True, help="the calibration to write")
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
    calibrator = Calibrator(network, model.read_weights())
    with Results(arguments.json) as results:
        for source in inputs:
            with inputs.attempt(source):
                pixels = decode_image(source.read(), source.label, channels)
                frame = PlacedFrame(pixels, _placement(network, pixels.shape[1], pixels.shape[0]))
                calibrator.add(as_tensor([frame], network.input_shape)[0])
        if not calibrator.images:
            raise InputError(f"there is no image to calibrate on, so {arguments.out} was not written")
        write_calibration(arguments.out, calibrator, files.name, files.weights)
        count = f"{calibrator.images} image{'s' * (calibrator.images > 1)}"
        results.text(f"{arguments.out}: {files.name}, calibrated on {count}")
        results.record({"calibration": str(arguments.out), "model": files.name, "images": calibrator.images})
    return inputs.exit_status


def _placement(network: Network, width: int, height: int) -> resize.Placement:
    """As `detect` or `classify` would place the image."""
    _, net_h, net_w = network.input_shape
    placer = detection_placer(network.letterbox) if network.heads else resize.crop_placement
    return placer(width, height, net_w, net_h)
