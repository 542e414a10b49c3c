"""The table and the JSON fields of `bench --profile`."""

from __future__ import annotations

from typing import Any

from yolocl.cli.results import Results, table
from yolocl.media.images import Pixels
from yolocl.pipeline.runner import Runner
from yolocl.tools import measure
from yolocl.tools.limits import Limits
from yolocl.tools.profiling import FAR, bound_of, limits_of


def profile_report(runner: Runner, frame: Pixels, results: Results) -> dict[str, object]:
    """Prints the table, and returns the fields."""
    steps, limits = measure.profile(runner, frame), limits_of(runner.backend)
    total = sum(step.ms for step in steps) or 1.0
    rows, records = [], list[dict[str, Any]]()
    for step in steps:
        rate = step.flops / step.ms / 1e6 if step.ms else 0.0
        row = [f"{step.ms:.3f}", f"{step.ms / total:.1%}", f"{rate:.1f}" if rate else ""]
        record = {"stage": step.label, "ms": round(step.ms, 4), "flops": step.flops, "gflops": round(rate, 2)}
        if limits:
            bound = bound_of(step, runner.backend, runner.batch, limits)
            times = f"{step.ms / bound.limit_ms:.1f} {'!' if bound.far else ' '}"
            row += [f"{bound.limit_ms:.3f}", times, bound.by, bound.method]
            record |= {"method": bound.method, "limit_ms": round(bound.limit_ms, 4), "bound": bound.by}
            record["far"] = bound.far
        rows.append([*row, step.label])
        records.append(record)
    if not limits:
        results.text("", *table(("ms", "share", "GFLOPS", "stage"), rows, ">>><", indent="  "))
        return {"profile": records}
    titles = "ms", "share", "GFLOPS", "limit", "times  ", "bound", "method", "stage"
    marked = [record["ms"] for record in records if record["far"]]
    results.text(
        "",
        *table(titles, rows, ">>>>><<<", indent="  "),
        "",
        f"  Limits: {_describe(limits)}",
        f"  ! {FAR} times its limit or more: {len(marked)} of {len(steps)}, with {sum(marked) / total:.0%} of the time",
    )
    return {"profile": records, "limits": _fields(limits)}


def _fields(limits: Limits) -> dict[str, float | None]:
    return {
        "gflops": round(2 * limits.products / 1e6, 1),
        "tensor_gflops": limits.tensor_products and round(2 * limits.tensor_products / 1e6, 1),
        "gb_per_s": round(limits.bytes / 1e6, 1),
        "launch_ms": round(limits.launch_ms, 4),
    }


def _describe(limits: Limits) -> str:
    fields = _fields(limits)
    tensor = f", {fields['tensor_gflops']:.0f} on tensor cores" if limits.tensor_products else ""
    return f"{fields['gflops']:.0f} GFLOPS{tensor}, {fields['gb_per_s']:.0f} GB/s, {limits.launch_ms:.4f} ms a launch"
