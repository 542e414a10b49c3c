import json
from dataclasses import replace

import pytest

from tests.support.blocks import inverted_residual
from tests.support.devices import backend_named, device_for, model_of
from tests.support.models import assert_as_reference, case_of, conv, write_model
from tests.support.tilings import SMALL_TILE
from yolocl.backends.gpu.tiling import GemmTiling
from yolocl.backends.registry import open_backend
from yolocl.cli.main import main
from yolocl.errors import YoloclWarning
from yolocl.pipeline.loading import open_runner
from yolocl.plan.precision import FP32
from yolocl.runtime import tuning
from yolocl.runtime.context import context_for
from yolocl.tools import tune
from yolocl.tools.verify import verify
from yolocl.zoo.locating import locate

CHOICES = [
    GemmTiling(SMALL_TILE).choice,
    GemmTiling(SMALL_TILE, splits=2).choice,
    GemmTiling(SMALL_TILE, winograd=True).choice,
]


@pytest.fixture(autouse=True)
def own_results(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "home", lambda: tmp_path)


def three_way_backend():
    backend = backend_named("gpu")
    backend.choices = lambda stage, batch: CHOICES
    return backend


def last_is_fastest(workspace, runs, rounds):
    return [10.0 - index for index in range(len(runs))]


def test_winners_are_stored_and_used_by_later_loads(tmp_path, monkeypatch):
    monkeypatch.setattr(tune, "device_times", last_is_fastest)
    network, weights, x = case_of(tmp_path, conv(16) * 3, channels=16)
    (found,) = tune.tune(model_of(network, weights, three_way_backend()).runner, 3)  # the three stages are alike
    assert (found.before_ms, found.after_ms, found.choice) == (10, 8, CHOICES[2])
    later = model_of(network, weights, three_way_backend())
    assert [len(step.launches) for step in later.runner.engine().steps] == [3, 3, 3]
    assert_as_reference(later, network, weights, x)


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_int8_is_tuned_with_random_weights_and_no_calibration(backend, tmp_path, monkeypatch):
    monkeypatch.setattr(tune, "device_times", last_is_fastest)
    files = locate(*write_model(tmp_path, conv(16)))
    files = replace(files, weights=None)
    first = open_runner(files, backend=backend, precision="int8")
    stage = first.engine().plan.stages[1]
    (found,) = tune.tune(first, 2)
    assert found.choice == first.backend.choices(stage, 1)[1]
    later = open_runner(files, backend=backend, precision="int8")
    assert later.backend.choose(stage, 1) == found.choice
    assert all(row.error <= row.tolerance for row in verify(later))


def test_convolutions_inside_a_fused_block_are_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(tune, "device_times", last_is_fastest)
    network, weights, _ = case_of(tmp_path, inverted_residual(8, 16) + conv(16))
    runner = model_of(network, weights, three_way_backend()).runner
    assert tune.stages_to_tune(runner) == 1
    assert [found.stage for found in tune.tune(runner, 1)] == ["conv 3x3 16 > 16x12x16 batch 1"]


def test_a_candidate_that_writes_nothing_cannot_win(tmp_path, monkeypatch):
    monkeypatch.setattr(tune, "device_times", last_is_fastest)
    network, weights, _ = case_of(tmp_path, conv(16), channels=16)
    backend = three_way_backend()
    convolve = backend.convolve
    backend.convolve = lambda stage, choice, space: [] if choice == CHOICES[2] else convolve(stage, choice, space)
    with pytest.warns(YoloclWarning, match="its result is wrong"):
        (found,) = tune.tune(model_of(network, weights, backend).runner, 3)
    assert found.choice == CHOICES[1]


def test_a_candidate_that_the_driver_refuses_does_not_end_the_search(tmp_path, monkeypatch):
    monkeypatch.setattr(tune, "device_times", last_is_fastest)
    network, weights, _ = case_of(tmp_path, conv(16), channels=16)
    backend = three_way_backend()
    convolve = backend.convolve

    def with_a_wrong_group(stage, choice, space):
        launches = convolve(stage, choice, space)
        if choice == CHOICES[1]:
            launches[0].group_size = tuple(2 * side for side in launches[0].group_size)
        return launches

    backend.convolve = with_a_wrong_group
    with pytest.warns(YoloclWarning, match="is left out.*INVALID_WORK"):
        (found,) = tune.tune(model_of(network, weights, backend).runner, 3)
    assert found.choice == CHOICES[2]


def test_the_command_tunes_every_convolution(tmp_path, capsys):
    cfg, weights = write_model(tmp_path)
    assert main(["tune", "--cfg", str(cfg), "--weights", str(weights), "--candidates", "2", "--json", "-"]) == 0
    records = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    (stored,) = (tmp_path / "tuning").iterdir()
    settings = {key.version_1_label: list(setting) for key, setting in tuning.read_table(stored).items()}
    assert settings == {record["stage"]: record["setting"] for record in records}
    assert len(records) == 3


def test_limited_threads_have_results_of_their_own():
    device = device_for("cpu")
    if device.compute_units < 2:
        pytest.skip("there is only one core")
    paths = {open_backend(context_for(device, threads), "cpu", FP32).tuning.path for threads in (None, 1)}
    assert len(paths) == 2
