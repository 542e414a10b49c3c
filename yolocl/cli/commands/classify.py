"""`yolocl classify`: the likeliest classes of each image."""

from __future__ import annotations

import argparse
from contextlib import closing

from yolocl.cli import options
from yolocl.cli.inputs import Inputs, add_sources_argument
from yolocl.cli.results import Results, table
from yolocl.errors import InputError
from yolocl.pipeline.classifier import Classification, Classifier
from yolocl.pipeline.jobs import classify_sources
from yolocl.pipeline.pictures import End, Picture
from yolocl.util.numbers import rounded
from yolocl.util.progress import progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sources_argument(parser)
    parser.add_argument("--top", metavar="K", type=options.positive, default=5, help="classes to give (default: 5)")
    options.add_model_options(parser, automatic_batch=True)


def run(arguments: argparse.Namespace) -> int:
    inputs = Inputs(arguments.sources)
    if not inputs.sources:
        return inputs.exit_status
    arguments.batch = options.job_batch(arguments, inputs.sources)
    with options.load_runner(options.locate_model(arguments), arguments) as runner, Results(arguments.json) as results:
        if runner.network.heads or not runner.names:
            raise InputError(f"{runner.name} is not a classifier; give one with --cfg and --weights")
        with (
            closing(classify_sources(inputs.sources, Classifier(runner, arguments.top))) as events,
            progress_bar(total=len(inputs.sources), unit="image", delay=1) as progress,
        ):
            for event in events:
                if not isinstance(event, End):
                    _give(results, runner.name, *event)
                elif event.error:
                    inputs.report(event.source, event.error)
                progress.update()
    return inputs.exit_status


def _give(results: Results, model: str, picture: Picture, best: list[Classification]) -> None:
    classes = [{"class_id": row.class_id, "name": row.name, "confidence": rounded(row.confidence, 6)} for row in best]
    label, (height, width) = picture.source.label, picture.pixels.shape[:2]
    results.record({"source": label, "width": width, "height": height, "model": model, "classes": classes})
    rows = [(row.name, f"{row.confidence:.1%}") for row in best]
    results.text(f"{label}:", *table(("class", "confidence"), rows, "<>", indent="  "))
