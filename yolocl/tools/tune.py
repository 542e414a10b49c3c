"""Searches each convolution's kernel settings on a device, and stores the winners."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from yolocl.engine.device_engine import DeviceEngine
from yolocl.engine.kernel_backend import KernelBackend
from yolocl.engine.steps import device_times
from yolocl.errors import DeviceError, YoloclWarning
from yolocl.graph.network import Floats
from yolocl.pipeline.runner import Runner
from yolocl.plan.precision import FP32, INT8
from yolocl.plan.stages import Conv, Stage
from yolocl.quantization.stages import Int8Depthwise, is_int8
from yolocl.runtime.context import device_errors
from yolocl.runtime.launch import Launch
from yolocl.runtime.tuning_format import KernelConfig, TuningKey
from yolocl.tools.verify import mapped_tensor, relative_error

_ROUNDS = 15
_WORTHWHILE = 0.985  # a smaller gain than this is noise
_WORTHWHILE_IN_A_LAUNCH = 0.996  # of many stages


class Tuned(NamedTuple):
    key: TuningKey
    before_ms: float
    after_ms: float
    choice: KernelConfig

    @property
    def stage(self) -> str:
        return self.key.version_1_label


def stages_to_tune(runner: Runner) -> int:
    return len({TuningKey.of(conv, runner.batch) for conv in _tunable(runner.device_engine("tune"))})


def _tunable(engine: DeviceEngine[KernelBackend]) -> set[Conv]:
    """A convolution that is fused into a block has no settings of its own, nor has a depthwise one."""
    alone = (step.stages[0] for step in engine.separate_steps() if len(step.stages) == 1)
    return {stage for stage in alone if isinstance(stage, Conv) and not isinstance(stage, Int8Depthwise)}


def tune(runner: Runner, candidates: int) -> Iterator[Tuned]:
    """Try up to `candidates` settings for each distinct stage. Each winner is stored at once, for later loads."""
    engine = runner.device_engine("tune")
    backend, batch = engine.backend, runner.batch
    engine.forward(np.random.default_rng(0).random((batch, *engine.network.input_shape), np.float32))
    done: set[TuningKey] = set()
    earlier: list[Launch] = []  # these give a stage its real input
    with device_errors(backend.context.device):
        tunable = _tunable(engine)
        for stage in engine.plan.stages:
            if isinstance(stage, Conv) and stage in tunable and (key := TuningKey.of(stage, batch)) not in done:
                done.add(key)
                _run(engine, earlier)
                result = _search(engine, stage, tunable, candidates)
                backend.tuning.store(key, result.choice)
                yield result
            earlier += _launches(engine, [stage])


def _search(engine: DeviceEngine[KernelBackend], conv: Conv, tunable: set[Conv], candidates: int) -> Tuned:
    backend, workspace = engine.backend, engine.workspace
    key, current = TuningKey.of(conv, workspace.batch), backend.choose(conv, workspace.batch)
    # Stages that share a launch overlap, so a stage is timed together with the convolutions next to it.
    together = next(step.stages for step in engine.steps if conv in step.stages)
    near = together[max(together.index(conv) - 1, 0) : together.index(conv) + 2]
    timed: list[Stage] = [stage for stage in near if stage in tunable]
    with backend.tuning.trying(key, current):
        runs = {current: _launches(engine, timed)}
        want = _outputs(engine, conv, _launches(engine, [conv]))
    tolerance = (FP32 if backend.precision == INT8 and not is_int8(conv) else backend.precision).tolerance
    for choice in backend.choices(conv, workspace.batch)[:candidates]:
        if choice in runs:
            continue
        try:
            with backend.tuning.trying(key, choice), device_errors(backend.context.device):
                alone = _launches(engine, [conv])
                if max(map(relative_error, _outputs(engine, conv, alone), want)) > tolerance:
                    raise DeviceError("its result is wrong")
                runs[choice] = alone if timed == [conv] else _launches(engine, timed)
        except DeviceError as error:
            message = f"{key.version_1_label}: the setting {list(choice)} is left out: {error}"
            warnings.warn(message, YoloclWarning, stacklevel=2)
    result = _race(engine, key, runs, current)
    if result.choice != current and timed != together:  # what wins among its neighbours can still slow the whole launch
        runs = {}
        for choice in (current, result.choice):
            with backend.tuning.trying(key, choice):
                runs[choice] = _launches(engine, together)
        result = _race(engine, key, runs, current, _WORTHWHILE_IN_A_LAUNCH)
    return result


def _race(
    engine: DeviceEngine[KernelBackend],
    key: TuningKey,
    runs: dict[KernelConfig, list[Launch]],
    current: KernelConfig,
    margin: float = _WORTHWHILE,
) -> Tuned:
    times = dict(zip(runs, device_times(engine.workspace, list(runs.values()), _ROUNDS), strict=True))
    best = min(times, key=lambda choice: times[choice] * (margin if choice == current else 1))
    return Tuned(key, times[current], times[best], best)


def _launches(engine: DeviceEngine[KernelBackend], stages: list[Stage]) -> list[Launch]:
    return [launch for step in engine.backend.steps(stages, engine.workspace) for launch in step.launches]


def _outputs(engine: DeviceEngine[KernelBackend], conv: Conv, launches: list[Launch]) -> list[Floats]:
    """Run into outputs filled with NaN, so that nothing can pass on what an earlier candidate left."""
    if is_int8(conv):
        return _int8_outputs(engine, conv, launches)
    workspace = engine.workspace
    for tensor in conv.writes:
        common = engine.backend.common(workspace)
        items = common.items(tensor, tensor.span // common.vector)
        common.bind("copy", "copy", items, tensor, tensor, 0.0, float("nan"), 1.0).enqueue(
            engine.queue, workspace.batch
        )
    _run(engine, launches)
    return engine.read(conv.writes, workspace.batch)


def _int8_outputs(engine: DeviceEngine[KernelBackend], conv: Conv, launches: list[Launch]) -> list[Floats]:
    """Those of the last image. They are filled with -128, which no result is."""
    last, outputs = engine.workspace.batch - 1, []
    for tensor in conv.writes:
        with mapped_tensor(engine, tensor, last) as values:
            values.fill(-128)
    _run(engine, launches)
    for tensor in conv.writes:
        with mapped_tensor(engine, tensor, last) as values:
            outputs.append(values.astype(np.float32))
    return outputs


def _run(engine: DeviceEngine[KernelBackend], launches: list[Launch]) -> None:
    for launch in launches:
        launch.enqueue(engine.queue, engine.workspace.batch)
    engine.queue.finish()
