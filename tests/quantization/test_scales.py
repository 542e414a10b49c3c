"""The int8 arithmetic, in NumPy."""

import numpy as np
import pytest

from tests.support.cfg_text import read_layers
from tests.support.int8 import calibrated
from tests.support.models import POOL, case_of, conv
from yolocl.backends.reference import ReferenceEngine
from yolocl.graph import reference
from yolocl.graph.network import Parameters
from yolocl.quantization.roles import sums_of
from yolocl.quantization.scales import Calibration, Quantization
from yolocl.tools.verify import relative_error


def in_int8(network, weights, quantization, x):
    return ReferenceEngine(network, weights, network.outputs, quantization).forward(x)[0]


def one_filter_each(folder, kernel, bias, activation):
    """One input channel, where a step of the input and of the output is 1."""
    network = read_layers(folder, conv(len(kernel), 1, activation), width=5, height=1, channels=1).network
    weights = {0: Parameters(np.float32(kernel).reshape(-1, 1, 1, 1), np.float32(bias))}
    ranges = {"input": np.float32([127]), "0": np.full(len(kernel), 127, np.float32)}
    return network, weights, Quantization(network, weights, Calibration(ranges, 1))


def test_results_round_half_up_and_saturate(tmp_path):
    network, weights, quantization = one_filter_each(tmp_path, [127 / 128, 127], [0, 0], "linear")
    got = in_int8(network, weights, quantization, np.float32([64, -64, 1.4, 500, np.nan]).reshape(1, 1, 1, 5))
    assert got.reshape(2, 5).tolist() == [[64, -63, 1, 126, 0], [127, -127, 127, 127, 0]]


def test_each_filter_has_its_own_scale_and_a_dead_one_keeps_its_bias(tmp_path):
    network, weights, quantization = one_filter_each(tmp_path, [1, -0.02, 1e-20, 0], [0, 0, 50, 0], "leaky")
    layer = network.layers[0]
    assert quantization.filters(layer, sums_of(network, layer)).kernel.ravel().tolist() == [127, -127, 0, 0]
    got = in_int8(network, weights, quantization, np.full((1, 1, 1, 5), -100, np.float32))
    assert got[0, :, 0, 0].tolist() == [-10, 2, 50, 0]


@pytest.mark.parametrize(
    "layers",
    [
        conv(8) + POOL + conv(8, more="groups=2 batch_normalize=1"),
        conv(8) + "[upsample] stride=1 scale=30 [route] layers=-1,-2" + conv(4),
        conv(8) + "[upsample] stride=1 scale=3 [route] layers=-1,-2 [reorg] stride=2",
        conv(8) + conv(4) + "[shortcut] from=-2 activation=leaky",
        conv(8, activation="mish") + "[avgpool] [connected] output=6 activation=linear [softmax]",
    ],
)
def test_it_stays_near_float32(layers, tmp_path):
    network, weights, x = case_of(tmp_path, layers, batch=2)
    got = in_int8(network, weights, calibrated(network, weights, x), x)
    assert 0 < relative_error(got, reference.run(network, weights, x, network.outputs)[0]) < 0.03


def test_the_bias_makes_up_for_what_rounding_takes_from_the_weights(tmp_path):
    network = read_layers(tmp_path, conv(1, 1, "linear"), width=1, height=1, channels=101).network
    weights = {0: Parameters(np.float32([127] + [0.4] * 100).reshape(1, -1, 1, 1), np.float32([0]))}
    x = np.float32([0] + [2] * 100).reshape(1, -1, 1, 1)
    ranges = {"input": np.full(101, 127, np.float32), "0": np.float32([127])}
    calibrations = (Calibration(ranges, 2, means) for means in ({}, {"input": x.ravel()}))
    assert [in_int8(network, weights, Quantization(network, weights, c), x).item() for c in calibrations] == [0, 80]


def test_a_faint_channel_gets_finer_steps_as_more_images_bear_it_out(tmp_path):
    network, weights, x = case_of(tmp_path, conv(2, 1, "linear"), batch=40)
    weights[0].kernel[1], weights[0].bias[:] = weights[0].kernel[0] / 16, 0
    one, many = (calibrated(network, weights, images).scales("0") for images in (x[:1], x))
    assert one[0] == one[1] and 8 < many[0] / many[1] < 16


def test_sums_are_clipped_where_their_curve_is_flat(tmp_path):
    network, weights, x = case_of(tmp_path, conv(4, 1, "logistic"))
    assert 5 < 127 * calibrated(network, weights, 50 * x).scales("0 sums")[0] < 6


@pytest.mark.parametrize(("version", "total"), [(1, 127), (2, 130)])
def test_a_window_keeps_its_sum(version, total, tmp_path):
    network = read_layers(tmp_path, conv(1), channels=1).network
    weights = {
        0: Parameters(np.float32([127, 0.1, 0.45, 0.4, 0.3, 0.44, 0.43, 0.4, 0.4]).reshape(1, 1, 3, 3), np.float32([0]))
    }
    rules = Quantization(network, weights, Calibration({"input": np.float32([127]), "0": np.float32([127])}, version))
    kernel = rules.filters(network.layers[0], sums_of(network, network.layers[0])).kernel.ravel()
    assert (kernel.sum(), kernel[1:].nonzero()[0].tolist()) == (total, [1, 4, 5] * (version - 1))


def test_a_large_map_is_clipped_only_if_its_peaks_are_rare(tmp_path):
    network, weights, x = case_of(tmp_path, conv(1, 1, "linear") * 2, channels=1, width=100, height=100)
    weights[0].kernel[:], weights[0].bias[:] = 1, 0
    spiked = x / 100
    spiked[..., 0, 0] = 1
    ranges = [127 * calibrated(network, weights, image).scales("0")[0] for image in (x, spiked)]
    assert ranges == pytest.approx([1, 0.55], abs=0.01)
