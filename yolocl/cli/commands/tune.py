"""`yolocl tune`: searches the kernel settings of each stage, and stores the winners for later runs."""

from __future__ import annotations

import argparse

from tqdm import tqdm

from yolocl.cli import options
from yolocl.cli.results import Results, table
from yolocl.tools.tune import stages_to_tune, tune
from yolocl.util.numbers import rounded


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--candidates", metavar="N", type=options.positive, default=12, help="settings to try for a stage (default: 12)"
    )
    options.add_model_options(parser, from_source=True)


def run(arguments: argparse.Namespace) -> int:
    files = options.locate_model(arguments, need_weights=False)
    with options.load_runner(files, arguments) as runner, Results(arguments.json) as results:
        search = tune(runner, arguments.candidates)
        rows = []
        for found in tqdm(search, "Tuning", stages_to_tune(runner), leave=False, unit="stage", disable=None):
            rows.append((found.stage, f"{found.before_ms:.3f}", f"{found.after_ms:.3f}", list(found.choice)))
            times = {"before_ms": rounded(found.before_ms, 4), "after_ms": rounded(found.after_ms, 4)}
            results.record(
                options.model_fields(runner) | {"stage": found.stage, **times, "setting": list(found.choice)}
            )
        results.text(
            options.describe_model(runner), *table(("stage", "before ms", "after ms", "setting"), rows, "<>><")
        )
        if rows:
            results.text(f"Stored in {runner.device_engine('tune').backend.tuning.path}")
    return 0
