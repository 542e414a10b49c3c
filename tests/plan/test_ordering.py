from dataclasses import replace

import pytest

from tests.support.devices import backend_named, model_of
from tests.support.models import POOL, assert_as_reference, case_of, conv


def passthrough(filters, source=0):
    trunk = conv(8, 1) + POOL + conv(32) + conv(32)
    return f"{trunk} [route] layers={source} {conv(filters, 1)} {POOL * (source == 0)} [route] layers=-1,3 {conv(32)}"


@pytest.mark.parametrize(
    ("layers", "overlaps", "order"),
    [
        (passthrough(4), True, [0, 5, 2, 3, 8]),
        (passthrough(4), False, [0, 2, 3, 5, 8]),
        (passthrough(64), True, [0, 2, 3, 5, 8]),
        (passthrough(4, source=3), True, [0, 2, 3, 5, 7]),
    ],
    ids=["moved", "another backend", "heavy", "dependent"],
)
def test_only_a_light_independent_branch_is_moved(layers, overlaps, order, tmp_path):
    backend, (network, weights, x) = backend_named("gpu"), case_of(tmp_path, layers)
    backend.target = replace(backend.target, overlaps_stages=overlaps)
    model = model_of(network, weights, backend)
    assert [stage.layer for stage in model.runner.engine().plan.stages] == order
    assert_as_reference(model, network, weights, x)
