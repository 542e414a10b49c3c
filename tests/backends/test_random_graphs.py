"""Every backend gives the reference's results on random networks. YOLOCL_TEST_SEEDS=100:400 tries other seeds."""

import os
import random

import numpy as np
import pyopencl as cl
import pytest

from tests.support.devices import BACKENDS, model_of
from tests.support.models import assert_as_reference
from tests.support.random_graphs import random_case
from tests.support.tilings import frugal_backend
from yolocl.graph.decode import decode

SEEDS = range(*map(int, os.environ.get("YOLOCL_TEST_SEEDS", "0:18").split(":")))


def spoil_arena(model):
    """Every value that a kernel reads must have been written in the same run."""
    workspace = model.runner.engine().workspace
    cl.enqueue_fill_buffer(workspace.queue, workspace.arena, np.uint8(0xFF), 0, workspace.arena.size).wait()


def check_candidates(model, network, x, thresh):
    """The device's decoding, against the reference's decoding of the same head inputs."""

    def by_key(rows):
        return {row[:3]: row[3:] for row in rows.tolist()}

    rows = model.runner.engine().submit(x, thresh)()
    got, want = by_key(rows), by_key(decode(network, model.forward(x), thresh))
    assert len(got) == len(rows)
    for key in got.keys() ^ want.keys():
        score = (got.get(key) or want[key])[0]
        assert score == pytest.approx(thresh, rel=1e-5), key
    both = sorted(got.keys() & want.keys())
    for field in (0, 1):
        np.testing.assert_allclose(*([found[key][field] for key in both] for found in (got, want)), 1e-4, 1e-6)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph(seed, backend, tmp_path):
    rng = random.Random(seed)
    batch = rng.choice((1, 2, 3))
    network, weights, x = random_case(seed, tmp_path, batch + 1)  # a full batch, and then a partial one
    with model_of(network, weights, frugal_backend(backend, seed=seed), batch) as model:
        spoil_arena(model)
        assert_as_reference(model, network, weights, x)
        if network.heads:
            check_candidates(model, network, x[:batch], 0.005)
            check_candidates(model, network, x[-1:], 0.01)
        assert_as_reference(model, network, weights, x, rng.sample(range(len(network.layers)), 3))


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_random_graph_in_half_precision(seed, tmp_path):
    network, weights, x = random_case(seed, tmp_path, 3)
    with model_of(network, weights, frugal_backend("gpu", "fp16", seed // 3 % 2), 2) as model:
        spoil_arena(model)
        assert_as_reference(model, network, weights, x)
        if network.heads:
            check_candidates(model, network, x[:2], 0.005)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("seed", SEEDS[::2])
def test_nan_and_infinity_stay_in_their_image(seed, backend, tmp_path):
    network, weights, x = random_case(seed, tmp_path, 2)
    with model_of(network, weights, frugal_backend(backend, seed=seed), 2) as model:
        want = model.forward(x)
        for value in (np.nan, np.inf, -3e38):
            bad = np.full_like(x, value)
            beside = model.forward(np.stack([bad[0], x[1]]))
            model.forward(bad)
            if network.heads:
                model.detect_tensor(bad[0], thresh=0.5)
            for clean, neighbour, after in zip(want, beside, model.forward(x[:1]), strict=True):
                np.testing.assert_array_equal(neighbour[1], clean[1])
                np.testing.assert_array_equal(after[0], clean[0])
