"""A GPU with no shipped tuning is measured once, and then chooses by its own rates."""

import errno
import itertools
import json
import math
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import pyopencl as cl
import pytest
from comparison import first_load

from tests.support.devices import device_for, model_of
from tests.support.fpga import FORMATS
from tests.support.models import assert_as_reference, case_of, conv
from tests.support.tilings import SMALL_TILE
from yolocl.backends import device_bundle
from yolocl.backends.gpu import measuring, timing
from yolocl.backends.gpu.backend import GpuBackend
from yolocl.backends.gpu.int8.backend import Int8GpuBackend
from yolocl.backends.gpu.rates import LOADS, Rates
from yolocl.backends.gpu.tiling import TILE_SPEEDS, GemmShape, GemmTile, GemmTiling
from yolocl.errors import YoloclWarning
from yolocl.plan.planner import make_plan
from yolocl.plan.precision import FP32, INT8
from yolocl.runtime.bundles import read_bundle
from yolocl.runtime.context import Context
from yolocl.runtime.devices import Device
from yolocl.runtime.launch import Kernel, Launch
from yolocl.runtime.tuning_format import TuningKey
from yolocl.runtime.workarounds.dispatch import kernel_info

FASTEST, LARGE = GemmTile(128, 16, 4, 4, 8), GemmTile(64, 128, 8, 8, 16)  # the fitted rates say the opposite


