"""`yolocl devices`: the OpenCL devices, whether each works, and which is the default."""

from __future__ import annotations

import argparse
import textwrap
from collections.abc import Mapping

from yolocl.cli.messages import report_error
from yolocl.cli.results import Results, byte_size, table
from yolocl.errors import DeviceError
from yolocl.runtime.choice import choose_device, probe
from yolocl.runtime.devices import list_devices
from yolocl.runtime.drivers import install_hint
from yolocl.tools import device_report

_FIELDS = ("index", "name", "kind", "platform", "driver", "compute_units", "memory")
_TITLES = ("index", "name", "kind", "platform", "driver", "units", "memory", "status")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--report", action="store_true", help="print a block for a bug report, after testing each")


def run(arguments: argparse.Namespace) -> int:
    return _report(arguments) if arguments.report else _list(arguments)


def _list(arguments: argparse.Namespace) -> int:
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
            fields["compute_units"] = device.handle.max_compute_units  # as the driver counts them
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


def _report(arguments: argparse.Namespace) -> int:
    """This process calls no driver, so it outlives any that crashes."""
    with Results(arguments.json) as results:
        system, any_works = device_report.describe_system(), False
        results.text("```", *_lines(system))
        devices, fault = device_report.describe_devices()
        if fault or not devices:
            problem = f"Listing the devices {fault}" if fault else f"No OpenCL device was found. {install_hint()}"
            results.text("", problem)
            results.record({"system": system, "works": False, "problem": problem})
        for device in devices:
            results.text("", *_lines(device))
            works, trials = device_report.try_device(device)
            results.text(*_lines(trials))
            results.record({"system": system, **device, **trials, "works": works})
            any_works |= works
        results.text("```")
    return 0 if any_works else 1


def _lines(fields: Mapping[str, object]) -> list[str]:
    return [
        line
        for name, value in fields.items()
        for line in textwrap.wrap(str(value), 120, initial_indent=f"{name:20}", subsequent_indent=" " * 20)
    ]
