"""Each step of a model against the CPU's measured limits: `python -m yolocl.tools.roofline MODEL SIZE`."""

from __future__ import annotations

import argparse

import numpy as np

from yolocl.backends.cpu.backend import CpuBackend
from yolocl.backends.cpu.choices import DIRECT
from yolocl.backends.cpu.winograd import tiling_of
from yolocl.backends.cpu.winograd_variants import VARIANTS
from yolocl.engine.steps import Step, device_times
from yolocl.engine.workspace import Workspace
from yolocl.pipeline.loading import open_runner
from yolocl.plan.stages import Conv
from yolocl.runtime.launch import Launch
from yolocl.zoo.locating import locate

_PROBE_BYTES = 1 << 29  # more than any cache
_ROUNDS = 25


def work_of(step: Step, backend: CpuBackend) -> tuple[str, int, int]:
    """The method, the multiply-adds of its products, and the bytes of its weights, inputs and outputs."""
    first, last = step.stages[0], step.stages[-1]
    residuals = [last.residual] if last is not first and isinstance(last, Conv) and last.residual else []
    tensors = sum(tensor.shape.size for tensor in (*first.reads, *residuals, *last.writes))
    method, products = "direct", sum(stage.flops for stage in step.stages) // 2
    weights = sum(stage.weight_count for stage in step.stages)
    if last is first and isinstance(first, Conv) and (choice := backend.choose(first, 1))[0] != DIRECT:
        variant, pairs, in_blocks = VARIANTS[choice[0]], first.depth * first.shape.channels, choice[1] > 0
        needed = tiling_of(first, variant).needed
        method = f"F{variant.outputs}, {'blocks' if in_blocks else 'shared'}"
        products, weights = pairs * (needed.size if in_blocks else int(needed.sum())), pairs * variant.planes**2
    return method if products else "", products, 4 * (weights + tensors)


def _probes(backend: CpuBackend, workspace: Workspace) -> list[list[Launch]]:
    machine, values = backend.machine, workspace.zeros(_PROBE_BYTES)
    items = 8 * machine.workers
    count = _PROBE_BYTES // (4 * machine.vector * items)
    names = "multiply_add", "read_memory"
    kernels = [backend.context.kernel("cpu/peaks.cl", name, machine.macros, values, count) for name in names]
    return [[Launch(kernel, (items,), (1,))] for kernel in kernels]


def report(name: str, size: int) -> str:
    """A Markdown table. The limits are timed in turns with the steps."""
    with open_runner(locate(name, need_weights=False), size=size, device="cpu", backend="cpu") as runner:
        engine = runner.device_engine("The roofline")
        backend = engine.backend
        assert isinstance(backend, CpuBackend)
        engine.forward(np.random.default_rng(0).random((1, *engine.network.input_shape), np.float32))
        steps = engine.separate_steps()
        runs = [*_probes(backend, engine.workspace), *(step.launches for step in steps)]
        peak_ms, memory_ms, *times = device_times(engine.workspace, runs, _ROUNDS)
    peak, bandwidth = 3 * _PROBE_BYTES / peak_ms, _PROBE_BYTES / memory_ms
    lines = [f"{peak / 1e6:.0f} G multiply-adds and {bandwidth / 1e6:.0f} GB in a second", ""]
    lines += ["| step | method | ms | of the peak | of the bandwidth |", "|---|---|--:|--:|--:|"]
    for step, ms in zip(steps, times, strict=True):
        method, products, size = work_of(step, backend)
        shares = f"{products / ms / peak:.0%} | {size / ms / bandwidth:.0%}"
        lines.append(f"| {step.label} | {method} | {ms:.2f} | {shares} |")
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a zoo name or a cfg")
    parser.add_argument("size", type=int)
    arguments = parser.parse_args()
    print(report(arguments.model, arguments.size))
