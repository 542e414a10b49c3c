"""`yolocl compile`: a bundle of compiled kernels, for an FPGA board or for one model on a GPU or CPU."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path

import numpy as np

from yolocl.backends.device_bundle import bundle_of
from yolocl.backends.fpga.boards import Board, find_board, is_board_file
from yolocl.backends.fpga.bundle import BINARY, SCRIPT, compile_bundle, earlier_design, holds_board_binary
from yolocl.backends.fpga.design import SIZES, Design
from yolocl.backends.fpga.sweep import checked_steps
from yolocl.cli import options
from yolocl.cli.boards import add_board_options, check_board_options
from yolocl.cli.messages import note
from yolocl.cli.results import Results
from yolocl.errors import InputError
from yolocl.formats.model import read_model
from yolocl.outputs import replacing
from yolocl.pipeline.runner import Runner
from yolocl.runtime.bundles import Bundle
from yolocl.runtime.choice import choose_device, requested_device
from yolocl.tools import measure
from yolocl.util.limits import IMAGE_CHANNELS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="the bundle to write")
    add_board_options(parser)
    options.add_model_options(parser, from_source=True)


def run(arguments: argparse.Namespace) -> int:
    check_board_options(arguments)
    if arguments.json and Path(arguments.json).resolve().parent == arguments.out.resolve():
        raise InputError("--json must be outside the bundle")
    replacing.check_replaceable("--out", arguments.out, replacing.BUNDLE)
    with Results(arguments.json) as results:
        if arguments.board:
            bundle = _for_board(arguments)
            target, ready = bundle.fields["board"], BINARY in bundle.files
        else:
            bundle = _for_device(arguments)
            target, ready = bundle.fields["device"]["name"], True
        command = bundle.fields.get("command")
        results.text(f"{bundle.path}: {'compiled' if ready else 'the source'} for {target}, in {arguments.precision}")
        if not ready:
            results.text(f"To compile it, run {bundle.path / SCRIPT}, which is: {shlex.join(bundle.fields['command'])}")
            note(f"aoc is not installed here. Once {BINARY} is in the bundle, repeat this command to take it in.")
        results.record(
            {"bundle": str(bundle.path), "target": target, "precision": arguments.precision}
            | {"ready": ready, "command": command}
        )
    return 0


def _for_board(arguments: argparse.Namespace) -> Bundle:
    if arguments.device not in (None, "fpga") or arguments.backend not in (None, "fpga"):
        raise InputError("--board compiles for an FPGA, so it takes no other --device or --backend")
    board = find_board(arguments.board)
    design = _design_for(board, arguments)
    if arguments.model or arguments.cfg or arguments.weights:  # better now than after hours of compiling
        checked_steps(read_model(options.locate_model(arguments, need_weights=False), arguments.size).network, design)
    return compile_bundle(arguments.out, board, design)


def _design_for(board: Board, arguments: argparse.Namespace) -> Design:
    """A bundle keeps its design, whose binary may be on its way, unless a flag or the user's board file differs."""
    asked = board.design(arguments.precision, arguments.vec_size, arguments.lane_num)
    earlier = earlier_design(arguments.out, board, arguments.precision)
    stated = SIZES if is_board_file(arguments.board) else [name for name in SIZES[:2] if getattr(arguments, name)]
    if earlier and all(getattr(earlier, name) == getattr(asked, name) for name in stated):
        if earlier != asked:
            kept = f"{earlier}{' without tables' * (asked.tables and not earlier.tables)}"
            new = f"{asked}{' with tables' * asked.tables}"
            note(f"{arguments.out} keeps its design, {kept}. A new folder would get {new}.")
        return earlier
    if asked.int8 and not asked.tables:
        note(f"{asked} leaves no RAM blocks for tables, so activations such as mish will run on the host")
    return asked


def _for_device(arguments: argparse.Namespace) -> Bundle:
    if requested_device(arguments.device) == "reference":
        raise InputError("The reference has nothing to compile. Give --board, or another --device.")
    if arguments.backend == "fpga" or choose_device(arguments.device).kind == "fpga":
        raise InputError("An FPGA's bundle needs --board NAME, such as --board emulator.")
    if holds_board_binary(arguments.out):
        raise InputError(f"{arguments.out} holds an FPGA's binary. Delete it, or give a new folder.")
    with options.load_runner(options.locate_model(arguments, need_weights=False), arguments) as runner:
        _use_every_kernel(runner)
        made_for = f"{options.describe_model(runner)}, at batch {runner.batch}"
        bundle = bundle_of(arguments.out, runner.device_engine("compile").backend, made_for)
    bundle.write()
    return bundle


def _use_every_kernel(runner: Runner) -> None:
    """Those for resizing, decoding and transfers are built at their first use."""
    engine, shape = runner.engine(), runner.network.input_shape
    tensor = np.zeros((runner.batch, *shape), np.float32)
    frames = [measure.frames_for(runner, np.zeros((8, 8), np.uint8))] if shape.channels in IMAGE_CHANNELS else []
    engine.forward(tensor)
    for batch in frames:
        engine.forward(batch)
    if runner.network.heads:
        engine.submit(tensor, 1.0)()
        for batch in frames:
            engine.submit(batch, 1.0)()
