"""The CPU's int8 kernels give the integer reference's bits, stage by stage.

Each instruction set is a program of its own to compile. By default the tests take the fastest that this processor has,
and the twins of two others. YOLOCL_TEST_INT8=all takes every set that it has, and the twins of the rest.
"""

import os
import random
from dataclasses import replace

import numpy as np
import pytest

from tests.support.cfg_text import read_layers
from tests.support.conformance import cases
from tests.support.devices import device_for
from tests.support.int8 import calibrated, check
from tests.support.models import POOL, case_of, conv
from tests.support.random_graphs import random_case
from yolocl.backends.cpu.choices import DIRECT
from yolocl.backends.cpu.int8.backend import Int8CpuBackend
from yolocl.backends.cpu.int8.instructions import INSTRUCTION_SETS
from yolocl.backends.cpu.int8.selection import candidates
from yolocl.backends.cpu.winograd_variants import VARIANTS
from yolocl.errors import ModelError
from yolocl.graph.network import Parameters
from yolocl.quantization.roles import sums_of
from yolocl.quantization.scales import Calibration, Quantization
from yolocl.runtime.context import context_for
from yolocl.tools.verify import verify_int8

NAMES = list(INSTRUCTION_SETS) if os.environ.get("YOLOCL_TEST_INT8") == "all" else ["fastest", "amx", "avx-vnni"]
UPSAMPLE = " [upsample] stride=2 "


def backend_for(name="fastest"):
    """With three workers, so that work divides unevenly."""
    context = context_for(device_for("cpu"))
    offered = {entry.name: entry for entry in candidates(context)}
    entry = next(iter(offered.values())) if name == "fastest" else offered.get(name) or INSTRUCTION_SETS[name].twin
    backend = Int8CpuBackend(context, entry)
    backend.machine = backend.machine._replace(workers=3)
    return backend


@pytest.fixture(params=NAMES)
def backend(request):
    return backend_for(request.param)


@pytest.mark.parametrize(
    ("layers", "channels", "size"),
    [
        (conv(20) + POOL, 3, 22),
        (conv(40, 3, "mish", "stride=2") + UPSAMPLE, 1, 17),
        (conv(130, 1, "swish") + conv(130, 1) + "[shortcut] from=-2 activation=relu", 70, 6),
        (conv(48, 3, "relie", "stride=2"), 128, 7),
        (conv(17, 3, "leaky", "dilation=2") + conv(9, 5, "linear", "stride=3"), 21, 11),
        (conv(96, 3, "leaky", "groups=2") + conv(12, 1, "leaky", "groups=3"), 32, 5),
        (conv(70, 5, "mish", "groups=70 stride=2") + POOL, 70, 12),
        (conv(40, 3, "leaky", "groups=40") + conv(40, 3, "linear", "groups=40 dilation=2"), 40, 9),
        (conv(100, 1), 1100, 3),
        ("[connected] output=33 activation=logistic", 20, 3),
    ],
)
def test_direct_and_depthwise(layers, channels, size, backend, tmp_path):
    case, choices = case_of(tmp_path, layers, 2, channels=channels, height=size, width=size + 4), backend.choices
    for pick in (0, -1):
        backend.choose = lambda stage, batch, pick=pick: [c for c in choices(stage, batch) if c[0] == DIRECT][pick]
        check(backend, *case)


def with_winograd():
    return next(backend for backend in map(backend_for, ("fastest", "avx-vnni")) if backend.instructions.winograd)


@pytest.mark.parametrize("blocks", [0, 2])
@pytest.mark.parametrize("variant", [1, 2, 4], ids=lambda index: VARIANTS[index].name)
def test_winograd_is_exact(variant, blocks, backend, tmp_path):
    backend = backend if backend.instructions.winograd else with_winograd()
    backend.choose = lambda stage, batch: (variant, blocks, backend.machine.panel)
    _, outputs, stride = VARIANTS[variant]
    layers = conv(70, 3, "mish", f"stride={stride}") + (UPSAMPLE if outputs % 2 else POOL)
    check(backend, *case_of(tmp_path, layers, 2, channels=21, height=10 * stride, width=14 * stride))


def extreme(folder, channels, size, signs):
    """Every weight and input is 127 steps, with `signs` as the pattern of each."""
    network = read_layers(folder, conv(16, size, "linear"), width=6, height=6, channels=channels).network
    pattern = np.outer(signs, signs).astype(np.float32)
    weights = {0: Parameters(np.tile(pattern[:size, :size], (16, channels, 1, 1)), np.zeros(16, np.float32))}
    weights[0].kernel[::2] *= -1
    ranges = {"input": np.ones(channels, np.float32), "0": np.full(16, 1.1 * channels * size**2, np.float32)}
    return (
        network,
        weights,
        np.tile(pattern, (1, channels, 1, 1)),
        Quantization(network, weights, Calibration(ranges, 2)),
    )


