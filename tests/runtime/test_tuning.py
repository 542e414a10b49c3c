"""Stored tuning results are used if they are sound, and are never needed."""

import pytest

from tests.support.devices import backend_named
from tests.support.models import conv
from tests.support.plans import plan_of
from yolocl.engine.kernel_backend import tuning_key
from yolocl.errors import YoloclWarning
from yolocl.runtime.tuning import Tuning

DAMAGED = {
    "empty": b"",
    "cut short": b'{"version": 1, "choi',
    "binary": bytes(range(256)),
    "a list": b"[1]",
    "a later version": b'{"version": 2, "choices": {}}',
    "no choices": b'{"version": 1}',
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
    first.store({"a": (1, 2)})
    second.store({"b": (3,)})
    assert [tuning().get(stage) for stage in "abc"] == [(1, 2), (3,), None]


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_file_is_ignored_and_can_be_replaced(damage):
    tuning().store({"a": (1,)})
    tuning().path.write_bytes(DAMAGED[damage])
    with pytest.warns(YoloclWarning, match="is ignored"):
        damaged = tuning()
        assert damaged.get("a") is None
        damaged.store({"a": (2,)})
    assert tuning().get("a") == (2,)


def test_only_a_setting_that_can_run_is_taken(tmp_path):
    backend, stage = backend_named("gpu"), plan_of(tmp_path, conv(8)).stages[0]
    first, *_, last = backend.choices(stage, 1)
    for stored, want in ((last, last), ((3,) * len(last), first), ((), first)):
        backend.tuning.store({tuning_key(stage, 1): stored})
        assert backend_named("gpu").choose(stage, 1) == want
