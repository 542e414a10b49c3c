"""Every setting that the gpu backend can choose gives the reference's results."""

import os

import pytest

from tests.support.devices import backend_named, model_of
from tests.support.models import POOL, assert_as_reference, case_of, conv
from tests.support.tilings import METHODS, force
from yolocl.backends.gpu.tiling import TILE_SPEEDS

EXHAUSTIVE = "YOLOCL_TEST_SEEDS" in os.environ
SPLIT_TILES = list(TILE_SPEEDS)[1::4]  # split-K is a second compilation of each tile

# Each kind of output, with sizes that are no multiple of any tile's, and some that need several of the largest.
LAYERS = "".join(
    [
        conv(21),
        conv(21) + "[shortcut] from=-2 activation=linear" + POOL,
        conv(137) + "[upsample] stride=2",
        conv(24, 1),
        conv(16, more="groups=2 dilation=2"),
        conv(7, 5, more="stride=2"),
    ]
)


@pytest.mark.parametrize("tile", TILE_SPEEDS, ids=lambda tile: "-".join(map(str, tile)))
def test_tile(tile, tmp_path):
    network, weights, x = case_of(tmp_path, LAYERS, batch=3, width=14, height=10)
    for method in METHODS if EXHAUSTIVE or tile in SPLIT_TILES else ("direct", "winograd"):
        backend = backend_named("gpu")
        device = backend.context.device
        if tile.items > device.largest_group or tile.local_bytes > device.local_memory:
            pytest.skip("the tile is too large for this device")
        used = force(backend, tile, method)
        with model_of(network, weights, backend, batch=2) as model:
            assert_as_reference(model, network, weights, x)
        assert method in used
