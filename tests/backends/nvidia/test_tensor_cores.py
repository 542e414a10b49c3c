"""The tensor-core kernels on a real GPU. tests/backends/test_oclgrind.py covers their index arithmetic without one."""

import os

import numpy as np
import pytest

from tests.support.blocks import depthwise, excitation, inverted_residual
from tests.support.devices import model_of
from tests.support.models import POOL, assert_as_reference, assert_same_boxes, case_of, conv, picture, yolo
from tests.support.processes import output_of, start_python
from tests.support.random_graphs import random_case
from tests.support.tensor_cores import (
    GUESTS,
    NVIDIA_BACKENDS,
    PATCH_TILES,
    SHORTCUT,
    check_guests,
    check_patches,
    force_tile,
    half_backend,
)
from tests.support.videos import yuv_noise
from yolocl.backends.nvidia.backend import HopperBackend

SEEDS = range(*map(int, os.environ.get("YOLOCL_TEST_SEEDS", "0:12").split(":")))

# Each kind of output and activation, with sizes that are no multiple of any tile's.
LAYERS = "".join(
    [
        conv(21),
        conv(21, 3, "mish") + SHORTCUT + POOL,
        conv(300, 3, "swish") + "[upsample] stride=2",
        conv(128, 1) + POOL,
        conv(64, 3, "logistic"),
        conv(64, more="groups=4 dilation=3"),
        conv(7, 5, more="stride=2"),
    ]
)


@pytest.mark.parametrize("name", NVIDIA_BACKENDS)
@pytest.mark.parametrize("split", [False, True])
def test_every_tile(name, split, tmp_path):
    network, weights, x = case_of(tmp_path, LAYERS, batch=5, width=20, height=12)
    for tile in half_backend(name).family_type.tiles:
        backend = half_backend(name)
        used = force_tile(backend, tile, split)
        with model_of(network, weights, backend, batch=3) as model:
            assert_as_reference(model, network, weights, x)
        assert {tiling[:2] for tiling in used} == {tile}


@pytest.mark.parametrize("tile", PATCH_TILES, ids=str)
def test_every_tile_of_patches(tile, tmp_path):
    if not isinstance(backend := half_backend("nvidia"), HopperBackend):
        pytest.skip("there is no NVIDIA GPU with wgmma")
    check_patches(tmp_path, backend, tile, tile[0] < 256, width=22, height=18)


@pytest.mark.parametrize("name", NVIDIA_BACKENDS)
def test_guests(name, tmp_path):
    check_guests(tmp_path, half_backend(name), GUESTS, width=38, height=26)


@pytest.mark.parametrize("name", NVIDIA_BACKENDS)
@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph(name, seed, tmp_path):
    network, weights, x = random_case(seed, tmp_path, 4)
    with model_of(network, weights, half_backend(name), batch=1 + seed % 3) as model:
        assert_as_reference(model, network, weights, x)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("stem", [conv(16) + POOL, conv(40, 3, "mish") + POOL, conv(32, more="stride=2")])
def test_frames_are_resized_inside_the_first_convolution(stem, channels, tmp_path):
    network, weights, _ = case_of(tmp_path, stem + yolo(2), width=68, height=36, channels=channels)
    pictures = [picture(0, 1, 1), picture(1, 640, 200), picture(2, 30, 110), yuv_noise(91, 50)]
    with model_of(network, weights, half_backend("nvidia"), batch=2) as model:
        found = model.detect_batch(pictures, 0.001, 0, letterbox=True)
    wanted = model_of(network, weights, None).detect_batch(pictures, 0.001, 0, letterbox=True)
    for got, want in zip(found, wanted, strict=True):
        assert len(want)
        assert_same_boxes(got, want, 0.001, 5e-3)


REPEATS = """
    import pathlib, sys
    from tests.backends.nvidia.test_tensor_cores import repeat_runs
    repeat_runs(sys.argv[1], pathlib.Path(sys.argv[2]))
    print("same")
"""


def repeat_runs(name, folder):
    """Inputs alternate, so a job that started before its inputs were ready would read the other run's values."""
    layers = conv(32) + (conv(64) + conv(64, 1) + SHORTCUT) * 6 + POOL + conv(256) + conv(32, 1)
    layers += (depthwise(32) + excitation(32, 8) + inverted_residual(48, 32)) * 2
    network, weights, x = case_of(folder, layers, batch=9, width=26, height=26)
    with model_of(network, weights, half_backend(name), batch=8) as model:
        assert len(model.runner.engine().steps) == 2
        assert_as_reference(model, network, weights, x)
        inputs = x[:8], x[1:], x[5:]
        first = [model.forward(batch)[0] for batch in inputs]
        for turn in range(900):
            np.testing.assert_array_equal(model.forward(inputs[turn % 3])[0], first[turn % 3])


@pytest.mark.parametrize("name", NVIDIA_BACKENDS)
def test_processes_that_share_the_gpu_always_get_the_same_results(name, tmp_path_factory):
    half_backend(name)
    processes = [start_python(REPEATS, name, tmp_path_factory.mktemp("model")) for _ in range(3)]
    assert [output_of(process) for process in processes] == ["same"] * 3
