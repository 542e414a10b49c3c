"""What `bench` times is the real work."""

import numpy as np
import pytest

from tests.support.devices import BACKENDS, load_open, model_of
from tests.support.models import CLASSIFIER, DETECTOR, assert_identical, case_of, picture, write_model
from tests.support.tilings import frugal_backend
from yolocl.errors import InputError
from yolocl.graph.cost import flops
from yolocl.graph.layers import Convolution
from yolocl.plan.precision import FP16, FP32
from yolocl.tools import measure


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_network_call_computes_the_whole_batch(backend, tmp_path):
    network, weights, _ = case_of(tmp_path, DETECTOR)
    model = model_of(network, weights, frugal_backend(backend), batch=3)
    engine = model.runner.engine()
    (want,) = engine.forward(measure.frames_for(model.runner, picture()))
    call = measure.network_call(model.runner, picture())
    outputs = list(engine.plan.outputs.values())
    common = engine.backend.common(engine.workspace)
    items = common.items(outputs[0], outputs[0].span // common.vector)
    common.bind("copy", "copy", items, outputs[0], outputs[0], 0.0, 0.0, 1.0).enqueue(engine.queue, 3)
    assert not engine.read(outputs, 3)[0].any()
    call()
    np.testing.assert_array_equal(engine.read(outputs, 3)[0], want)


def test_the_end_to_end_call_gives_results(tmp_path):
    single, batched = (load_open(*write_model(tmp_path), batch=batch) for batch in (1, 3))
    assert_identical(measure.end_to_end_call(single.runner, picture())(), single.detect(picture()))
    assert [len(found) for found in measure.end_to_end_call(batched.runner, picture())()] == [
        len(single.detect(picture()))
    ] * 3
    classifier = load_open(*write_model(tmp_path, CLASSIFIER), batch=2)
    assert measure.end_to_end_call(classifier.runner, picture())()[0].shape == (2, 9, 1, 1)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_profile_accounts_for_every_convolution(backend, tmp_path):
    network, weights, _ = case_of(tmp_path, DETECTOR)
    rows = measure.profile(model_of(network, weights, frugal_backend(backend), batch=2).runner, picture())
    assert rows[0].label.startswith("0: conv 3x3 3 > 8x12x16 +pool")
    convolutions = [layer for layer in network.layers if isinstance(layer, Convolution)]
    assert sum(row.flops for row in rows) == 2 * sum(flops(network, layer) for layer in convolutions)


def test_the_memory_estimate_is_the_arena(tmp_path):
    network, weights, _ = case_of(tmp_path, DETECTOR)
    engine = model_of(network, weights, frugal_backend("gpu"), batch=2).runner.engine()
    assert measure.device_memory(network, 2, FP32) == engine.workspace.arena.size
    assert measure.device_memory(network, 4, FP16) == engine.workspace.arena.size


def test_the_reference_has_no_device_time(tmp_path):
    with pytest.raises(InputError, match="needs an OpenCL device"):
        measure.network_call(load_open(*write_model(tmp_path), device="reference").runner, picture())
