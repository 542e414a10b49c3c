import tracemalloc

import numpy as np
import pytest

from tests.support.cfg_text import cfg_text, read_layers, read_text, weights_bytes
from yolocl.errors import ModelError, YoloclWarning
from yolocl.formats.darknet.weights import read_weights, weights_size

pytestmark = pytest.mark.filterwarnings("error")

LAYERS = "[conv] filters=2 batch_normalize=1 [maxpool] [conv] filters=3"
VALUES = np.arange(1.0, 24.0)  # 2 x 4 + 6 for layer 0, and 3 + 6 for layer 2


def read(folder, content, layers=LAYERS, **input_shape):
    path = folder / "model.weights"
    path.write_bytes(content)
    return read_weights(path, read_layers(folder, layers, **input_shape))


@pytest.mark.parametrize(
    ("version", "seen_bytes"),
    [((0, 1, 0), 4), ((0, 2, 5), 8), ((1, 0, 0), 8), ((1001, 0, 0), 8), ((981668463, 1063675494, 973279855), 4)],
)
def test_every_header_is_read(version, seen_bytes, tmp_path):
    weights = read(tmp_path, weights_bytes(VALUES, version, seen_bytes))
    assert sorted(weights) == [0, 2]
    assert weights[0].bias.tolist() == [1, 2]
    assert [part.tolist() for part in weights[0].norm] == [[3, 4], [5, 6], [7, 8]]
    assert weights[0].kernel.shape == (2, 3, 1, 1)
    assert weights[2].kernel.ravel().tolist() == [18, 19, 20, 21, 22, 23]


@pytest.mark.parametrize(
    ("version", "seen", "length"),
    [
        ((0, 0, 0), (64000, 0), 20),
        ((0, 1, 0), (0, 0), 20),
        ((0, 0, 0), (0, 64000), 20),
        ((0, 2, 0), (64000,), 16),
    ],
)
def test_a_converters_header_is_read_by_the_files_size(version, seen, length, tmp_path):
    content = np.array([*version, *seen], "<i4").tobytes() + VALUES.astype("<f4").tobytes()
    with pytest.warns(YoloclWarning, match=f"only one of {length} fits the file's size") as caught:
        weights = read(tmp_path, content)
    assert len(caught) == 1
    assert (weights[0].bias.tolist(), weights[2].kernel.ravel()[-1]) == ([1, 2], 23)


def test_four_bytes_more_or_fewer_at_the_end_do_not_move_the_header(tmp_path):
    with pytest.warns(YoloclWarning, match="the extra 4 are ignored"):
        assert read(tmp_path, weights_bytes([*VALUES, 0], (0, 1, 0), 4))[0].bias.tolist() == [1, 2]
    with pytest.raises(ModelError, match="ends in layer 2"):
        read(tmp_path, weights_bytes(VALUES[:-1]))


def test_size(tmp_path):
    cfg = read_layers(tmp_path, LAYERS)
    assert (weights_size(cfg), weights_size(cfg, header=16)) == (112, 108)


@pytest.mark.parametrize(
    ("size", "place"),
    [(7, "its header"), (18, "the header"), (20, "layer 0"), (75, "layer 0"), (76, "layer 2"), (111, "layer 2")],
)
def test_cut_short(size, place, tmp_path):
    with pytest.raises(ModelError, match=f"model.weights .*ends in(side)? {place}") as caught:
        read(tmp_path, weights_bytes(VALUES)[:size])
    assert f"has {size} bytes" in str(caught.value)
    assert "model.cfg needs 112" in str(caught.value)


def test_extra_bytes_draw_a_warning(tmp_path):
    with pytest.warns(YoloclWarning, match="has 115 bytes, but model.cfg needs 112; the extra 3 are ignored"):
        assert read(tmp_path, weights_bytes(VALUES) + b"abc")[2].bias.tolist() == [15, 16, 17]


def test_larger_file_of_another_cfg_is_caught_by_its_variances(tmp_path):
    with pytest.warns(YoloclWarning), pytest.raises(ModelError, match=r"layer 0 .* negative variance.*112 bytes.*420"):
        read(tmp_path, weights_bytes(np.resize([0.5, -0.5], 100)))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(("place", "layer"), [(0, 0), (7, 0), (13, 0), (14, 2), (22, 2)])
def test_diverged_training_names_the_layer(value, place, layer, tmp_path):
    values = VALUES.copy()
    values[place] = value
    with pytest.raises(ModelError, match=f"layer {layer} .* NaN or infinite"):
        read(tmp_path, weights_bytes(values))


def test_download_that_was_reserved_but_not_finished(tmp_path):
    with pytest.warns(YoloclWarning, match="layer 2 .* all zeros"):
        read(tmp_path, weights_bytes(np.where(VALUES < 12, VALUES, 0)))


def test_unknown_data_is_not_taken_for_weights(tmp_path):
    with pytest.raises(ModelError, match="is not a Darknet weights file"):
        read(tmp_path, b"Quota exceeded for this file. " * 20)


@pytest.mark.parametrize("size", [(2, 2), (8, 8)])
def test_connected_layer_fits_only_its_own_size(size, tmp_path):
    (tmp_path / "model.weights").write_bytes(weights_bytes(np.ones(49)))
    cfg = read_text(tmp_path, cfg_text("[connected]", width=4, height=4), size)
    with pytest.raises(ModelError, match=r"layer 0 \[connected\] fit only the size they were trained at"):
        read_weights(tmp_path / "model.weights", cfg)


def test_dontloadscales_leaves_darknets_starting_values(tmp_path):
    first = read(tmp_path, weights_bytes([1, 2, 3, 4]), "[conv] batch_normalize=1 dontloadscales=1")[0]
    assert first.kernel.ravel().tolist() == [2, 3, 4]
    assert [part.tolist() for part in first.norm] == [[1], [0], [0]]


def test_dontload_would_run_untrained_and_is_refused(tmp_path):
    with pytest.raises(ModelError, match=r"model.cfg, line 6: layer 1 .* dontload=1"):
        read(tmp_path, weights_bytes([1, 2, 3, 4]), "[conv] [conv] dontload=1")


def test_sharing_takes_the_other_layers_batch_norm(tmp_path):
    weights = read(tmp_path, weights_bytes(np.ones(5)), "[conv] batch_normalize=1 [conv] share_index=0", channels=1)
    assert weights[1] is weights[0]


def test_the_file_is_held_in_memory_once(tmp_path):
    cfg = read_layers(tmp_path, "[conv] filters=256 size=3 pad=1 " * 4, channels=256)
    path = tmp_path / "model.weights"
    path.write_bytes(weights_bytes(np.ones(weights_size(cfg, header=0) // 4)))
    tracemalloc.start()
    try:
        read_weights(path, cfg)
        assert tracemalloc.get_traced_memory()[1] < 1.2 * weights_size(cfg)
    finally:
        tracemalloc.stop()
