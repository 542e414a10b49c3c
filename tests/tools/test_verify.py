"""`verify` passes a sound device, and names the first wrong stage of a faulty one."""

import numpy as np
import pytest

from tests.support.devices import BACKENDS, load_open, model_of
from tests.support.models import POOL, case_of, conv, write_model
from tests.support.random_graphs import random_case
from tests.support.tilings import frugal_backend
from yolocl.errors import InputError
from yolocl.plan.stages import Conv
from yolocl.runtime import context
from yolocl.runtime.sources import program_text
from yolocl.tools.verify import relative_error, verify

LAYERS = "".join(
    [
        conv(8),
        conv(8) + POOL,  # 1 and 2: only the pool exists on the device
        conv(8),
        conv(8) + "[shortcut] from=-2 activation=linear",  # 4 and 5
        conv(16) + conv(16) + "[route] layers=-1,-2" + POOL,  # 6 to 9: each convolution pools its own part
        conv(5),
    ]
)


def failures(model):
    return [row for row in verify(model.runner) if not row.error <= row.tolerance]


def sabotage(backend, layer, change):
    """The kernel of that layer's convolution gets other filters than the reference has."""
    steps = backend.steps

    def faulty_steps(stages, workspace):
        for stage in stages:
            if isinstance(stage, Conv) and stage.layer == layer:
                right = stage.filters()
                stage.filters = lambda right=right: right._replace(kernel=change(right.kernel))
        return steps(stages, workspace)

    backend.steps = faulty_steps
    return backend


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("seed", range(4))
def test_a_sound_device_passes(seed, backend, tmp_path):
    network, weights, _ = random_case(seed, tmp_path)
    rows = list(verify(model_of(network, weights, frugal_backend(backend, seed=seed), batch=1 + seed % 2).runner))
    assert all(row.error <= row.tolerance for row in rows)
    assert len(rows) > len(network.outputs)
    assert [row.layer for row in rows if row.label.startswith("whole")] == network.outputs


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("broken", "named"), [(0, 0), (1, 2), (3, 3), (4, 5), (6, 6), (7, 7), (10, 10)])
def test_the_first_wrong_stage_is_named(broken, named, backend, tmp_path):
    network, weights, _ = case_of(tmp_path, LAYERS)
    model = model_of(network, weights, sabotage(frugal_backend(backend), broken, lambda kernel: kernel * 1.01), batch=2)
    first = failures(model)[0]
    assert (first.layer, first.label.split()[0]) == (named, "conv")


@pytest.mark.parametrize(
    ("kernel", "right", "wrong", "named"),
    [
        ("common/resize.cl", "1.0f / 255.0f", "1.0f / 256.0f", "resize a frame"),
        ("common/decode.cl", "box.x = centre.x", "box.x = centre.y", "decode boxes"),
        (
            "common/decode.cl",
            "start < head.classes; start += CLASS_RUN",
            "start < 0; start += CLASS_RUN",
            "decode boxes",
        ),
    ],
)
def test_resizing_and_decoding_are_checked(kernel, right, wrong, named, tmp_path, monkeypatch):
    def faulty_text(file, macros):
        text = program_text(file, macros)
        return text.replace(right, wrong) if file == kernel else text

    monkeypatch.setattr(context, "program_text", faulty_text)
    assert [row.label for row in failures(load_open(*write_model(tmp_path)))] == [named]


def test_nan_is_a_failure(tmp_path):
    network, weights, _ = case_of(tmp_path, conv(8, activation="linear") * 2)
    model = model_of(network, weights, sabotage(frugal_backend("gpu"), 1, lambda kernel: kernel * np.nan))
    assert (failures(model)[0].layer, failures(model)[0].error) == (1, np.inf)


def test_the_error_is_relative_to_the_largest_value():
    assert relative_error(np.array([1.0, -4.0]), np.array([2.0, -4.0])) == 0.25
    assert relative_error(np.zeros(2), np.zeros(2)) == 0


def test_the_reference_cannot_verify_itself(tmp_path):
    with pytest.raises(InputError, match="needs an OpenCL device"):
        next(verify(load_open(*write_model(tmp_path), device="reference").runner))
