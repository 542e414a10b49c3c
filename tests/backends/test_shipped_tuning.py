"""The tuning that ships still applies: a changed plan or list of tiles would otherwise discard it in silence."""

from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest

from yolocl.backends.registry import BACKENDS
from yolocl.formats.darknet.cfg import read_cfg
from yolocl.plan.planner import make_plan
from yolocl.plan.precision import PRECISIONS
from yolocl.plan.stages import Conv
from yolocl.runtime.tuning import read_table
from yolocl.runtime.tuning_format import TuningKey
from yolocl.util.paths import data_folder

SHIPPED = sorted((data_folder("kernels") / "tuning").glob("*.json"))
CARDS = {  # on which the files were made
    "sm90": SimpleNamespace(
        name="NVIDIA H200",
        family="sm90",
        kind="gpu",
        compute_capability=90,
        compute_units=132,
        memory=140 << 30,
        largest_buffer=35 << 30,
        local_memory=48 << 10,
        largest_group=1024,
        is_intel_gpu=False,
        has=lambda extension: False,
    )
}


@cache
def zoo_networks():
    return [read_cfg(path, (416, 416)).network for path in sorted(data_folder("cfg").glob("*.cfg"))]


def backend_of(path):
    family, *name, precision = path.stem.split("-")
    context = SimpleNamespace(device=CARDS[family], compute_units=CARDS[family].compute_units)
    return BACKENDS["-".join(name)].load(PRECISIONS[precision])(context, PRECISIONS[precision])


def zoo_convolutions(backend):
    plans = [make_plan(network, {}, network.outputs, backend.target) for network in zoo_networks()]
    return [stage for plan in plans for stage in plan.stages if isinstance(stage, Conv)]


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_every_entry_is_chosen_for_a_stage_of_the_zoo(path, tmp_path, monkeypatch):
    monkeypatch.setenv("YOLOCL_HOME", str(tmp_path))
    backend, table = backend_of(path), read_table(path)
    stages = {TuningKey.of(conv, 1): conv for conv in zoo_convolutions(backend)}
    assert table
    for key, config in table.items():
        conv = stages[key._replace(batch=1)]
        assert config in backend.choices(conv, key.batch), key
        assert backend.choose(conv, key.batch) == config


def test_portable_fp16_without_half_arithmetic_takes_the_tuning_of_fp32(tmp_path, monkeypatch):
    monkeypatch.setenv("YOLOCL_HOME", str(tmp_path))
    single, half = (backend_of(Path(f"sm90-gpu-{precision}.json")) for precision in ("fp32", "fp16"))
    assert half.tuning.known == single.tuning.known != {}
