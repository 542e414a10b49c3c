"""Depthwise layers and the blocks around them, grouped layers, large pools and softmax."""

from dataclasses import replace

import pytest

from tests.support.blocks import CASES, SHORTCUT, check, check_case, depthwise, excitation, inverted_residual
from tests.support.devices import BACKENDS, backend_named, model_of
from tests.support.models import POOL, assert_as_reference, case_of, conv
from tests.support.tilings import frugal_backend
from yolocl.backends.gpu import separable
from yolocl.backends.gpu.separable_tiling import SeparableTile
from yolocl.errors import YoloclWarning
from yolocl.runtime.context import BuildError, Context
from yolocl.runtime.launch import Kernel, Launch

SIZE = {"width": 11, "height": 9}


def backend_with_units(monkeypatch, units):
    backend = frugal_backend("gpu")
    monkeypatch.setattr(backend.context, "compute_units", units)
    return backend


@pytest.mark.parametrize("name", CASES)
def test_each_kind_of_step(name, monkeypatch, tmp_path):
    check_case(tmp_path, name, backend_with_units(monkeypatch, 100), **SIZE)


@pytest.mark.parametrize("name", ["inverted residuals", "excitations"])
def test_tensors_that_are_padded_beyond_a_vector(name, monkeypatch, tmp_path):
    """As they are for the tensor cores."""
    backend = backend_with_units(monkeypatch, 100)
    backend.target = replace(backend.target, vector=8)
    check_case(tmp_path, name, backend, **SIZE)


@pytest.mark.parametrize("units", [1, 8, 100])
def test_a_device_of_any_size_is_filled_correctly(units, monkeypatch, tmp_path):
    """The length of a run and the number of parts follow from it."""
    layers = depthwise(22) + excitation(22, 3) + depthwise(22, 5, more="stride=2")
    backend = backend_with_units(monkeypatch, units)
    assert check(tmp_path, layers, backend, channels=22, width=45, height=39) == ["5 depthwise excite", "1 depthwise"]


def test_long_runs_with_the_sizes_compiled_in(monkeypatch, tmp_path):
    """The windows of the first two span as many rows as are held in registers, and those of the last one more."""
    layers = depthwise(22, more="dilation=2") + depthwise(22, 2, more="stride=2") + depthwise(22, more="stride=2")
    backend = backend_with_units(monkeypatch, 1)
    backend.specialised, backend.group_size = True, 8
    assert check(tmp_path, layers, backend, channels=22, width=19, height=33) == ["1 depthwise"] * 3


@pytest.mark.parametrize("pool", ["[avgpool]", "[maxpool] size=40 stride=30"])
def test_groups_share_a_large_window(pool, monkeypatch, tmp_path):
    steps = check(tmp_path, pool, backend_with_units(monkeypatch, 100), channels=70, width=41, height=37)
    assert steps == ["1 large_pool large_pool"]


@pytest.mark.parametrize(
    "tile",
    [SeparableTile(1, 1, 1, 4), SeparableTile(2, 3, 2, 2), SeparableTile(4, 5, 4, 1), SeparableTile(8, 7, 4, 2)],
    ids=str,
)
def test_any_tile_gives_the_same_block(tile, monkeypatch, tmp_path):
    monkeypatch.setattr(separable, "choose_tile", lambda *_: tile)
    layers = (
        inverted_residual(15, 6, 5, "swish", "stride_y=2") + inverted_residual(18, 6, 2) + depthwise(6) + conv(9, 1)
    )
    steps = check(tmp_path, layers, frugal_backend("gpu"), channels=5, **SIZE)
    assert steps == ["3 separable", "3 separable", "2 separable"]


@pytest.mark.parametrize(
    ("layers", "wanted", "counts"),
    [
        (inverted_residual(8, 4), [0, 2], "12"),
        (inverted_residual(8, 4), [1, 2], "111"),
        (inverted_residual(8, 8) + "[shortcut] from=1 activation=linear", None, "111"),
        (inverted_residual(8, 8) + "[shortcut] from=0 activation=linear", None, "12"),
        (inverted_residual(8, 4) + POOL, None, "111"),
        (inverted_residual(8, 4, more="dilation=2"), None, "111"),
        (depthwise(4) + excitation(4, 2), [3, 4], "11111"),
        (depthwise(4) + excitation(4, 2), [0, 4], "5"),
    ],
)
def test_only_what_nothing_else_needs_is_left_unwritten(layers, wanted, counts, tmp_path):
    steps = check(tmp_path, layers, frugal_backend("gpu"), wanted, channels=4)
    assert "".join(step[0] for step in steps) == counts


def test_a_block_too_wide_for_local_memory_runs_apart(tmp_path):
    steps = check(tmp_path, inverted_residual(2048, 4), frugal_backend("gpu"), width=3, height=3)
    assert steps == ["1 conv", "1 depthwise", "1 conv"]


def test_narrow_groups_have_a_kernel_of_their_own(tmp_path):
    layers = conv(24, 3, "mish", "groups=3 stride=2") + conv(24, 3, more="groups=6 dilation=2")
    layers += SHORTCUT.replace("-4", "0") + conv(48, 5, more="groups=24")
    assert check(tmp_path, layers, backend_named("gpu"), channels=36, **SIZE) == ["1 grouped"] * 3


@pytest.mark.parametrize("name", BACKENDS)
def test_images_share_a_local_layers_weights_in_a_batch_that_is_not_full(name, tmp_path):
    network, weights, x = case_of(tmp_path, "[local] filters=3 size=3 pad=1", batch=7, width=4, height=3, channels=40)
    assert_as_reference(model_of(network, weights, backend_named(name), batch=10), network, weights, x)


def test_groups_shrink_to_a_kernels_own_limit(monkeypatch, tmp_path):
    sizes = []
    monkeypatch.setattr(Kernel, "largest_group", lambda kernel, device: 128)
    monkeypatch.setattr(Launch, "items", recording(sizes))
    assert check(tmp_path, "[avgpool]", frugal_backend("gpu")) == ["1 large_pool"]
    assert max(sizes) <= 128


def recording(sizes, items=Launch.items):
    return lambda launch, images: sizes.append(launch.group_size[0]) or items(launch, images)


def test_a_specialised_kernel_that_does_not_build_gives_way_to_the_general_one(monkeypatch, tmp_path):
    backend, program = frugal_backend("gpu"), Context.program

    def failing(context, file, macros, *rest):
        if "SIZES" in macros:
            raise BuildError(f"it could not build {file}")
        return program(context, file, macros, *rest)

    backend.specialised = True
    monkeypatch.setattr(Context, "program", failing)
    with pytest.warns(YoloclWarning, match=r"gpu/separable\.cl\. Using its general form"):
        check_case(tmp_path, "separable", backend, **SIZE)
