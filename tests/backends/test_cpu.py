"""The cpu backend's schedules, vector widths and fused stages, against the reference."""

import os
import sys
import weakref

import numpy as np
import pyopencl as cl
import pytest

from tests.support.devices import backend_named, device_for, model_of
from tests.support.models import POOL, assert_as_reference, case_of, conv
from tests.support.processes import run_python
from tests.support.random_graphs import random_case
from yolocl.backends.cpu.backend import CpuBackend
from yolocl.backends.cpu.choices import DIRECT
from yolocl.backends.cpu.machine import Machine
from yolocl.backends.cpu.winograd_variants import VARIANTS
from yolocl.backends.registry import open_backend
from yolocl.errors import ModelError
from yolocl.graph import reference
from yolocl.graph.activations import ACTIVATIONS
from yolocl.plan.activations import FUSED_ACTIVATIONS, SLOPES
from yolocl.plan.planner import make_plan
from yolocl.plan.precision import FP16, FP32
from yolocl.runtime.context import context_for
from yolocl.runtime.devices import list_devices
from yolocl.tools.verify import relative_error

# Three workers on any device: work divides unevenly, and on two cores one worker's share is always taken by others.
MACHINES = {"avx2": Machine(8, 16, 3), "avx512": Machine(16, 32, 3), "neon": Machine(4, 32, 3)}
every_machine = pytest.mark.parametrize("machine", MACHINES.values(), ids=list(MACHINES))

UPSAMPLE = " [upsample] stride=2 "


def backend_for(machine=None, threads=None):
    return CpuBackend(context_for(device_for("cpu"), threads), FP32, machine)


def check(backend, network, weights, x, batch=2):
    """Runs with NaN in all memory that a kernel must write before it reads. Returns the stages of each task."""
    with model_of(network, weights, backend, batch) as model:
        engine = model.runner.engine()
        for buffer in (engine.workspace.arena, engine.workspace.scratch("tasks", 0)):
            cl.enqueue_fill_buffer(engine.queue, buffer, np.uint8(0xFF), 0, buffer.size).wait()
        assert_as_reference(model, network, weights, x)
        return [[type(stage).__name__ for stage in step.stages] for step in engine.separate_steps()]


@pytest.mark.parametrize("choice", [(DIRECT, 2, 4), (1, 0, 4), (0, 2, 4), (2, 0, 4)], ids=str)
def test_fp16_is_float32_arithmetic_on_half_weights(choice, tmp_path):
    backend = open_backend(context_for(device_for("cpu")), None, FP16)
    backend.choose = lambda stage, batch: choice
    network, weights, x = case_of(tmp_path, conv(150), channels=210, width=7, height=5)
    (got,), (exact,) = model_of(network, weights, backend).forward(x), reference.run(network, weights, x, [0])
    weights[0].kernel[:] = weights[0].kernel.astype(np.float16)
    (want,) = reference.run(network, weights, x, [0])
    transformed_in_half = choice[0] in (0, 1)
    assert backend.name == "cpu" and relative_error(got, exact) > 1e-4
    assert relative_error(got, want) < (3e-3 if transformed_in_half else 2e-5)


def test_fp16_refuses_weights_that_half_cannot_hold(tmp_path):
    network, weights, x = case_of(tmp_path, conv(8))
    weights[0].kernel[0] = 1e5
    with pytest.raises(ModelError, match="too large for fp16"):
        model_of(network, weights, backend_named("cpu", "fp16")).forward(x)


def depthwise(channels, size=3, activation="leaky", more=""):
    return conv(channels, size, activation, f"groups={channels} {more}")


@every_machine
@pytest.mark.parametrize("blocks", [0, 2])
@pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: f"{variant.outputs}/{variant.stride}")
def test_winograd(variant, blocks, machine, tmp_path):
    backend = backend_for(machine)
    backend.choose = lambda stage, batch: (VARIANTS.index(variant), blocks, machine.panel)
    stride = f"stride={variant.stride}"
    mish, leaky = conv(70, 3, "mish", stride), conv(70, 3, "leaky", stride)
    cases = [(mish, 13, 11), (leaky + UPSAMPLE, 1, 20)]
    if variant.stride == 1:
        cases.append((leaky + mish + "[shortcut] from=-2", 9, 14))
    if variant.outputs % 2 == 0:
        cases += [(leaky + POOL, 14, 26), (mish + POOL + UPSAMPLE + "[route] layers=-1,-3", 12, 16)]
    for layers, height, width in cases:
        size = {"height": height * variant.stride, "width": (width - 1) * variant.stride + 1}
        check(backend, *case_of(tmp_path, layers, 3, channels=21, **size))


@every_machine
@pytest.mark.parametrize(
    ("layers", "channels", "size"),
    [
        (conv(20) + POOL, 3, 18),
        (conv(9, 5, "logistic", "stride=2"), 1, 15),
        (conv(12, 3, "leaky", "dilation=2"), 3, 9),
        (conv(90, 1, "mish") + POOL, 300, 10),
        (conv(96, 3, "relu", "groups=2") + UPSAMPLE, 32, 7),
        (conv(40, 3, "leaky", "stride=2"), 270, 13),
        (conv(36), 36, 26),
        ("[connected] output=50 activation=leaky", 7, 9),
    ],
)
def test_every_choice(layers, channels, size, machine, tmp_path):
    case = case_of(tmp_path, layers, 3, channels=channels, height=size, width=size)
    backend = backend_for(machine)
    with model_of(*case[:2], backend) as model:
        choices = backend.choices(model.runner.engine().plan.stages[0], 2)
    assert len(set(choices)) == len(choices) > 0
    for choice in choices:
        backend.choose = lambda stage, batch, choice=choice: choice
        check(backend, *case)


