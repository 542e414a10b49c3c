"""The Hopper kernel's indexing and hand-overs, without a GPU."""

from functools import partial
from unittest.mock import Mock

import pytest

from tests.support.devices import model_of
from tests.support.hopper import simulated_hopper
from tests.support.models import POOL, assert_as_reference, case_of, conv
from tests.support.tensor_cores import GUESTS, SHORTCUT, check_guests, check_patches, force_tile
from yolocl.backends.gpu import self_test
from yolocl.backends.nvidia import trial
from yolocl.backends.nvidia.guests import Guest
from yolocl.engine import device_engine
from yolocl.graph.random_weights import random_weights
from yolocl.runtime.launch import LaunchSeries
from yolocl.runtime.tuning_format import TuningKey


@pytest.mark.parametrize(
    ("tile", "split"), [((64, 64), True), ((64, 128), True), ((128, 256), False), ((256, 64), False)], ids=str
)
def test_convolutions(tile, split, monkeypatch, tmp_path):
    layers = conv(24) + conv(24, 3, "mish") + SHORTCUT + POOL + conv(70, 1) + "[upsample] stride=2"
    network, weights, x = case_of(tmp_path, layers, batch=3, width=10, height=6, channels=16)
    backend = simulated_hopper(monkeypatch, tmp_path)
    if split:  # without events, as on NVIDIA's driver
        as_on_nvidia = partial(LaunchSeries, device=Mock(compute_capability=90))
        monkeypatch.setattr(device_engine, "LaunchSeries", lambda launches, queue, _: as_on_nvidia(launches, queue))
    used = force_tile(backend, tile, split)
    assert_as_reference(model_of(network, weights, backend, batch=2), network, weights, x)
    assert {(tiling[:2], tiling.splits > 1) for tiling in used} >= {(tile, split)}


@pytest.mark.parametrize(("tile", "split"), [((64, 32), True), ((128, 32), False), ((256, 128), False)], ids=str)
def test_patches(tile, split, monkeypatch, tmp_path):
    check_patches(tmp_path, simulated_hopper(monkeypatch, tmp_path), tile, split, width=10, height=6)


def test_guests(monkeypatch, tmp_path):
    check_guests(tmp_path, simulated_hopper(monkeypatch, tmp_path), GUESTS, width=14, height=10)


def test_the_self_test_covers_each_kind_of_job(monkeypatch, tmp_path):
    backend, network = simulated_hopper(monkeypatch, tmp_path), self_test.small_network()
    backend.context.compute_units = trial.UNITS
    _, step = model_of(network, random_weights(network), backend, batch=2).runner.engine().steps
    patches, im2col, guest = step.launches[0].run
    assert patches.tiling.patches and not im2col.tiling.patches
    assert patches.tiling.pixels == 128 and im2col.tiling[:2] == (64, 32)  # two warpgroups, and one
    assert im2col.tiling.splits > 1
    assert isinstance(guest, Guest) and len(guest.stages) == 2
    assert self_test.self_test(backend) is None


def test_a_search_builds_one_program_for_all_settings(monkeypatch, tmp_path):
    backend, (network, weights, _) = simulated_hopper(monkeypatch, tmp_path), case_of(tmp_path, conv(300), channels=64)
    monkeypatch.setattr("tests.support.hopper.compile_kernel", lambda folder, macros: None)
    monkeypatch.setattr("tests.support.hopper.LIBRARIES", built := {})
    engine = model_of(network, weights, backend).runner.engine()
    (stage,) = engine.plan.stages
    for choice in backend.choices(stage, 1):
        with backend.tuning.trying(TuningKey.of(stage, 1), choice):
            list(backend.steps([stage], engine.workspace))
    assert [macros.count("EACH(") for macros in built] == [1, 7]
