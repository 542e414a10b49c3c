"""Every family of kernels has every fused activation, and says so if it lacks one."""

import numpy as np
import pytest

from tests.support.devices import BACKENDS, model_of
from tests.support.models import assert_as_reference, case_of, conv
from tests.support.plans import plan_of
from tests.support.tilings import frugal_backend
from yolocl.backends.nvidia.stage_table import activation_bits
from yolocl.errors import DeviceError
from yolocl.graph.activations import ACTIVATIONS
from yolocl.plan.activations import FUSED_ACTIVATIONS, FusedActivation


@pytest.mark.parametrize("name", FUSED_ACTIVATIONS)
def test_the_list_agrees_with_the_reference(name):
    x, (function, slope) = np.linspace(-5, 5, 21, dtype=np.float32), FUSED_ACTIVATIONS[name]
    np.testing.assert_array_equal(ACTIVATIONS[function](np.maximum(x, slope * x)), ACTIVATIONS[name](x))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", FUSED_ACTIVATIONS)
def test_a_convolution_and_a_depthwise_one_apply_it(name, backend, tmp_path):
    network, weights, x = case_of(tmp_path, conv(8, 3, name) + conv(8, 3, name, "groups=8"))
    with model_of(network, weights, frugal_backend(backend)) as model:
        assert [stage.activation for stage in model.runner.engine().plan.stages] == [name, name]
        assert_as_reference(model, network, weights, x, [0, 1])


def test_the_tensor_core_kernels_tell_the_functions_apart(tmp_path):
    bits = {name: activation_bits(plan_of(tmp_path, conv(8, 3, name)).stages) for name in FUSED_ACTIVATIONS}
    assert len(set(bits.values())) == len({fused.function for fused in FUSED_ACTIVATIONS.values()})


@pytest.fixture
def unwritten(monkeypatch):
    """A stage whose activation is in the list, and in no kernel."""
    monkeypatch.setitem(FUSED_ACTIVATIONS, "softsign", FusedActivation("softsign"))
    monkeypatch.setitem(ACTIVATIONS, "softsign", lambda x: x / (1 + np.abs(x)))
    return conv(8, 3, "softsign")


@pytest.mark.parametrize("backend", BACKENDS)
def test_one_that_a_kernel_lacks_is_an_error(backend, unwritten, tmp_path):
    network, weights, x = case_of(tmp_path, unwritten)
    with pytest.raises((ValueError, DeviceError), match=r"no enum with SOFTSIGN|could not build gpu/conv\.cl"):
        model_of(network, weights, frugal_backend(backend)).forward(x)


def test_one_that_the_tensor_core_kernels_lack_is_an_error(unwritten, tmp_path):
    with pytest.raises(ValueError, match=r"nvidia/stage\.cl has no enum with SOFTSIGN"):
        activation_bits(plan_of(tmp_path, unwritten).stages)
