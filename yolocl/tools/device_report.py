"""What a bug report needs to know about a machine. All that calls a driver runs in another process."""

from __future__ import annotations

import json
import os
import platform
import signal
import subprocess
import sys
from importlib import metadata
from typing import Any

import yolocl
from yolocl.runtime.devices import list_devices

_MODEL = ("--model", "codes", "--size", "160")  # bundled, so nothing is downloaded
_ITERATIONS = 20
_TIME_LIMIT = 300  # seconds for each process, most of which are for compiling

_PACKAGES = ("pyopencl", "numpy", "opencv-python", "opencv-python-headless", "av", "pillow", "intel-opencl-rt")
_VARIABLES = ("OCL_ICD_", "POCL_", "RUSTICL_", "YOLOCL_DEVICE", "YOLOCL_NO_MEASURE")  # not the mirror: it may be secret
_FIELDS = ("index", "name", "kind", "platform", "driver", "language", "compute_units", "largest_group")
_SIZES = ("memory", "largest_buffer", "local_memory", "shares_host_memory")
_LIST_DEVICES = f"from {__name__} import print_devices; print_devices()"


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
    return _run("-c", _LIST_DEVICES)


def print_devices() -> None:
    for device in list_devices():
        fields = {name: getattr(device, name) for name in (*_FIELDS, *_SIZES)}
        versions = {"platform_version": device.handle.platform.version, "version": device.handle.version}
        print(json.dumps(fields | versions | {"extensions": " ".join(device.handle.extensions.split())}), flush=True)


def try_device(device: dict[str, Any]) -> tuple[bool, dict[str, str]]:
    """Whether it works, and the outcomes of `verify` and `bench`."""
    if device["kind"] == "fpga":
        return False, {"verify": "not tried: an FPGA needs a bundle"}
    options = (*_MODEL, "--device", str(device["index"]), "--json", "-")
    stages, fault = _run("-m", "yolocl", "verify", *options)
    if off := next((stage for stage in stages if not stage["ok"]), None):
        return False, {"verify": f"layer {off['layer']} ({off['stage']}) is the first that is off, by {off['error']}"}
    if fault:
        reached = f"after layer {stages[-1]['layer']} ({stages[-1]['stage']})" if stages else "before the first stage"
        return False, {"verify": f"{reached}, it {fault}"}
    worst, run = max(stage["error"] for stage in stages), stages[0]
    verified = f"all {len(stages)} stages agree within {worst:.0e}, with the {run['backend']} backend"
    timings, fault = _run("-m", "yolocl", "bench", "--iterations", str(_ITERATIONS), *options)
    if fault:
        return False, {"verify": verified, "bench": f"it {fault}"}
    network, whole = (timings[0][name]["p50"] for name in ("network_ms", "end_to_end_ms"))
    model = f"{run['model']} at {'x'.join(map(str, run['size']))}"
    return True, {"verify": verified, "bench": f"{model}: network {network:.2f} ms, end to end {whole:.2f} ms"}


def _run(*arguments: str) -> tuple[list[dict[str, Any]], str | None]:
    """The records that Python prints when given these arguments, and how it failed."""
    command = [sys.executable, *arguments]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIME_LIMIT)
        output, errors, ending = done.stdout, done.stderr, _ending(done.returncode)
    except subprocess.TimeoutExpired as expired:
        output, errors, ending = expired.stdout or b"", expired.stderr or b"", f"was stopped after {_TIME_LIMIT} s"
    lines = output.decode(errors="replace").splitlines()
    records = [json.loads(line) for line in lines if line.startswith('{"') and line.endswith("}")]  # drivers print too
    last_words = " ".join(errors.decode(errors="replace").strip().splitlines()[-3:])
    return records, ending and f"{ending}: {last_words}".removesuffix(": ")


def _ending(status: int) -> str | None:
    if status < 0:
        return f"crashed ({signal.strsignal(-status)})"
    if status > 255:  # a Windows exception
        return f"crashed (0x{status:08X})"
    return f"failed with status {status}" if status else None
