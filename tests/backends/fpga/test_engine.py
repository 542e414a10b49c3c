"""The pipeline on the emulator, against Darknet's results and the NumPy reference."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.conformance import cases
from tests.support.devices import OpenModel
from tests.support.fpga import circuit
from tests.support.int8 import calibrated
from tests.support.models import DETECTOR, POOL, case_of, conv, picture
from tests.support.random_graphs import random_case
from yolocl.backends.fpga import engine as fpga_engine
from yolocl.backends.fpga.backend import FpgaBackend
from yolocl.backends.fpga.boards import find_board
from yolocl.backends.fpga.design import SOURCE
from yolocl.backends.fpga.steps import HostStep
from yolocl.backends.reference import ReferenceEngine
from yolocl.errors import DeviceError
from yolocl.pipeline.runner import Runner
from yolocl.tools import measure
from yolocl.tools.verify import relative_error, verify

pytestmark = pytest.mark.usefixtures("emulator")

SIZES = [(16, 32), (8, 12), (4, 7), (32, 8)]
# No size divides its channels. It has every kind of step, and a pass with each kind of fusion.
AWKWARD = (
    conv(13) + "[maxpool] size=3 stride=2" + conv(37, more="stride=2") + conv(37, 1, "relu") + "[shortcut] from=-2 "
    "[maxpool] size=5 stride=1" + conv(5, 1, "mish") + "[route] layers=-1,-3" + conv(11) + "[upsample] stride=2 "
    "[route] layers=-1,1 [reorg] stride=2" + conv(9, more="groups=3")
)


def check(backend, network, weights, x, wanted=None, **rules):
    """float32 is held to the usual tolerance, and int8 to the last bit."""
    wanted = wanted or network.outputs
    quantization = (
        calibrated(network, weights, 0.8 * x, **rules) if backend.design.int8 else None
    )  # some values saturate
    engine = backend.engine(network, weights, wanted, 1, quantization)
    got = engine.forward(x)
    want = ReferenceEngine(network, weights, wanted, quantization).forward(x)
    for layer, ours, theirs in zip(wanted, got, want, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, np.float32)
        assert relative_error(ours, theirs) <= backend.precision.tolerance, f"layer {layer}"
    return [step.layer for step in engine.schedule.steps if isinstance(step, HostStep)]


def model_on(backend, network, weights, x, batch=1):
    quantization = calibrated(network, weights, x) if backend.design.int8 else None
    return OpenModel(Runner("test", list("abc"), network, weights, backend, batch, quantization))


@pytest.mark.parametrize("case", cases("layers"))
def test_layer_case(case, tmp_path):
    network, weights = case.load(tmp_path)
    x, layers = case.input()[None], case.output_layers(heads=False)
    for size in SIZES[:3]:
        outputs = circuit("fp32", *size).engine(network, weights, layers, 1, None).forward(x)
        case.check_outputs({layer: output[0] for layer, output in zip(layers, outputs, strict=True)})
    check(circuit("int8", *SIZES[1]), network, weights, x)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_sizes_that_divide_no_channel_count(size, precision, tmp_path):
    network, weights, x = case_of(tmp_path, AWKWARD, batch=2, width=24, height=16)
    check(circuit(precision, *size), network, weights, x)
    check(circuit(precision, *size), network, weights, x, list(range(len(network.layers))))


@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize("seed", range(60))
def test_random_graph(seed, precision, tmp_path):
    check(circuit(precision, *SIZES[seed % len(SIZES)]), *random_case(seed, tmp_path))


@pytest.mark.parametrize(
    ("tables", "rules", "on_host"),
    [
        (True, {}, []),
        (True, {"version": 1}, [0, 2, 4, 5]),
        (False, {}, [0, 2, 4, 5]),
        (True, {"float_layers": [1, 2]}, [1, 2]),
    ],
    ids=["tables", "first calibration", "first interface", "float layers"],
)
def test_curves_stay_on_the_chip_with_a_new_calibration_and_circuit(tables, rules, on_host, tmp_path):
    layers = conv(13, 3, "mish") + POOL + conv(13, 1, "swish") + conv(13) + "[shortcut] from=-2 activation=mish"
    case = case_of(tmp_path, layers + conv(30, 1, "logistic"), batch=2)
    assert check(circuit("int8", *SIZES[1], tables=tables), *case, **rules) == on_host


@pytest.mark.parametrize("more", ["", "stride=2", "stride=5", "dilation=2"])
def test_rows_of_several_tiles(more, tmp_path):
    network, weights, x = case_of(tmp_path, conv(5, more=more) + POOL, width=37, height=11, channels=7)
    check(circuit("fp32", 4, 2, max_window=4 * 45), network, weights, x)


@pytest.mark.parametrize(("precision", "depth"), [("int8", None), ("fp32", 0)])
def test_the_channel_depths_of_hardware_do_not_deadlock(precision, depth, tmp_path):
    depth = find_board("DE5-Net").design(precision).channel_depth if depth is None else depth
    layers = conv(7) + "[maxpool] size=3 stride=2" + conv(7, 1) + "[shortcut] from=-2 [upsample] stride=2"
    network, weights, x = case_of(tmp_path, layers, width=6, height=4)
    check(circuit(precision, 4, 4, max_window=64, channel_depth=depth), network, weights, x)


def test_threads_and_models_take_turns_on_the_chip(tmp_path):
    network, weights, x = case_of(tmp_path, DETECTOR, batch=6)
    models = [model_on(circuit("fp32"), network, weights, x) for _ in range(2)]
    want = models[0].forward(x)[0]
    with ThreadPoolExecutor(4) as pool:
        got = pool.map(lambda index: models[index % 2].forward(x[index : index + 1])[0], range(len(x)))
    np.testing.assert_array_equal(np.concatenate(list(got)), want)


def test_a_binary_of_another_design_is_refused():
    backend = circuit("fp32", 8, 12)
    with pytest.raises(DeviceError, match="not the design 16 x 32"):
        FpgaBackend(backend.context, backend.context.program(SOURCE, backend.design.macros), circuit("fp32").design)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_verify_names_the_first_wrong_layer(precision, tmp_path, monkeypatch):
    network, weights, x = case_of(tmp_path, DETECTOR)
    backend, pack = circuit(precision), fpga_engine.pack_filters
    assert all(row.error <= row.tolerance for row in verify(model_on(backend, network, weights, x).runner))

    def broken(sweep, *arguments):
        filters, finishes = pack(sweep, *arguments)
        return -filters if sweep.step.layer == 2 else filters, finishes

    monkeypatch.setattr(fpga_engine, "pack_filters", broken)
    assert (
        next(row.layer for row in verify(model_on(backend, network, weights, x).runner) if row.error > row.tolerance)
        == 2
    )


def test_bench_runs_every_step(tmp_path):
    network, weights, x = case_of(tmp_path, DETECTOR)
    model = model_on(circuit("fp32"), network, weights, x, batch=2)
    measure.network_call(model.runner, picture())()
    rows = measure.profile(model.runner, picture())
    assert [row.label for row in rows] == ["0: conv 3x3 + pool 2x2/2 8x6x8", "2: conv 3x3 8x6x8", "3: conv 1x1 16x6x8"]
    assert rows[2].flops == 2 * 2 * 16 * 8 * 6 * 8