@pytest.mark.parametrize("signs", [[1] * 6, [1, -1, -1, 1, 1, -1]], ids=str)
@pytest.mark.parametrize("channels", [224, 240], ids=["within F4's bound", "past it"])
def test_the_largest_values_never_saturate_a_sum(channels, signs, backend, tmp_path):
    for choice in [(DIRECT, 1, backend.machine.vectors(16))] + [(2, 0, 1)] * backend.instructions.winograd:
        backend.choose = lambda stage, batch, choice=choice: choice
        check(backend, *extreme(tmp_path, channels, 3, signs))


@pytest.mark.parametrize("version", [1, 2])
def test_no_pair_of_bytes_saturates(version, backend, tmp_path):
    """The second version halves these weights, so that AVX can take bytes. The first leaves it to take shorts."""
    network, weights, x, rules = extreme(tmp_path, 64, 1, [1] * 6)
    rules = Quantization(network, weights, replace(rules.calibration, version=version))
    kernel = rules.filters(network.layers[0], sums_of(network, network.layers[0])).kernel
    assert abs(kernel[:, 0] + kernel[:, 1].astype(int)).max() == {1: 254, 2: 128}[version]
    check(backend, network, weights, x, rules)


def test_a_result_far_below_its_range_saturates(backend, tmp_path):
    network, weights, x, rules = extreme(tmp_path, 64, 1, [1] * 6)
    ranges = {**rules.calibration.ranges, "0": np.geomspace(1e-4, 1e-3, 16, dtype=np.float32)}
    check(backend, network, weights, x, Quantization(network, weights, Calibration(ranges, 2)))


def test_a_sum_that_could_overflow_is_refused(tmp_path):
    with pytest.raises(ModelError, match=r"Layer 0 .* could overflow"):
        check(backend_for(), *extreme(tmp_path, 15000, 3, [1] * 6))


def test_the_first_versions_ties_round_up(tmp_path):
    network = read_layers(tmp_path, conv(1, 1, "linear"), width=255, height=1, channels=1).network
    weights = {0: Parameters(np.float32([[[[127 / 128]]]]), np.float32([0]))}
    first = Calibration({"input": np.float32([127]), "0": np.float32([127])}, 1)
    x = np.arange(-127, 128, dtype=np.float32).reshape(1, 1, 1, -1)
    check(backend_for(), network, weights, x, Quantization(network, weights, first))


def test_each_channel_can_have_its_own_table(backend, tmp_path):
    network, weights, x = case_of(tmp_path, conv(70, 1, "mish"))
    ranges = {"input": np.ones(3, np.float32), "0": np.linspace(1, 2, 70, dtype=np.float32)}
    check(
        backend, network, weights, x, Quantization(network, weights, Calibration(ranges | {"0 sums": ranges["0"]}, 2))
    )


def test_activations_shortcuts_pools_and_upsampling_are_fused(tmp_path):
    layers = conv(16, 3, "mish") + conv(16) + "[dropout] [shortcut] from=-3" + POOL + conv(16, 1) + UPSAMPLE
    assert check(backend_for(), *case_of(tmp_path, layers, height=8, width=8)) == [
        "quantize 3x8x8",
        "int8 conv 3x3 3 > 16x8x8",
        "int8 conv 3x3 16 > 16x8x8 +add +pool",
        "int8 conv 1x1 16 > 16x4x4 +upsample",
        "dequantize 16x8x8",
    ]


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("YOLOCL_TEST_SEEDS", "0:6").split(":"))))
def test_random_graph(seed, tmp_path):
    backend, rng = backend_for(), random.Random(seed)
    backend.choose = lambda stage, batch: rng.choice(backend.choices(stage, batch))
    network, weights, x = random_case(seed, tmp_path, 2)
    float_layers = rng.sample(range(len(network.layers)), 3 * (seed % 3 == 1))
    check(backend, network, weights, x, version=1 if seed % 3 == 2 else 2, float_layers=float_layers)


@pytest.mark.parametrize(
    "case",
    [case for case in cases("layers") if case.id.startswith(("shortcut", "route", "upsample", "reorg", "maxpool"))],
)
def test_layer_case(case, tmp_path):
    check(backend_for(), *case.load(tmp_path), case.input()[None])


def test_verify_names_the_one_stage_that_is_wrong(tmp_path):
    network, weights, x = case_of(tmp_path, conv(8) * 3)
    quantization = calibrated(network, weights, x)
    engine = backend_for().engine(network, weights, [2], 1, quantization)
    other = {**weights, 1: replace(weights[1], bias=weights[1].bias + 0.01)}
    expected = Quantization(network, other, quantization.calibration)
    assert [row.layer for row in verify_int8(engine, other, expected, x) if row.error > row.tolerance] == [1]
