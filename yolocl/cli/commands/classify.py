"""`yolocl classify`: the likeliest classes of each image."""

from __future__ import annotations

import argparse

from yolocl.cli import options
from yolocl.cli.inputs import Inputs, add_sources_argument
from yolocl.cli.results import Results, rounded, table
from yolocl.errors import InputError
from yolocl.media.images import decode_image
from yolocl.pipeline.classifier import Classifier


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sources_argument(parser)
    parser.add_argument("--top", metavar="K", type=options.positive, default=5, help="classes to give (default: 5)")
    options.add_model_options(parser)


def run(arguments: argparse.Namespace) -> int:
    inputs = Inputs(arguments.sources)
    if not inputs.sources:
        return inputs.exit_status
    with options.load_runner(options.locate_model(arguments), arguments) as runner, Results(arguments.json) as results:
        if runner.network.heads or not runner.names:
            raise InputError(f"{runner.name} is not a classifier; give one with --cfg and --weights")
        channels = runner.image_channels()
        for source in inputs:
            with inputs.attempt(source):
                frame = decode_image(source.read(), source.label, channels)
                best = Classifier(runner, arguments.top).classify([frame])[0]
                classes = [
                    {"class_id": row.class_id, "name": row.name, "confidence": rounded(row.confidence, 6)}
                    for row in best
                ]
                where = {"source": source.label, "width": frame.shape[1], "height": frame.shape[0]}
                results.record({**where, "model": runner.name, "classes": classes})
                rows = [(row.name, f"{row.confidence:.1%}") for row in best]
                results.text(f"{source.label}:", *table(("class", "confidence"), rows, "<>", indent="  "))
    return inputs.exit_status
