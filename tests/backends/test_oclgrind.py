"""Oclgrind simulates the kernels, and logs bad accesses, races and divergent barriers."""

import os
from pathlib import Path

import pytest

from tests.support.processes import run_python

FOLDERS = ("/usr/lib/oclgrind", "/usr/lib", "/usr/lib64", "/usr/local/lib")
LIBRARY = next((path for folder in FOLDERS if (path := Path(folder, "liboclgrind-rt-icd.so")).exists()), None)


@pytest.fixture
def simulate(tmp_path):
    """Runs a function of a module in tests/support/, and returns Oclgrind's log."""
    if LIBRARY is None:
        assert os.environ.get("CI") != "true", "CI must have Oclgrind"
        pytest.skip("Oclgrind is not installed")
    log = tmp_path / "oclgrind.log"

    def run(function, *arguments, module="simulated", **settings):
        code = f"""
            import pathlib, sys
            from tests.support import {module}
            {module}.{function}(pathlib.Path(sys.argv[1]), *sys.argv[2:])
        """
        checks = {"OCLGRIND_DATA_RACES": 1, "OCLGRIND_LOG": log} | settings
        run_python(code, tmp_path, *arguments, OCL_ICD_VENDORS=LIBRARY, OCL_ICD_FILENAMES=None, **checks)
        return log.read_text()

    return run


def test_faults_are_found(simulate):
    log = simulate("faulty_kernel")
    assert all(fault in log for fault in ("Invalid write", "data race", "divergence"))


@pytest.mark.parametrize(
    ("backend", "precision", "method"),
    [("cpu", "fp32", ""), ("gpu", "fp32", "direct"), ("gpu", "fp16", "split"), ("gpu", "fp32", "winograd")],
)
def test_convolutions(simulate, backend, precision, method):
    assert simulate("convolutions", backend, precision, method) == ""


def test_cpu_schedules(simulate):
    assert simulate("cpu_schedules") == ""


def test_gpu_int8(simulate):
    assert simulate("gpu_int8") == ""


def test_gpu_layer_kernels(simulate):
    assert simulate("gpu_blocks", "fp16", "separable", "inverted residuals", "excitations", "large pools") == ""


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
@pytest.mark.parametrize("function", ["other_layers", "heads"])
def test_common_kernels(simulate, function, backend):
    assert simulate(function, backend) == ""


@pytest.mark.parametrize(
    "call",
    [
        ("emulated_stem",),
        ("emulated_guests",),
        ("emulated_tile", 64, 64, "whole", "turing"),
        ("emulated_tile", 128, 32, "split"),
    ],
    ids=str,
)
def test_tensor_core_kernels(simulate, call):
    """Their work-groups hand results to each other through counters, which Oclgrind would take for races."""
    settings = {"OCLGRIND_DATA_RACES": None, "OCLGRIND_NUM_THREADS": 1, "OCLGRIND_LOCAL_MEM_SIZE": 48 << 10}
    assert simulate(*call, module="tensor_cores", **settings) == ""


@pytest.mark.parametrize("call", [(3, 4, "direct"), (4, 3, "direct")], ids=str)
def test_matrix_core_kernels(simulate, call):
    assert simulate("twin", *call, module="matrix_cores", OCLGRIND_LOCAL_MEM_SIZE=64 << 10) == ""