class Card:
    """A GPU that reports 24 compute units and has 3. It compiles and runs nothing, and has a clock of its own."""

    def __init__(self):
        self.now, self.compile_seconds, self.launch_ms, self.built, self.spills = 0.0, 0.3, 0.01, set(), set()

    def program(self, context, file, macros, *rest):
        names = "TILE_PIXELS", "TILE_FILTERS", "ITEM_PIXELS", "ITEM_FILTERS", "DEPTH"
        tile = GemmTile(*(macros[name] for name in names)) if "DEPTH" in macros else None
        self.now += self.compile_seconds * ((file, tile) not in self.built)
        self.built.add((file, tile))
        return tile

    def enqueue(self, launch, images):
        groups = math.prod(launch.groups(images) if callable(launch.groups) else launch.groups)
        ms = self.launch_ms + groups * 1e-5
        if tile := launch.kernel.handle.tile:
            products = tile.pixels * tile.filters * (launch.kernel._arguments[9] * tile.depth + 30)
            ms = 1e-3 + -(-groups // 3) * products / (4e7 if tile == FASTEST else 1e7)
        start, self.now = self.now, self.now + ms / 1e3
        return SimpleNamespace(profile=SimpleNamespace(start=start * 1e9, end=self.now * 1e9), wait=lambda: None)

    def backend(self, precision=FP32, **more):
        limits = {"compute_units": 24, "largest_group": 256, "local_memory": 64 << 10}
        context = Context(replace(self.device, name="Card", kind="gpu", **limits | more), self.device.handle)
        context.compute_units = 24
        return (Int8GpuBackend if precision == INT8 else GpuBackend)(context, precision)


@pytest.fixture
def card(monkeypatch, tmp_path):
    card, make_context = Card(), Context.__init__
    card.device = device_for("gpu")

    def as_reported(context, device, handle):
        make_context(context, device, handle)
        context.compute_units = device.compute_units

    monkeypatch.delenv("YOLOCL_NO_MEASURE")
    monkeypatch.setenv("YOLOCL_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(Device, "has", lambda device, extension: False)
    monkeypatch.setattr(Context, "__init__", as_reported)
    monkeypatch.setattr(Context, "program", lambda *arguments: card.program(*arguments))
    monkeypatch.setattr(cl, "Kernel", lambda tile, name: SimpleNamespace(tile=tile, set_arg=lambda *_: None))
    monkeypatch.setattr(Kernel, "largest_group", lambda kernel, device: 256)
    monkeypatch.setattr(Kernel, "scratch_bytes", lambda kernel, _: 64 + 512 * (kernel.handle.tile in card.spills))
    monkeypatch.setattr(Launch, "enqueue", lambda launch, queue, images: card.enqueue(launch, images))
    monkeypatch.setattr(timing, "monotonic", lambda: card.now)
    return card


@pytest.fixture
def layer(tmp_path):
    network, weights, _ = case_of(tmp_path, conv(256, 1), width=40, height=40, channels=256)
    return SimpleNamespace(network=network, weights=weights)


def choice_of(backend, layer):
    (stage,) = make_plan(layer.network, {}, [0], backend.target).stages
    return GemmTiling.of(backend.choose(stage, 1))


def bound_tile(backend, layer):
    return model_of(layer.network, layer.weights, backend).runner.engine().steps[0].launches[0].kernel.handle.tile


def test_it_is_measured_once_and_chooses_by_that(card, layer):
    backend = card.backend()
    assert (choice_of(backend, layer).tile, backend.rates.units) == (FASTEST, 3)
    assert backend.rates.reduction.launch == pytest.approx(card.launch_ms, rel=0.01)
    for load in (1, 7, 40):  # measured, between two that were, and beyond them
        want = 1e-3 + load * 128 * 16 * (1000 + 30) / 4e7
        assert backend.rates.tiles[FASTEST].time(load, 1000) == pytest.approx(want, rel=0.01)
    measured = card.now
    assert card.backend().rates == backend.rates
    assert card.now == measured
    assert card.backend(driver="another").rates and card.now > measured


def test_int8s_layers_in_float_share_the_rates_of_fp32(card):
    rates, measured = card.backend(INT8).rates, card.now
    assert (card.backend().rates, card.now) == (rates, measured)


@pytest.mark.parametrize(("launch_ms", "splits"), [(0.001, True), (5, False)])
def test_costly_launches_rule_out_split_k(card, launch_ms, splits):
    card.launch_ms = launch_ms
    rates, deep = card.backend().rates, GemmShape(pixels=128, filters=16, depth=4096, groups=1)
    assert (rates.cost(GemmTiling(FASTEST, 3), deep, 1) < rates.cost(GemmTiling(FASTEST), deep, 1)) == splits


def test_a_slow_compiler_leaves_tiles_out(card, layer):
    card.compile_seconds = 1.1
    backend = card.backend()
    assert choice_of(backend, layer).tile in backend.rates.tiles
    assert 4 <= len(backend.rates.tiles) < 8
    assert card.now <= 10


def test_with_too_few_tiles_the_defaults_apply_until_the_next_load(card):
    card.compile_seconds = 2
    with pytest.warns(YoloclWarning, match="could not be measured"):
        assert card.backend().rates is None
    assert card.now <= 10
    assert card.backend().rates


def test_one_late_wake_up_costs_no_tiles(card, monkeypatch):
    enqueue, waits = card.enqueue, itertools.count(1)

    def wait():
        card.now += 0.02 * (next(waits) == 2)

    monkeypatch.setattr(card, "enqueue", lambda *both: SimpleNamespace(profile=enqueue(*both).profile, wait=wait))
    assert len(card.backend().rates.tiles) == 12


def test_making_the_context_counts_towards_the_ten_seconds(card, monkeypatch):
    backend, make_context = card.backend(), Context.__init__

    def slowly(*arguments):
        card.now += 2.5
        make_context(*arguments)

    monkeypatch.setattr(Context, "__init__", slowly)
    card.compile_seconds = 0.6
    assert backend.rates
    assert card.now <= 10


def test_tiles_that_spill_do_not_count_as_enough(card):
    card.compile_seconds, card.spills = 1.1, {tile for tile in TILE_SPEEDS if tile.item_pixels == 8}
    with pytest.warns(YoloclWarning, match="only 2 of its tiles"):
        assert card.backend().rates is None
    assert len(card.backend().rates.tiles) == 5


def test_rates_that_cannot_be_stored_are_used_with_a_warning(card, monkeypatch):
    monkeypatch.setattr(measuring, "write_whole", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    with pytest.warns(YoloclWarning, match="No space left"):
        assert card.backend().rates


@pytest.mark.parametrize("why", ["variable", "shipped", "bundle", "no home"])
def test_when_nothing_is_measured(card, layer, why, monkeypatch, tmp_path):
    if why == "variable":
        monkeypatch.setenv("YOLOCL_NO_MEASURE", "1")
    elif why == "shipped":
        monkeypatch.setattr(Device, "family", "sm90")
    elif why == "bundle":
        monkeypatch.setattr(Context, "compiles", False)
    else:
        (tmp_path / "home").touch()
    assert choice_of(card.backend(), layer).tile != FASTEST
    assert card.now == 0


def test_a_bundle_carries_its_rates(card, layer, monkeypatch, tmp_path):
    backend = card.backend()
    choice_of(backend, layer)
    device_bundle.bundle_of(tmp_path / "bundle", backend, "a test").write()
    monkeypatch.setenv("YOLOCL_HOME", str(tmp_path / "empty"))
    monkeypatch.setattr(device_bundle, "list_devices", lambda: [backend.device])
    opened = device_bundle.open_device_bundle(read_bundle(tmp_path / "bundle"), None, None)
    assert (opened.rates, choice_of(opened, layer).tile) == (backend.rates, FASTEST)
    assert not (tmp_path / "empty").exists()


def test_a_tile_that_spills_is_not_measured(card):
    card.spills = {FASTEST}
    assert FASTEST not in card.backend().rates.tiles


def test_a_tile_that_spills_is_passed_over_unless_it_was_tuned(card, layer, monkeypatch):
    monkeypatch.setenv("YOLOCL_NO_MEASURE", "1")
    usual = choice_of(card.backend(), layer)
    assert bound_tile(card.backend(), layer) == usual.tile
    card.spills = {tile for tile in TILE_SPEEDS if tile.item_pixels == 8}
    assert usual.tile in card.spills
    assert bound_tile(card.backend(), layer) not in card.spills
    backend = card.backend()
    (stage,) = make_plan(layer.network, {}, [0], backend.target).stages
    backend.tuning.store(TuningKey.of(stage, 1), usual.choice)
    assert bound_tile(backend, layer) == usual.tile


def test_intel_does_not_even_compile_its_known_spills(card, monkeypatch):
    monkeypatch.setattr(Device, "is_intel_gpu", True)
    assert card.backend().rates and ("gpu/conv.cl", LARGE) not in card.built


@pytest.mark.parametrize("damage", [{"units": 0}, {"tiles": [{}]}, {"winograd_gemm": None}, {"version": 99}])
def test_a_damaged_file_is_measured_again(card, damage, tmp_path):
    rates = card.backend().rates
    (path,) = tmp_path.glob("home/rates/*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | damage))
    with pytest.warns(YoloclWarning, match=path.name):
        assert card.backend().rates.tiles.keys() == rates.tiles.keys()
    assert measuring.read_rates(path)


def test_the_comparison_measures_in_spite_of_shipped_tuning_and_prints_the_rates(card, monkeypatch, capsys):
    monkeypatch.setattr(Device, "family", "sm90")
    shipped = card.backend()
    first_load._measure(hidden := first_load._Unknown(shipped.context))
    assert (shipped.rates, bool(shipped.tuning.known), hidden.tuning.known) == (None, True, {})
    assert Rates.from_json(json.loads(capsys.readouterr().out.splitlines()[0])) == hidden.rates


def test_the_first_format_is_still_read():
    rates = measuring.read_rates(FORMATS / "rates-1.json")
    assert (rates.units, len(rates.tiles[SMALL_TILE].row)) == (2, len(LOADS))
    assert rates.cost(GemmTiling(SMALL_TILE, 2), GemmShape(64, 32, 160, 1), 1) == pytest.approx(
        2 + 80 * 0.5 + 3 + 4.096
    )


def test_real_kernels_are_measured(tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "SECONDS", 1000)
    monkeypatch.setattr(timing, "_ROUNDS", 1)
    device = device_for("gpu")
    backend = GpuBackend(Context(device, device.handle), FP32)
    backend.rates = rates = timing.measure(device, FP32, [SMALL_TILE], backend.binder)
    assert min(*rates.tiles[SMALL_TILE].row, *rates.reduction, *rates.transforms, rates.winograd_gemm) > 0
    network, weights, x = case_of(tmp_path, conv(16) + conv(16))
    assert_as_reference(model_of(network, weights, backend), network, weights, x)


def test_the_query_for_intels_spills_reaches_the_driver():
    device = device_for("gpu")
    kernel = Context(device, device.handle).kernel("common/probe.cl", "probe", {}).handle
    name = cl.kernel_work_group_info.WORK_GROUP_SIZE
    assert kernel_info(kernel, device.handle, name) == kernel.get_work_group_info(name, device.handle)
    assert kernel_info(kernel, device.handle, 0xFFFF) == 0
