"""Which convolutions go to the tensor cores, and with what weights. This needs no GPU."""

import numpy as np

from tests.support.devices import device_for
from tests.support.models import case_of, conv
from yolocl.backends.nvidia.backend import MmaBackend
from yolocl.backends.nvidia.stage_table import padded_filters
from yolocl.plan.planner import make_plan
from yolocl.plan.precision import FP16
from yolocl.runtime.context import context_for
from yolocl.runtime.tuning_format import TuningKey


def stages_of(folder, layers):
    backend = MmaBackend(context_for(device_for("gpu")), FP16)
    network, weights, _ = case_of(folder, layers, channels=64)
    return backend, make_plan(network, weights, network.outputs, backend.target).stages


def test_dilation_and_a_few_groups_do_unless_a_portable_setting_is_stored(tmp_path):
    layers = conv(64, more="dilation=6") + conv(64, more="groups=4") + conv(64, more="groups=8") + conv(8, 17)
    backend, stages = stages_of(tmp_path, layers)
    assert [backend.on_tensor_cores(stage, 1) for stage in stages] == [True, True, False, False]
    for stage in stages[:2]:
        with backend.tuning.trying(TuningKey.of(stage, 1), (32, 32, 4, 4, 8, 1, 0)):
            assert not backend.on_tensor_cores(stage, 1)


def test_each_filter_sees_only_its_own_group(tmp_path):
    _, (stage,) = stages_of(tmp_path, conv(32, 1, more="groups=2"))
    columns, _ = padded_filters(stage, 32)
    filters = columns.reshape(4, 4, 2, 64).swapaxes(0, 1).reshape(32, 64)
    kernel, zeros = stage.filters().kernel.reshape(32, 32).astype(np.float16), np.zeros((16, 32))
    np.testing.assert_array_equal(filters, np.block([[kernel[:16], zeros], [zeros, kernel[16:]]]))
