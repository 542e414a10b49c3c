"""Stored tuning results are used if they are sound, and are never needed."""

import json
import shutil

import pytest

from tests.support.devices import backend_named
from tests.support.fpga import FORMATS
from tests.support.models import POOL, conv
from tests.support.plans import plan_of
from yolocl.errors import YoloclWarning
from yolocl.runtime.tuning import Tuning, read_table
from yolocl.runtime.tuning_format import TuningKey
from yolocl.util.files import write_whole
from yolocl.util.paths import data_folder

A, B, C = (TuningKey(n, (3, 8, 8), (4, 8, 8), (3, 3), (1, 1), (1, 1), 1, 1, False, False, False) for n in (1, 2, 5))
LAYERS = (  # those of the frozen files
    conv(8, more="stride=2")
    + conv(8)
    + "[shortcut] from=-2 activation=linear"
    + POOL
    + conv(16, 1, more="groups=2")
    + "[upsample] stride=2"
)
DAMAGED = {
    "empty": b"",
    "cut short": b'{"version": 1, "choi',
    "binary": bytes(range(256)),
    "a list": b"[1]",
    "a later version": b'{"version": 3, "stages": [], "choices": {}}',
    "no choices": b'{"version": 1}',
    "no stages": b'{"version": 2, "choices": {}}',
    "half a key": b'{"version": 2, "stages": [{"batch": 1, "input": [3], "setting": [1]}], "choices": {}}',
    "wrong types": b'{"version": 1, "choices": {"a": [null]}}',
    "infinite": b'{"version": 1, "choices": {"a": [1e999]}}',
    "nested deeply": b"[" * 100_000,
}


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("YOLOCL_HOME", str(tmp_path / "home"))


def tuning():
    return Tuning("A/B device", "family", "gpu fp32")


def test_two_writers_keep_each_others_results():
    first, second = tuning(), tuning()
    first.store(A, (1, 2))
    second.store(B, (3,))
    assert [tuning().get(key) for key in (A, B, C)] == [(1, 2), (3,), None]
    assert tuning().own_batches() == {1, 2}


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_file_is_ignored_and_can_be_replaced(damage):
    tuning().store(A, (1,))
    tuning().path.write_bytes(DAMAGED[damage])
    with pytest.warns(YoloclWarning, match="is ignored"):
        damaged = tuning()
        assert damaged.get(A) is None
        damaged.store(A, (2,))
    assert tuning().get(A) == (2,)


def test_only_a_setting_that_can_run_is_taken(tmp_path):
    backend, stage = backend_named("gpu"), plan_of(tmp_path, conv(8)).stages[0]
    first, *_, last = backend.choices(stage, 1)
    for stored, want in ((last, last), ((3,) * len(last), first), ((), first)):
        backend.tuning.store(TuningKey.of(stage, 1), stored)
        assert backend_named("gpu").choose(stage, 1) == want


@pytest.mark.parametrize("version", [1, 2])
def test_a_frozen_file_applies_and_outlives_a_later_result(version, tmp_path, monkeypatch):
    monkeypatch.setattr("yolocl.plan.stages.Conv.label", "reworded")
    backend, stages = backend_named("gpu"), plan_of(tmp_path, LAYERS).stages
    backend.tuning.path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(FORMATS / f"tuning-{version}" / "fused-and-grouped.json", backend.tuning.path)
    want = [(64, 64, 4, 4, 16, 1, 0), (32, 64, 4, 4, 16, 2, 0), (16, 16, 4, 4, 8, 1, 0)]
    assert [backend.choose(stage, 2) for stage in stages] != want
    assert [backend_named("gpu").choose(stage, 2) for stage in stages] == want
    assert backend_named("gpu").tuning.own_batches() == {2}

    want[0] = want[2]
    backend.tuning.store(TuningKey.of(stages[0], 2), want[0])
    assert [backend_named("gpu").choose(stage, 2) for stage in stages] == want


def test_stages_that_share_a_label_have_their_own_results(tmp_path):
    plain, dilated = (TuningKey.of(plan_of(tmp_path, conv(8, more=more)).stages[0], 1) for more in ("", "dilation=2"))
    assert plain.version_1_label == dilated.version_1_label
    tuning().store(plain, (1,))
    assert (tuning().get(plain), tuning().get(dilated)) == ((1,), None)


def test_the_users_version_1_result_overrides_a_shipped_one():
    key = next(iter(read_table(data_folder("kernels") / "tuning" / "sm90-gpu-fp32.json")))
    shipped = Tuning("card", "sm90", "gpu fp32")
    assert shipped.get(key) and shipped.own_batches() == set()
    write_whole(shipped.path, json.dumps({"version": 1, "choices": {key.version_1_label: [7]}}).encode())
    own = Tuning("card", "sm90", "gpu fp32")
    assert own.get(key) == (7,)
    shipped.pin(own.known)  # as a bundle does
    assert shipped.get(key) == (7,)
