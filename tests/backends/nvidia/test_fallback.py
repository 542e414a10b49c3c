"""A variant of the tensor-core kernels that the self-test did not build may fail, and the model still runs."""

from contextlib import nullcontext

import pytest

from tests.support.devices import device_for, load_open, model_of
from tests.support.models import assert_as_reference, case_of, conv, write_model
from tests.support.tilings import SMALL_TILE
from yolocl.backends import opening
from yolocl.backends.gpu import backend as portable
from yolocl.backends.nvidia.backend import MmaBackend
from yolocl.engine.workspace import Workspace
from yolocl.errors import DeviceError, YoloclWarning
from yolocl.plan.planner import make_plan
from yolocl.plan.precision import FP16
from yolocl.runtime.context import BuildError, Context, context_for

WARNING = r"could not build nvidia/stem\.cl: error: no\. Using the portable kernels"


@pytest.fixture
def backend(monkeypatch):
    """One that has passed its self-test, and whose compiler now refuses its kernels."""
    program = Context.program

    def failing(context, file, *rest, **more):
        if file.startswith("nvidia/"):
            raise BuildError(f"it could not build {file}: error: no")
        return program(context, file, *rest, **more)

    chosen = MmaBackend(context_for(device_for("gpu")), FP16)
    monkeypatch.setattr(chosen, "on_trial", nullcontext)
    monkeypatch.setattr(Context, "program", failing)
    monkeypatch.setattr(opening, "open_backend", lambda *_: chosen)
    monkeypatch.setattr(portable, "TILE_SPEEDS", {SMALL_TILE: 1.0})
    return chosen


def test_the_model_loads_on_the_portable_kernels_of_the_same_device(backend, tmp_path):
    with pytest.warns(YoloclWarning, match=WARNING):
        model = load_open(*write_model(tmp_path, conv(8)), device=backend.device.index, precision="fp16")
    assert (model.backend, model.runner.backend.device) == ("gpu", backend.device)
    assert model.runner.backend.context is not backend.context
    assert_as_reference(model, model.runner.network, model.runner.weights, case_of(tmp_path, conv(8))[2])


def test_a_named_backend_is_never_replaced(backend, tmp_path):
    with pytest.raises(DeviceError, match=r"could not build nvidia/stem\.cl"):
        load_open(*write_model(tmp_path), device=backend.device.index, precision="fp16", backend="nvidia")


def test_other_layers_of_a_loaded_model_use_the_portable_kernels(backend, tmp_path):
    network, weights, x = case_of(tmp_path, conv(8) + conv(8))
    with pytest.warns(YoloclWarning, match=WARNING):
        assert_as_reference(model_of(network, weights, backend), network, weights, x, [0])


def test_frames_are_resized_apart(backend, tmp_path):
    network, weights, _ = case_of(tmp_path, conv(8))
    plan = make_plan(network, weights, network.outputs, backend.target)
    workspace = Workspace(backend.context, backend.context.new_queue(), plan, 1, FP16)
    with pytest.warns(YoloclWarning, match="Resizing in a launch of its own"):
        assert backend.from_frames(plan.stages[0], workspace) is None