@every_machine
def test_every_number_of_rows_and_vectors(machine, tmp_path):
    backend = backend_for(machine)
    for rows in range(1, 21):
        vectors = rows % 5 + 1
        backend.choose = lambda stage, batch, vectors=vectors: (DIRECT, 1, vectors)
        check(backend, *case_of(tmp_path, conv(vectors * machine.vector, 1), channels=6, height=1, width=rows))


@every_machine
@pytest.mark.parametrize(
    ("layers", "longest"),
    [
        (conv(12) + conv(40, 1) + depthwise(40) + conv(12, 1, "linear") + "[shortcut] from=-4", 3),
        (conv(33, 1, "swish") + depthwise(33, 3, "mish", "stride=2") + conv(7, 1, "logistic") + UPSAMPLE, 3),
        (conv(24, 1, "logistic") + depthwise(24, 5), 2),
        (depthwise(12, 7, "relu", "stride=3") + conv(20, 1), 2),
        (depthwise(12, 3, "linear", "dilation=2") + conv(20, 3), 1),
        (conv(16, 1) + depthwise(16) + conv(16, 1) + "[route] layers=-1,-2,-3", 1),
    ],
)
def test_depthwise_joins_the_neighbours_that_nothing_else_reads(layers, longest, machine, tmp_path):
    case = case_of(tmp_path, layers, 3, channels=12, height=11, width=13)
    assert max(map(len, check(backend_for(machine), *case))) == longest


def test_a_joined_task_never_writes_over_its_input(tmp_path):
    """The last output would fit the memory of the second convolution's input."""
    case = case_of(tmp_path, conv(16) + conv(32, 1) + depthwise(32) + conv(16, 1), 2, height=24, width=24)
    assert check(backend_for(MACHINES["avx2"]), *case) == [["Conv"], ["Conv", "Depthwise", "Conv"]]


def test_a_requested_layer_is_written(tmp_path):
    network, weights, x = case_of(tmp_path, conv(16, 1) + depthwise(16) + conv(8, 1))
    with model_of(network, weights, backend_for()) as model:
        assert_as_reference(model, network, weights, x, [0, 1, 2])


@pytest.mark.parametrize("machine", [*MACHINES.values(), Machine(8, 16, 64)], ids=[*MACHINES, "64 cores"])
@pytest.mark.parametrize("seed", range(100, 106))
def test_random_graph(seed, machine, tmp_path):
    check(backend_for(machine), *random_case(seed, tmp_path, 3, heads=False))


@pytest.mark.parametrize("activation", sorted(FUSED_ACTIVATIONS.keys() - SLOPES))
def test_activations_are_accurate_for_any_input(activation, tmp_path):
    network, weights, _ = case_of(tmp_path, conv(1, 1, activation), channels=1, height=1, width=4007)
    weights[0].kernel[...], weights[0].bias[...] = 1, 0
    x = np.array([*np.linspace(-80, 80, 4001), -3e38, -1e4, -100, 100, 1e4, 3e38], np.float32).reshape(1, 1, 1, -1)
    with model_of(network, weights, backend_for()) as model:
        np.testing.assert_allclose(model.forward(x)[0], ACTIVATIONS[activation](x.astype(np.float64)), 1e-6, 1e-35)


def test_overhanging_tiles_leave_positions_out():
    needed = {
        variant.outputs: int(variant.cover(13, may_shift=True)[1].sum()) for variant in VARIANTS if variant.stride == 1
    }
    assert needed == {2: 27, 3: 23, 4: 22, 6: 22}


def test_threads_limit_the_workers(tmp_path):
    backend = backend_for(threads=1)
    assert backend.machine.workers == 1
    check(backend, *case_of(tmp_path, conv(16) + conv(16) + POOL, 3))


def test_large_weights_get_small_tiles(tmp_path):
    backend = backend_for(Machine(16, 32, 2))
    for channels, size, outputs in ((1024, 13, 3), (64, 104, 6)):
        network, weights, _ = case_of(tmp_path, conv(channels), channels=channels, height=size, width=size)
        (stage,) = make_plan(network, weights, network.outputs, backend.target).stages
        assert VARIANTS[backend.choices(stage, 1)[0][0]].outputs == outputs


def test_forward_leaves_the_callers_array_alone(tmp_path):
    network, weights, x = case_of(tmp_path, conv(8))
    x.flags.writeable = False
    with model_of(network, weights, backend_for()) as model:
        assert_as_reference(model, network, weights, x)
        borrowed = x.copy()
        held = weakref.ref(borrowed)
        model.forward(borrowed)
        del borrowed
        assert held() is None


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux pins threads")
def test_pocls_threads_are_pinned_unless_they_are_limited():
    device = device_for("cpu")
    if len(list_devices()) > 1 or "Portable" not in device.platform:
        pytest.skip("PoCL is not the only driver")
    if not 1 < device.compute_units == len(os.sched_getaffinity(0)):
        pytest.skip("this process does not have several cores to itself")
    code = """
        import os
        from yolocl.runtime.choice import choose_device
        from yolocl.runtime.context import context_for
        for threads in (None, 1):
            context_for(choose_device("cpu"), threads)
            masks = [os.sched_getaffinity(int(thread)) for thread in os.listdir("/proc/self/task")]
            print(len({min(mask) for mask in masks if len(mask) == 1}))
    """
    assert run_python(code, POCL_AFFINITY=None).split() == [str(device.compute_units), "0"]
