import dataclasses
import hashlib
import math
from pathlib import Path

import pytest

from yolocl.cli.commands import bench, devices, verify
from yolocl.engine.device_engine import DeviceEngine
from yolocl.errors import DeviceError
from yolocl.tools.verify import StageError
from yolocl.zoo.manifest import zoo_models


def test_classify(yolocl):
    outcome = yolocl("classify red.png toy.cfg blue.jpg --weights sorter.weights --top 1 --json -")
    assert outcome.status == 1
    assert [[row["name"] for row in record["classes"]] for record in outcome.records] == [["red"], ["blue"]]
    assert yolocl("classify red.png --weights sorter.weights").out.split()[3:] == ["red", "100.0%", "blue", "0.0%"]


@pytest.mark.parametrize("command", ["classify red.png --weights toy.weights", "detect . --weights sorter.weights"])
def test_the_wrong_kind_of_model_is_one_error(yolocl, command):
    status, out, err = yolocl(command)
    assert (status, out, err.count("error: ")) == (1, "", 1)


def test_bench_gives_a_line_for_each_batch_size(yolocl):
    outcome = yolocl(
        "bench --device cpu --weights toy.weights --batch 1 3 --iterations 4 --size 16x8 --image red.png --json -"
    )
    assert [record["batch"] for record in outcome.records] == [1, 3]
    assert "random" not in outcome.err
    for record in outcome.records:
        wanted = {"model": "toy", "precision": "fp32", "size": [16, 8], "iterations": 4, "weights": "trained"}
        assert {key: record[key] for key in wanted} == wanted
        assert record["fps"] == pytest.approx(record["batch"] * 1000 / record["end_to_end_ms"]["mean"], rel=1e-3)
        for times in (record["network_ms"], record["end_to_end_ms"]):
            assert 0 < times["min"] <= times["p50"] <= times["p90"] <= times["p99"] <= times["max"]


def test_bench_without_weights_says_so_and_profiles(yolocl):
    status, out, err = yolocl("bench --device cpu --cfg toy.cfg --iterations 1 --profile")
    assert status == 0
    assert "random weights" in err
    assert all(word in out for word in ("p99", "end to end", "GFLOPS", "limit", "GB/s"))


def test_a_profile_holds_each_stage_against_the_measured_limits(yolocl):
    (record,) = yolocl("bench --device cpu --cfg toy.cfg --iterations 1 --profile --json -").records
    limits = record["limits"]
    assert min(limits["gflops"], limits["gb_per_s"]) > 0 and limits["tensor_gflops"] is None
    for stage in record["profile"]:
        assert stage["limit_ms"] >= limits["launch_ms"]
        assert stage.keys() == {"stage", "ms", "flops", "gflops", "method", "limit_ms", "bound", "far"}


def test_the_figures_of_bench():
    figures = {"min": 0, "mean": 50, "stdev": 29.3002, "p50": 50, "p90": 90, "p99": 99, "max": 100}
    assert bench.summarise(list(range(101))) == figures


def test_info_needs_no_download(yolocl, server):
    (record,) = yolocl("info --json -").records
    assert (record["model"], record["parameters"], len(record["layers"])) == ("yolov4-tiny", 6_062_814, 38)
    assert record["flops"] == pytest.approx(6.91e9, rel=1e-3)
    (wide,) = yolocl("info --size 832x416 --batch 2 --json -").records
    assert (wide["flops"], wide["layers"][0]["shape"]) == (2 * record["flops"], [32, 208, 416])
    assert wide["activation_bytes"] > 3 * record["activation_bytes"]
    assert yolocl("info").out.splitlines()[1].split()[:5] == ["0", "convolutional", "3x3/2,", "leaky", "208x208x32"]
    assert not server.requests


def test_info_checks_weights_that_are_given(yolocl):
    assert yolocl("info --cfg toy.cfg --weights toy.weights").status == 0
    assert yolocl("info --cfg toy.cfg --weights sorter.weights").status == 1


def test_verify_passes(yolocl):
    status, out, _ = yolocl("verify --device cpu --cfg toy.cfg")
    assert status == 0
    assert "agree with the reference" in out


@pytest.mark.parametrize("error", [0.5, math.nan])
def test_verify_names_the_first_stage_that_is_off(yolocl, monkeypatch, error):
    stages = [StageError(0, "a", 1e-7, 1e-4), StageError(3, "b", error, 1e-4), StageError(4, "c", 1.0, 1e-4)]
    monkeypatch.setattr(verify, "verify", lambda model: stages)
    outcome = yolocl("verify --device cpu --cfg toy.cfg --json -")
    assert (outcome.status, [record["ok"] for record in outcome.records]) == (1, [True, False, False])
    assert "layer 3 (b)" in outcome.err


def test_verify_prints_each_stage_as_it_ends(yolocl, monkeypatch):
    def crash(*_):
        raise DeviceError("the driver is gone")

    monkeypatch.setattr(DeviceEngine, "forward", crash)
    status, out, _ = yolocl("verify --device cpu --cfg toy.cfg")
    assert status == 1
    assert "ok   conv" in out.splitlines()[-1]


def test_devices(yolocl):
    outcome = yolocl("devices --json -")
    assert outcome.status == 0
    assert [record["works"] for record in outcome.records if record["default"]] == [True]
    assert "works (default)" in yolocl("devices").out


def test_devices_when_there_are_none(yolocl, monkeypatch):
    def nothing(request):
        raise DeviceError("install a driver")

    monkeypatch.setattr(devices, "choose_device", nothing)
    monkeypatch.setattr(devices, "list_devices", list)
    assert yolocl("devices") == (1, "", "error: install a driver\n")


def test_download_goes_on_after_a_failure(yolocl, server, monkeypatch):
    monkeypatch.setenv("YOLOCL_HOME", "home")
    small = dataclasses.replace(zoo_models()["yolov3"], size=2, checksum=f"sha256:{hashlib.sha256(b'ok').hexdigest()}")
    monkeypatch.setitem(zoo_models(), "yolov3", small)
    server.routes["/yolov3.weights"] = b"ok"
    status, out, err = yolocl("download yolov4 yolov99 yolov3")
    assert (status, Path(out.strip()).read_bytes(), err.count("error: ")) == (1, b"ok", 2)
    assert [record["model"] for record in yolocl("download --list --json -").records if record["downloaded"]] == [
        "codes",
        "yolov3",
    ]
