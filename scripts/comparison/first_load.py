"""Holds the tiles that a GPU's own measured rates choose against the shipped tuning, in fp32."""

from __future__ import annotations

import json
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from unittest import mock

import numpy as np

from comparison.race import race
from yolocl.backends.gpu import timing
from yolocl.backends.gpu.backend import GpuBackend
from yolocl.engine.device_engine import DeviceEngine
from yolocl.engine.steps import device_times
from yolocl.errors import DeviceError
from yolocl.formats.darknet.cfg import read_cfg
from yolocl.graph.network import Network
from yolocl.graph.random_weights import random_weights
from yolocl.plan.precision import FP32
from yolocl.plan.stages import Conv
from yolocl.runtime.choice import choose_device
from yolocl.runtime.context import Context, context_for
from yolocl.zoo.locating import locate

_LEAST_SHARE = 0.9  # of the shipped speed
_MOST_SECONDS = timing.SECONDS


class _Unknown(GpuBackend):
    """As on a GPU for which no tuning ships."""

    def __init__(self, context: Context) -> None:
        super().__init__(context, FP32)
        self.tuning.pin({})
        self._unknown_gpu = True


def measuring_suffices(request: str, models: Sequence[str], batches: Sequence[int]) -> bool:
    """Starts with no stored rates, tuning or kernels, and prints each result as it comes.

    A CPU only rehearses: it gets small pictures and all the time that it needs, and its speeds are not judged.
    """
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, YOLOCL_HOME=home, CUDA_CACHE_PATH=home):
        os.environ.pop("YOLOCL_NO_MEASURE", None)
        context = context_for(choose_device(request))
        real = context.device.kind == "gpu"
        shipped, measured = GpuBackend(context, FP32), _Unknown(context)
        if real and not shipped.tuning.known:
            raise DeviceError(f"No tuning ships for {context.device.name}, so there is nothing to compare with.")
        with mock.patch.object(timing, "SECONDS", _MOST_SECONDS if real else 3600):
            seconds = _measure(measured)
        size = (416, 416) if real else (64, 64)
        networks = {name: read_cfg(locate(name, need_weights=False).cfg, size).network for name in models}
        least = min(_share(name, networks[name], batch, shipped, measured) for batch in batches for name in models)
    enough = least >= _LEAST_SHARE and seconds <= _MOST_SECONDS
    verdict = "rehearsed" if not real else "passed" if enough else "FAILED"
    print(f"{verdict}: {seconds:.1f} s of measuring give at least {least:.1%} of the shipped speed")
    return enough or not real


def _measure(backend: GpuBackend) -> float:
    began = time.monotonic()
    if (rates := backend.rates) is None:
        raise DeviceError(f"{backend.device.name} was not measured.")
    seconds = time.monotonic() - began
    print(json.dumps(rates.to_json()))  # their file goes with the temporary home
    print(f"{backend.device.name}: {len(rates.tiles)} tiles on {rates.units} units in {seconds:.1f} s", flush=True)
    return seconds


def _share(name: str, network: Network, batch: int, shipped: GpuBackend, measured: GpuBackend) -> float:
    """Of the shipped speed. It also prints the three kinds of layer that lose most."""
    weights, x = random_weights(network), np.random.default_rng(0).random((batch, *network.input_shape), np.float32)
    tuned, own = (DeviceEngine(backend, network, weights, network.outputs, batch) for backend in (shipped, measured))
    for want, got in zip(tuned.forward(x), own.forward(x), strict=True):
        if not np.abs(got - want).max() <= 2 * FP32.tolerance * np.abs(want).max():  # each may be off by that much
            raise DeviceError(f"The two choices of tiles give {name} different results.")
    ms = race({"shipped": tuned.network_call(x), "measured": own.network_call(x)}, 0.1)
    share = ms["shipped"] / ms["measured"]
    print(f"{name}, batch {batch}: shipped {ms['shipped']:.3f} ms, measured {ms['measured']:.3f} ms, {share:.1%}")
    times = (device_times(engine.workspace, [step.launches for step in engine.steps], 3) for engine in (tuned, own))
    losses = defaultdict[str, float](float)
    for step, before, after in zip(tuned.steps, *times, strict=True):
        if isinstance(conv := step.stages[0], Conv):
            losses[f"{conv.label}: {measured.choose(conv, batch)} for {shipped.choose(conv, batch)}"] += after - before
    for label in sorted(losses, key=losses.__getitem__, reverse=True)[:3]:
        print(f"  {losses[label]:+.3f} ms  {label}", flush=True)
    return share
