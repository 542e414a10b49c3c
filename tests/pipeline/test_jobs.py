import threading
from contextlib import closing
from dataclasses import replace
from pathlib import PurePath

import cv2
import pytest

from tests.support.devices import device_for, load_open
from tests.support.models import DETECTOR, case_of, picture, write_model
from tests.support.server import serving
from yolocl.backends.gpu.backend import GpuBackend
from yolocl.backends.reference import ReferenceBackend
from yolocl.pipeline.batching import suited_batch
from yolocl.pipeline.detector import Detector
from yolocl.pipeline.jobs import detect_sources
from yolocl.pipeline.options import DetectOptions
from yolocl.pipeline.sources import Source
from yolocl.plan.precision import FP32
from yolocl.runtime.context import Context


def test_a_result_never_waits_for_its_batch_to_fill(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    runner, seen = load_open(*write_model(tmp_path), device="reference", batch=16).runner, threading.Event()
    data = cv2.imencode(".png", picture())[1].tobytes()
    with serving() as server:
        server.routes["/first"] = data
        server.routes["/late"] = lambda handler: seen.wait(15) and handler.send_file(data)
        sources = [Source(name, f"{server.url}/{name}", PurePath(name)) for name in ("first", "late")]
        with closing(detect_sources(sources, Detector([runner], DetectOptions()))) as events:
            assert next(events)[1].source == "first"
            seen.set()
            assert next(events)[1].source == "late"


@pytest.fixture
def batch_on(tmp_path, monkeypatch):
    network = case_of(tmp_path, DETECTOR, width=416, height=416)[0]

    def choose(tuned=(), compiles=True, **changes):
        device = replace(device_for("gpu"), **{"kind": "gpu", "compute_units": 100, "memory": 1 << 33} | changes)
        backend = GpuBackend(Context(device, device.handle), FP32)
        backend.context.compiles, backend.tuning.own_batches = compiles, lambda: set(tuned)
        return suited_batch(backend, network)

    choose.network = network
    return choose


def test_a_long_jobs_batch_suits_the_device_and_its_memory(batch_on, monkeypatch):
    assert batch_on() == 16
    assert 1 < batch_on(memory=100 << 20) < 16
    assert batch_on(kind="cpu") == batch_on(memory=1 << 20) == suited_batch(ReferenceBackend(), batch_on.network) == 1
    monkeypatch.setattr("yolocl.pipeline.batching._FLOPS_FOR_EACH_UNIT", 1e8)
    assert batch_on() > batch_on(compute_units=8) > 1


def test_a_bundle_or_the_users_tuning_decides_the_batch(batch_on):
    assert [batch_on(compiles=False), batch_on(tuned=[1]), batch_on(tuned=[1, 24])] == [1, 1, 24]
