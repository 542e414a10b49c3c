"""What a bug report needs to know about a machine. All that calls a driver runs in another process."""

from __future__ import annotations

import json
import os
import platform
import signal
import subprocess
from importlib import metadata
from typing import Any, NamedTuple

import yolocl
from yolocl.runtime.devices import list_devices
from yolocl.util.python import python_command

_MODEL = ("--model", "codes", "--size", "160")  # bundled, so nothing is downloaded
_ITERATIONS = 20
_TIME_LIMIT = 300  # seconds for each process, most of which are for compiling

_PACKAGES = ("pyopencl", "numpy", "opencv-python", "opencv-python-headless", "av", "pillow", "intel-opencl-rt")
_DRIVERS_VARIABLES = ("OCL_ICD_", "POCL_", "RUSTICL_", "CL_CONFIG_", "HSA_", "CUDA_VISIBLE_DEVICES")
_VARIABLES = (*_DRIVERS_VARIABLES, "YOLOCL_DEVICE", "YOLOCL_NO_MEASURE")  # not the mirror: it may be secret
_FIELDS = ("index", "name", "kind", "platform", "driver", "language", "compute_units", "largest_group")
_SIZES = ("memory", "largest_buffer", "local_memory", "shares_host_memory")
_LIST_DEVICES = f"from {__name__} import print_devices; print_devices()"
_COMMAND = "import sys; from yolocl.__main__ import run; sys.exit(run())"


class _Outcome(NamedTuple):
    records: list[dict[str, Any]]
    fault: str | None
    warnings: list[str]


def describe_system() -> dict[str, str]:
    packages = [f"{name} {found.version}" for name in _PACKAGES for found in metadata.distributions(name=name)]
    return {
        "yolocl": yolocl.__version__,
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        "system": platform.platform(),
        "packages": ", ".join(packages),
        "variables": " ".join(f"{name}={value}" for name, value in os.environ.items() if name.startswith(_VARIABLES)),
    }


def describe_devices() -> tuple[list[dict[str, Any]], str | None]:
    """Each device's limits and extensions, and what went wrong in listing them."""
    return _run(_LIST_DEVICES)[:2]


def print_devices() -> None:
    for device in list_devices():
        fields = {name: getattr(device, name) for name in (*_FIELDS, *_SIZES)}
        versions = {"platform_version": device.handle.platform.version, "version": device.handle.version}
        print(json.dumps(fields | versions | {"extensions": " ".join(device.handle.extensions.split())}), flush=True)


def try_device(device: dict[str, Any]) -> tuple[bool, dict[str, str]]:
    """Whether it works in fp32, and the outcomes. A GPU is also tried in fp16, where its maker's own kernels run."""
    if device["kind"] == "fpga":
        return False, {"verify": "not tried: an FPGA needs a bundle"}
    works, trials = _try(device["index"], "fp32")
    if works and device["kind"] == "gpu":
        trials |= {f"{name}_fp16": outcome for name, outcome in _try(device["index"], "fp16")[1].items()}
    return works, trials


def _try(index: int, precision: str) -> tuple[bool, dict[str, str]]:
    options = (*_MODEL, "--device", str(index), "--precision", precision, "--json", "-")
    stages, fault, warnings = _run(_COMMAND, "verify", *options)
    trials = {"warnings": " ".join(warnings)} if warnings else {}
    if off := next((stage for stage in stages if not stage["ok"]), None):
        fault = f"layer {off['layer']} ({off['stage']}) is the first that is off, by {off['error']}"
        return False, trials | {"verify": fault}
    if fault:
        reached = f"after layer {stages[-1]['layer']} ({stages[-1]['stage']})" if stages else "before the first stage"
        return False, trials | {"verify": f"{reached}, it {fault}"}
    worst, run = max(stage["error"] for stage in stages), stages[0]
    trials["verify"] = f"all {len(stages)} stages agree within {worst:.0e}, with the {run['backend']} backend"
    timings, fault, _ = _run(_COMMAND, "bench", "--iterations", str(_ITERATIONS), *options)
    if fault:
        return False, trials | {"bench": f"it {fault}"}
    network, whole = (timings[0][name]["p50"] for name in ("network_ms", "end_to_end_ms"))
    model = f"{run['model']} at {'x'.join(map(str, run['size']))}"
    return True, trials | {"bench": f"{model}: network {network:.2f} ms, end to end {whole:.2f} ms"}


def _run(code: str, *arguments: str) -> _Outcome:
    command = python_command(code, *arguments)
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIME_LIMIT)
        output, errors, ending = done.stdout, done.stderr, _ending(done.returncode)
    except subprocess.TimeoutExpired as expired:
        output, errors, ending = expired.stdout or b"", expired.stderr or b"", f"was stopped after {_TIME_LIMIT} s"
    lines = output.decode(errors="replace").splitlines()
    records = [json.loads(line) for line in lines if line.startswith('{"') and line.endswith("}")]  # drivers print too
    said = errors.decode(errors="replace").strip().splitlines()
    warnings = [line.removeprefix("warning: ") for line in said if line.startswith("warning: ")]
    return _Outcome(records, ending and f"{ending}: {' '.join(said[-3:])}".removesuffix(": "), warnings)


def _ending(status: int) -> str | None:
    if status < 0:
        return f"crashed ({signal.strsignal(-status)})"
    if status > 255:  # a Windows exception
        return f"crashed (0x{status:08X})"
    return f"failed with status {status}" if status else None
