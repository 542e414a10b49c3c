"""`yolocl devices`: the OpenCL devices, whether each works, and which is the default."""

from __future__ import annotations

import argparse

from yolocl.cli.messages import report_error
from yolocl.cli.results import Results, byte_size, table
from yolocl.errors import DeviceError
from yolocl.runtime.choice import choose_device, probe
from yolocl.runtime.devices import list_devices

_FIELDS = ("index", "name", "kind", "platform", "driver", "compute_units", "memory")
_TITLES = ("index", "name", "kind", "platform", "driver", "units", "memory", "status")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def run(arguments: argparse.Namespace) -> int:
    default, failure = None, None
    try:
        default = choose_device("").index  # None would follow YOLOCL_DEVICE
    except DeviceError as error:
        failure = error
    with Results(arguments.json) as results:
        rows = []
        for device in list_devices():
            problem = probe(device)
            fields = {name: getattr(device, name) for name in _FIELDS}
            results.record(fields | {"works": problem is None, "problem": problem, "default": device.index == default})
            status = f"fails: {problem}" if problem else "works (default)" if device.index == default else "works"
            if not device.can_be_probed and not problem:
                status = "opens; tried when a model is loaded"
            rows.append((*(fields | {"memory": byte_size(device.memory)}).values(), status))
        if rows:
            results.text(*table(_TITLES, rows, "><<<<>><"))
    if failure:
        report_error(failure)
    return 1 if failure else 0
