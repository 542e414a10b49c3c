"""An FPGA's bundle: the pipeline's source, its parameters, the command that compiles it, and then the binary."""

from __future__ import annotations

import logging
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from yolocl.backends.fpga.backend import FpgaBackend
from yolocl.backends.fpga.boards import Board
from yolocl.backends.fpga.design import INTERFACES, SIZES, SOURCE, Design
from yolocl.backends.fpga.resources import resources_of
from yolocl.errors import DeviceError, InputError
from yolocl.runtime.bundles import MANIFEST, REMEDY, Bundle, is_bundle, read_bundle, read_manifest
from yolocl.runtime.choice import matching_devices
from yolocl.runtime.context import context_for, device_errors
from yolocl.runtime.devices import Device, list_devices
from yolocl.runtime.drivers import FPGA_HINT
from yolocl.runtime.sources import program_text
from yolocl.util.stored import fields_of

TEXT, SCRIPT, BINARY = "pipeline.cl", "build.sh", "pipeline.aocx"

_STDERR = 2


def aoc_command(board: Board) -> list[str]:
    """To run in the bundle's folder. Reordering float additions lets `aoc` sum a vector's products as a tree."""
    target = f"-board={board.aoc_board}" if board.aoc_board else "-march=emulator"
    return ["aoc", target, "-ffp-reassociate" if board.edition == "pro" else "-fp-relaxed", TEXT, "-o", BINARY]


def earlier_design(path: Path, board: Board, precision: str) -> Design | None:
    """That of the bundle at `path`, if there is one for this board and precision."""
    with suppress(InputError):  # it is damaged, and is refused or replaced later
        fields = read_manifest(path) if is_bundle(path) else {}
        if (fields.get("kind"), fields.get("board"), fields.get("aoc_board")) == ("fpga", board.name, board.aoc_board):
            design = _design_of(path, fields)
            return design if design.precision == precision else None
    return None


def _design_of(path: Path, fields: Mapping[str, Any]) -> Design:
    with fields_of(path / MANIFEST, REMEDY):
        if fields["interface"] not in INTERFACES:
            raise InputError(f"{path} has the kernels of another release of yolocl. Use that one, or compile again.")
        return Design(**fields["design"], tables=fields["interface"] > 1)


def compile_bundle(path: Path, board: Board, design: Design) -> Bundle:
    """Write the bundle. It lacks its binary if that needs `aoc`, and `aoc` is not installed."""
    if board.chip and (excess := resources_of(design, board.chip).excess):
        raise InputError(
            f"{design} cannot fit the {board.name}: it needs about {excess}.\n"
            "Lower --vec-size or --lane-num; `yolocl info --board NAME --explore` shows what fits."
        )
    command = aoc_command(board)
    fields = {"kind": "fpga", "interface": design.interface, "board": board.name, "aoc_board": board.aoc_board}
    script = f'#!/bin/sh\ncd "$(dirname "$0")" && exec {shlex.join(command)}\n'
    files = {TEXT: program_text(SOURCE, design.macros).encode(), SCRIPT: script.encode()}
    sizes = {name: getattr(design, name) for name in ("precision", *SIZES)}
    bundle = Bundle(path, fields | {"design": sizes, "command": command}, files)
    if holds_board_binary(path):
        bundle = _with_earlier_binary(bundle)
    elif board.aoc_board is None:
        bundle = _built_on_emulator(bundle, design)
    else:
        bundle.write()
        bundle = _built_by_aoc(bundle, command)
    bundle.write()
    return bundle


def holds_board_binary(path: Path) -> bool:
    """Such a binary took hours, so it is never replaced."""
    return is_bundle(path) and (path / BINARY).exists() and bool(read_manifest(path).get("aoc_board"))


def open_bundle(bundle: Bundle, request: str | None, threads: int | None = None) -> FpgaBackend:
    """Load the binary on the device that it was made for. No source is built."""
    design = _design_of(bundle.path, bundle.fields)
    with fields_of(bundle.path / MANIFEST, REMEDY):
        aoc_board, driver = bundle.fields["aoc_board"], bundle.fields.get("driver")
    if BINARY not in bundle.files:
        raise InputError(
            f"{bundle.path} has no binary yet. Run its {SCRIPT} where Intel's aoc is installed, "
            f"then repeat the `yolocl compile` command to take {BINARY} in."
        )
    offered = matching_devices(request) if request else list_devices()
    device = next((device for device in offered if _suits(device, aoc_board)), None)
    if device is None:
        target = f"the board {aoc_board}" if aoc_board else "Intel's FPGA emulator"
        found = ", ".join(device.name for device in offered) or "no device"
        raise DeviceError(f"{bundle.path} was compiled for {target}, not for {found}.\n{FPGA_HINT}")
    if driver not in (None, device.driver):
        raise DeviceError(f"{bundle.path} is for the emulator {driver}, and this is {device.driver}. Compile it again.")
    context = context_for(device, threads)
    with device_errors(device):
        return FpgaBackend(context, context.load(bundle.files[BINARY]), design)


def _suits(device: Device, aoc_board: str | None) -> bool:
    """Intel's runtime names a board as `de5net_a7 : its description`."""
    if aoc_board is None:
        return device.is_fpga_emulator
    return device.kind == "fpga" and device.name.partition(":")[0].strip() == aoc_board


def _with_binary(bundle: Bundle, binary: bytes) -> Bundle:
    if not binary:
        raise InputError(f"{bundle.path / BINARY} is empty. Delete it, and compile again.")
    return replace(bundle, files={**bundle.files, BINARY: binary})


def _with_earlier_binary(wanted: Bundle) -> Bundle:
    """The bundle in that folder, with the source from which its binary was made, if it is the same design."""
    earlier = read_bundle(wanted.path)
    if any(earlier.fields.get(key) != wanted.fields[key] for key in ("interface", "aoc_board", "design")):
        raise InputError(f"{wanted.path} holds the binary of another design. Delete it, or give a new folder.")
    return _with_binary(earlier, (wanted.path / BINARY).read_bytes())


def _built_on_emulator(bundle: Bundle, design: Design) -> Bundle:
    device = next((device for device in list_devices() if device.is_fpga_emulator), None)
    if device is None:
        raise DeviceError("Intel's FPGA emulator is not installed. In a clone, `scripts/fpga ARGS` sets it up.")
    binary = bytes(context_for(device).program(SOURCE, design.macros).binaries[0])
    return _with_binary(replace(bundle, fields={**bundle.fields, "driver": device.driver}), binary)


def _built_by_aoc(bundle: Bundle, command: list[str]) -> Bundle:
    aoc, binary = shutil.which(command[0]), bundle.path / BINARY
    if aoc is None:
        return bundle
    logging.getLogger("yolocl").info("running `%s`, which takes hours", shlex.join(command))
    status, program = None, Path(aoc).absolute()
    try:
        status = subprocess.call([program, *command[1:]], cwd=bundle.path, stdin=subprocess.DEVNULL, stdout=_STDERR)
    finally:
        if status != 0:  # or the next run would take a half-written binary in
            binary.unlink(missing_ok=True)
    if not binary.is_file():
        raise DeviceError(
            f"aoc made no binary (exit status {status}). See its messages, and its logs in {bundle.path}."
        )
    return _with_binary(bundle, binary.read_bytes())
