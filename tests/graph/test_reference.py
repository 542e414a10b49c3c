"""What the conformance cases leave open about the reference, and the random graphs that kernels are tested on."""

import tracemalloc

import numpy as np
import pytest

from tests.support.cfg_text import read_layers
from tests.support.conformance import REPOSITORY
from tests.support.random_graphs import random_case, random_cfg
from yolocl.formats.darknet.cfg import read_cfg
from yolocl.graph import layers, reference, windows
from yolocl.graph.activations import ACTIVATIONS
from yolocl.graph.cost import flops, parameter_count
from yolocl.graph.decode import decode
from yolocl.graph.random_weights import random_weights

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation_stays_finite_float32_and_leaves_its_input(name):
    x = np.array([-1e30, -1e4, -100, -1e-30, 0, 1e-30, 100, 1e4, 1e30], np.float32).reshape(3, 1, 3)
    x.flags.writeable = False
    y = ACTIVATIONS[name](x)
    assert y.dtype == np.float32
    assert np.isfinite(y).all()


def test_random_graphs_are_valid_tame_and_cover_every_layer(tmp_path):
    kinds = set()
    for seed in range(60):
        network, weights, x = random_case(seed, tmp_path, discontinuous=seed % 2)
        tensors = {layers.INPUT: x[0]}
        for layer in network.layers:
            output = reference.run_layer(layer, [tensors[i] for i in layer.inputs], weights.get(layer.index))
            assert output.dtype == np.float32
            assert np.abs(output).max() < 200
            tensors[layer.index] = output
            kinds.add(type(layer))
    assert kinds == {*layers.Layer.__subclasses__(), *layers.Head.__subclasses__()} - {layers.Head}
    assert random_cfg(1) == random_cfg(1) != random_cfg(2)


def test_a_batch_is_its_images_and_layers_come_in_the_order_asked(tmp_path):
    network, weights, x = random_case(3, tmp_path, batch=3)
    asked = [len(network.layers) - 1, 0, layers.INPUT, 0]
    together = reference.run(network, weights, x, asked)
    np.testing.assert_array_equal(together[2], x)
    for got, want in zip(together, reference.run(network, weights, x[2:], asked), strict=True):
        np.testing.assert_array_equal(got[2:], want)


def test_tensors_are_freed_along_a_long_network(tmp_path):
    network = read_layers(tmp_path, "[activation] activation=relu " * 2000, width=64, height=64).network
    x = np.ones((1, 3, 64, 64), np.float32)
    tracemalloc.start()
    try:
        reference.run(network, {}, x, network.outputs)
        assert tracemalloc.get_traced_memory()[1] < 50 * x.nbytes
    finally:
        tracemalloc.stop()


def test_convolving_in_bands_changes_nothing(tmp_path, monkeypatch):
    network = read_layers(tmp_path, "[conv] filters=6 groups=3 size=3 pad=1 stride=2", height=13).network
    arguments = network, random_weights(network), np.random.default_rng(0).random((1, 3, 13, 16), np.float32), [0]
    whole = reference.run(*arguments)
    monkeypatch.setattr(windows, "_BAND_VALUES", 500)
    np.testing.assert_allclose(reference.run(*arguments), whole, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    "section",
    ["[reorg] stride=2", "[reorg3d] stride=2", "[reorg] stride=2 reverse=1", "[crop] crop_width=3 noadjust=1"],
)
def test_moving_layers_carry_indices(section, tmp_path):
    network = read_layers(tmp_path, section, channels=4).network
    indices = np.arange(network.input_shape.size, dtype=np.int32).reshape(network.input_shape)
    moved = reference.run_layer(network.layers[0], [indices], None)
    assert (moved.dtype, moved.shape) == (np.int32, network.layers[0].shape)
    assert len(np.unique(moved)) == moved.size


def test_candidates_are_numbered_by_head_then_cell_then_anchor(tmp_path):
    head = "[conv] filters=14 [yolo] classes=2 num=2 anchors=1,2,3,4 "
    network = read_layers(tmp_path, head * 2, width=4, height=3).network
    inputs = np.full((2, 2, 2, 7, 3, 4), -20, np.float32)  # head, image, anchor, field, row, column
    inputs[1, 1, 1, :, 2, 1] = [0, 0, 0, 1000, 20, -20, 0]
    (found,) = decode(network, list(inputs.reshape(2, 2, 14, 3, 4)), 0.25)
    assert (found["image"], found["origin"], found["class_id"], found["score"]) == (1, 24 + 9 * 2 + 1, 1, 0.5)
    np.testing.assert_allclose(found["box"], [1.5 / 4, 2.5 / 3, 3 / 4, np.inf])
    assert len(decode(network, list(inputs.reshape(2, 2, 14, 3, 4)), 0.5)) == 0


@pytest.mark.parametrize(("point", "centre"), [("center", 0.5), ("left_top", 0.75), ("right_bottom", 0.25)])
def test_gaussian_point(point, centre, tmp_path):
    section = f"[Gaussian_yolo] classes=1 anchors=0.5,0.5 yolo_point={point}"
    network = read_layers(tmp_path, section, width=1, height=1, channels=10).network
    (found,) = decode(network, [np.zeros((1, 10, 1, 1), np.float32)], 0.1)
    assert (found["score"], found["box"].tolist()) == (0.125, [centre, centre, 0.5, 0.5])


@pytest.mark.parametrize("name", ["yolov4", "yolov7-tiny", "yolov2-tiny-voc", "yolo-fastest-1.1"])
def test_random_weights_keep_values_near_one_and_boxes_few(name):
    network = read_cfg(REPOSITORY / "cfg" / f"{name}.cfg", (96, 96)).network
    x = np.random.default_rng(0).random((1, 3, 96, 96), np.float32)
    outputs = reference.run(network, random_weights(network), x, range(len(network.layers)))
    assert all(0.1 < np.sqrt(np.mean(output**2)) < 5 for output in outputs)
    assert len(decode(network, [outputs[index] for index in network.outputs], 0.25)) < 100


def test_cost_of_a_known_network():
    network = read_cfg(REPOSITORY / "cfg" / "yolov4-tiny.cfg").network
    assert 20 + 4 * sum(parameter_count(network, layer) for layer in network.layers) == 24251276
    assert flops(network, network.layers[0]) == 2 * 208 * 208 * 32 * 27
    assert sum(flops(network, layer) for layer in network.layers) == pytest.approx(6.910e9, abs=1e6)
