"""`yolocl verify`: whether a device gives the NumPy reference's results, stage by stage."""

from __future__ import annotations

import argparse

from yolocl.cli import options
from yolocl.cli.messages import note, report_error
from yolocl.cli.results import Results
from yolocl.tools.verify import StageError, verify
from yolocl.util.numbers import rounded

_ROW = "{:>5}  {:>7}  {:>7}  {:3}  {}"  # fixed widths, since each row is printed as its stage ends


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_options(parser)


def run(arguments: argparse.Namespace) -> int:
    files = options.locate_model(arguments, need_weights=False)
    if files.weights is None:
        note(f"{files.name} runs with random weights, which test the kernels just as well")
    with options.load_runner(files, arguments) as runner, Results(arguments.json) as results:
        results.text(options.describe_model(runner), _ROW.format("layer", "error", "allowed", "", "stage"))
        stages = []
        for stage in verify(runner):
            stages.append(stage)
            verdict = "ok" if _ok(stage) else "OFF"
            results.text(_ROW.format(stage.layer, f"{stage.error:.1e}", f"{stage.tolerance:.0e}", verdict, stage.label))
            figures = {"error": rounded(stage.error, 12), "tolerance": stage.tolerance, "ok": _ok(stage)}
            results.record(options.model_fields(runner) | {"layer": stage.layer, "stage": stage.label} | figures)
        first_off = next((stage for stage in stages if not _ok(stage)), None)
        if first_off is None:
            results.text(f"All {len(stages)} stages agree with the reference.")
            return 0
        report_error(
            f"the first stage that is off ends at layer {first_off.layer} ({first_off.label})\n"
            "Do not trust these results: try another --device, --backend or driver."
        )
        return 1


def _ok(stage: StageError) -> bool:
    return bool(stage.error <= stage.tolerance)  # false for NaN
