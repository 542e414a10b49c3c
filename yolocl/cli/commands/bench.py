"""`yolocl bench`: how long a batch takes, and how much that varies."""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from tqdm import tqdm

from yolocl.cli import options
from yolocl.cli.messages import note
from yolocl.cli.results import Results, table
from yolocl.media.images import Pixels, as_frame, scale_frame
from yolocl.pipeline.runner import Runner
from yolocl.tools import measure
from yolocl.util.paths import data_folder

FRAME_SIZE = (1280, 720)

_WARM_UP_CALLS = 20
_WARM_UP_SECONDS = 2.0  # ends the warm-up of a slow model early


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--iterations", metavar="N", type=options.positive, default=1000, help="batches to time (default: 1000)")
    add("--image", metavar="FILE", type=Path, help="the frame, which is scaled to 1280x720 (default: a sample)")
    add("--profile", action="store_true", help="also give each stage's time, against the device's limits")
    options.add_model_options(parser, batch_sweep=True)


def run(arguments: argparse.Namespace) -> int:
    photograph = as_frame(arguments.image or data_folder("samples") / "coffee.jpg", 3)
    files = options.locate_model(arguments, need_weights=False)
    if files.weights is None:
        note(f"{files.name} runs with random weights: the network's time holds, but do not quote the end-to-end time")
    with Results(arguments.json) as results:
        for batch in arguments.batch:
            with options.load_runner(files, arguments, batch) as runner:
                frame = as_frame(scale_frame(photograph, *FRAME_SIZE), runner.image_channels())
                record = options.model_fields(runner) | {"weights": "trained" if files.weights else "random"}
                record |= _time_model(runner, frame, arguments.iterations, results)
                if arguments.profile:
                    from yolocl.cli.profile_report import profile_report  # which imports every backend

                    record |= profile_report(runner, frame, results)
                results.record(record)
    return 0


def summarise(milliseconds: list[float]) -> dict[str, float]:
    p50, p90, p99 = np.percentile(milliseconds, [50, 90, 99]).tolist()
    stdev = statistics.stdev(milliseconds) if len(milliseconds) > 1 else 0.0
    figures = {"min": min(milliseconds), "mean": statistics.fmean(milliseconds), "stdev": stdev}
    figures |= {"p50": p50, "p90": p90, "p99": p99, "max": max(milliseconds)}
    return {name: round(value, 4) for name, value in figures.items()}


def _time_model(runner: Runner, frame: Pixels, iterations: int, results: Results) -> dict[str, object]:
    network = summarise(_time_calls(measure.network_call(runner, frame), iterations, "network"))
    end_to_end = summarise(_time_calls(measure.end_to_end_call(runner, frame), iterations, "end to end"))

    def fps(figures: dict[str, float]) -> float:
        return round(runner.batch * 1000 / figures["mean"], 3)

    rows = [
        (name, *(f"{value:.3f}" for value in figures.values()), f"{fps(figures):.1f}")
        for name, figures in (("network", network), ("end to end", end_to_end))
    ]
    results.text(
        f"{options.describe_model(runner)}: batch {runner.batch}, {iterations} iterations",
        *table(("ms per batch", *network, "images/s"), rows, "<" + ">" * 8, indent="  "),
    )
    return {"iterations": iterations, "fps": fps(end_to_end), "network_ms": network, "end_to_end_ms": end_to_end}


def _time_calls(call: Callable[[], object], iterations: int, title: str) -> list[float]:
    call()  # the first may build kernels
    deadline = time.perf_counter() + _WARM_UP_SECONDS
    for _ in range(_WARM_UP_CALLS):
        call()
        if time.perf_counter() > deadline:
            break
    milliseconds = []
    for _ in tqdm(range(iterations), desc=title, unit="batch", leave=False, disable=None):
        start = time.perf_counter()
        call()
        milliseconds.append((time.perf_counter() - start) * 1000)
    return milliseconds
