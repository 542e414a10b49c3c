"""int8 for any network."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest

from yolocl.graph import reference
from yolocl.quantization.scales import Quantization
from yolocl.quantization.statistics import Statistics
from yolocl.tools.verify import verify_int8


def calibrated(network, weights, images, version=2, float_layers=()):
    statistics = Statistics(network, weights, len(images))
    for image in images[:, None]:
        statistics.add(image, reference.run(statistics.network, statistics.weights, image, statistics.wanted))
    calibration = replace(statistics.calibration(), version=version, float_layers=frozenset(float_layers))
    return Quantization(network, weights, calibration if version > 1 else replace(calibration, means={}))


def check(backend, network, weights, x, quantization=None, **rules):
    """Runs with NaN in all memory that a kernel must write before it reads. Returns the stages' labels."""
    quantization = quantization or calibrated(network, weights, 0.8 * x, **rules)  # some values saturate
    engine = backend.engine(network, weights, network.outputs, len(x), quantization)
    for buffer in (engine.workspace.arena, engine.workspace.scratch("tasks", 0)):
        cl.enqueue_fill_buffer(engine.queue, buffer, np.uint8(0xFF), 0, buffer.size).wait()
    assert [row for row in verify_int8(engine, weights, quantization, x) if not row.error <= row.tolerance] == []
    return [stage.label for stage in engine.plan.stages]


def assembly_of(text, target):
    """By the clang that comes with PoCL."""
    clang = next(filter(None, map(shutil.which, ["clang", *(f"clang-{n}" for n in range(15, 25))])), None)
    if clang is None:
        pytest.skip("clang is not installed")
    command = [clang, "-x", "cl", "-cl-std=CL1.2", *target.split(), "-O1", "-w", "-S", "-o", "-", "-"]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
