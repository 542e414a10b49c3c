"""Each step's time against the least that the device's measured limits allow, for `bench --profile`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from yolocl.backends.cpu.backend import CpuBackend
from yolocl.backends.cpu.choices import DIRECT
from yolocl.backends.cpu.winograd import tiling_of
from yolocl.backends.cpu.winograd_variants import VARIANTS
from yolocl.backends.gpu.tiling import GemmTiling, winograd_tiles
from yolocl.backends.nvidia.backend import MmaBackend
from yolocl.engine import winograd
from yolocl.engine.interface import Backend, StepTime
from yolocl.engine.kernel_backend import KernelBackend
from yolocl.plan.stages import Conv, Stage
from yolocl.tools.limits import Limits, measure_limits

FAR = 5  # times its limit, from which a step is marked

_TENSOR_CORES = "tensor cores"


class Work(NamedTuple):
    """What a step cannot do without, for the whole batch."""

    method: str
    products: int  # the multiply-adds that the method makes. Winograd's transforms count as lost time
    bytes: int  # each weight, input and output once


class Bound(NamedTuple):
    method: str
    limit_ms: float
    by: str  # arithmetic, memory or launch: the largest part of the limit
    far: bool


def limits_of(backend: Backend) -> Limits | None:
    """There are none for integer arithmetic, nor where the programs come from a bundle, which lacks the probes."""
    if not isinstance(backend, KernelBackend) or backend.precision.calibrated or not backend.context.compiles:
        return None
    return measure_limits(backend.context, isinstance(backend, MmaBackend))


def bound_of(step: StepTime, backend: Backend, batch: int, limits: Limits) -> Bound:
    assert isinstance(backend, KernelBackend)
    work = work_of(step.stages, backend, batch)
    rate = limits.tensor_products if work.method == _TENSOR_CORES and limits.tensor_products else limits.products
    parts = {"arithmetic": work.products / rate, "memory": work.bytes / limits.bytes, "launch": limits.launch_ms}
    limit = parts["launch"] + max(parts["arithmetic"], parts["memory"])
    return Bound(work.method, limit, max(parts, key=parts.__getitem__), step.ms >= FAR * limit)


def work_of(stages: Sequence[Stage], backend: KernelBackend, batch: int) -> Work:
    """For stages that run as one, so that what passes between them need not be moved."""
    written = {tensor for stage in stages for tensor in stage.writes}
    outside = {tensor for stage in stages for tensor in stage.reads} - written | set(stages[-1].writes)
    products, weights = sum(stage.flops for stage in stages) // 2, sum(stage.weight_count for stage in stages)
    method = "direct" if products else ""
    match stages:
        case [Conv() as conv]:
            method, products, weights = _method_of(conv, backend, batch) or (method, products, weights)
    values = batch * sum(tensor.shape.size for tensor in outside)
    return Work(method, batch * products, values * backend.storage.itemsize + weights * backend.precision.itemsize)


def _method_of(conv: Conv, backend: KernelBackend, batch: int) -> tuple[str, int, int] | None:
    """Its name, its products for one image and its weights, unless it is a plain direct convolution."""
    if isinstance(backend, MmaBackend) and backend.on_tensor_cores(conv, batch):
        return _TENSOR_CORES, conv.flops // 2, conv.weight_count
    choice, pairs = backend.choose(conv, batch), conv.depth * conv.shape.channels
    if isinstance(backend, CpuBackend):
        if choice[0] == DIRECT:
            return None
        variant, in_blocks = VARIANTS[choice[0]], choice[1] > 0
        needed = tiling_of(conv, variant).needed
        products = pairs * (needed.size if in_blocks else int(needed.sum()))
        return f"Winograd F{variant.outputs}", products, pairs * variant.planes**2
    if not GemmTiling.of(choice).winograd:
        return None
    weights = pairs * winograd.POSITIONS
    return f"Winograd F{winograd.TILE}", weights * winograd_tiles(conv)[1], weights
