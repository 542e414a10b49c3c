"""`yolocl serve`: detection over HTTP, also in the protocol of DeepStack and CodeProject.AI."""

from __future__ import annotations

import argparse
import time
from contextlib import ExitStack, closing
from functools import partial

from yolocl.cli import options
from yolocl.cli.detection import add_detection_options, open_detector
from yolocl.cli.interrupts import Interrupts
from yolocl.cli.listening import LOOPBACK, add_key_option, api_key, not_empty, port
from yolocl.cli.messages import note
from yolocl.cli.results import Results
from yolocl.errors import InputError
from yolocl.formats.model import ModelFiles
from yolocl.results.detections import Detections
from yolocl.server.detection_app import detection_app
from yolocl.server.hosting import hosting
from yolocl.server.service import RequestLimits, Service
from yolocl.util.numbers import rounded

_SPARE_CONNECTIONS = 512  # beyond the queue: uploads, idle clients, and those about to get 503


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--host", metavar="ADDRESS", type=not_empty, default=LOOPBACK, help=f"where to listen (default: {LOOPBACK})")
    add("--port", metavar="PORT", type=port, default=32168, help="0 takes any free one (default: 32168)")
    add_key_option(parser)
    add = parser.add_argument_group("limits").add_argument
    whole = partial(add, metavar="N", type=options.positive)
    whole("--max-predictions", default=20, help="in an answer of /v1/vision (default: 20, the most that Frigate takes)")
    whole("--max-bytes", default=20_000_000, help="in a request (default: 20000000)")
    whole("--max-pixels", default=50_000_000, help="in an image (default: 50000000)")
    whole("--queue", default=64, help="requests that may be waiting or running (default: 64)")
    add(
        "--timeout",
        metavar="S",
        type=options.amount,
        default=10.0,
        help="for an upload, and for its result (default: 10)",
    )
    add_detection_options(parser, automatic_batch=True, several_models=True)


def run(arguments: argparse.Namespace) -> int:
    key, models = api_key(arguments), _locate_models(arguments)
    limits = RequestLimits(arguments.max_bytes, arguments.max_pixels, arguments.timeout, arguments.queue)
    with Interrupts(), ExitStack() as stack:
        results = stack.enter_context(Results(arguments.json, from_a_camera=True))

        def log(found: Detections) -> None:
            if arguments.json:
                results.record(found.to_dict() | {"capture_time": rounded(time.time(), 3)})

        detectors = [stack.enter_context(open_detector(files, arguments, arguments.batch)) for files in models]
        service = stack.enter_context(closing(Service(detectors, limits, log)))
        service.warm_up()
        app = partial(detection_app, service, key, arguments.max_predictions)
        connections = limits.queue + _SPARE_CONNECTIONS
        address = stack.enter_context(hosting(app, arguments.host, arguments.port, "--port", connections=connections))
        note(f"serving {', '.join(service.models)} at {address}")
        while True:
            time.sleep(3600)


def _locate_models(arguments: argparse.Namespace) -> list[ModelFiles]:
    names = arguments.model or [None]
    if len(names) > 1 and any((arguments.weights, arguments.names, arguments.data, arguments.calibration)):
        raise argparse.ArgumentError(
            None,
            "--weights, --names, --data and --calibration are for one model; for several, use --model FILE.weights",
        )
    models = [options.locate_model(argparse.Namespace(**vars(arguments) | {"model": name})) for name in names]
    if len({files.name for files in models}) < len(models):
        raise InputError(f"--model: two have one name, among {', '.join(files.name for files in models)}; rename a cfg")
    return models
