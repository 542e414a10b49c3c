"""The options that choose an FPGA board, and what `info` says about one."""

from __future__ import annotations

import argparse
from pathlib import Path

from yolocl.backends.fpga.boards import find_board
from yolocl.backends.fpga.estimate import Estimate, estimate, explore
from yolocl.backends.fpga.plot import exploration_svg, is_exploration_svg
from yolocl.backends.fpga.steps import HostStep
from yolocl.cli import options
from yolocl.cli.results import table
from yolocl.errors import InputError
from yolocl.graph.network import Network
from yolocl.outputs import replacing
from yolocl.util.files import write_whole
from yolocl.util.numbers import rounded

BoardReport = tuple[list[str], dict[str, object]]  # lines of text, and fields for the JSON record

_BAR_WIDTH = 40
_CAVEAT = "These are estimates for the device's share of one image. Nothing was synthesised."


def add_board_options(parser: argparse.ArgumentParser, *, exploring: bool = False) -> None:
    add = parser.add_argument_group("FPGA").add_argument
    add("--board", metavar="NAME", help="DE1-SoC, DE5-Net, DE5a-Net, emulator, or a board's .json file")
    add("--vec-size", metavar="N", type=options.positive, help="input channels in each cycle (default: the board's)")
    add("--lane-num", metavar="N", type=options.positive, help="filters in each cycle (default: the board's)")
    if exploring:
        add("--explore", action="store_true", help="try other sizes, and show which fit and how fast they are")
        add("--plot", metavar="FILE", type=Path, help="also draw what --explore finds, as SVG")


def check_board_options(arguments: argparse.Namespace) -> None:
    given = [name for name in ("vec_size", "lane_num", "explore", "plot") if getattr(arguments, name, None)]
    if given and not arguments.board:
        raise InputError(f"--{given[0].replace('_', '-')} needs --board NAME")


def board_report(network: Network, model: str, arguments: argparse.Namespace) -> BoardReport:
    board = find_board(arguments.board)
    design, chip = board.design(arguments.precision, arguments.vec_size, arguments.lane_num), board.chip
    if chip is None:
        raise InputError("The emulator has no chip to estimate. Name a real board, such as DE5-Net.")
    found = estimate(network, design, chip)
    used = found.resources
    rows = [
        (cost.step.layer, cost.step.label, *((f"{cost.cycles:,}", cost.bound) if cost.cycles else ("", "")))
        for cost in found.steps
    ]
    host_layers = [cost.step.layer for cost in found.steps if isinstance(cost.step, HostStep)]
    on_host = ["resizing", *["the heads"] * bool(network.heads), *(f"layer {index}" for index in host_layers)]
    lines = [
        *table(("layer", "step", "cycles", "bound by"), rows, "><><"),
        "",
        f"{board.name}: {chip.part}, {chip.bandwidth_mb_s / 1e3:g} GB/s, {chip.clock_mhz} MHz assumed",
        f"design:  VEC_SIZE x LANE_NUM = {design}, which {'does not fit' if used.excess else 'fits'}",
        f"chip:    {used.dsps} of {chip.dsps} DSPs, {used.ram_blocks} of {chip.ram_blocks} RAM blocks",
        f"time:    {found.cycles:,} cycles, {found.ms:.2f} ms, {found.fps or 0:.1f} FPS",
        f"host:    {', '.join(on_host)}",
    ]
    steps = [{"layer": cost.step.layer, "step": cost.step.label, "cycles": cost.cycles} for cost in found.steps]
    record = {"name": board.name, "part": chip.part, "clock_mhz": chip.clock_mhz} | _figures(found)
    record |= {"host_layers": host_layers, "steps": steps}
    if arguments.explore or arguments.plot:
        others = sorted(explore(network, design, chip), key=lambda other: (other.resources.dsps, other.cycles))
        lines += ["", *_exploration(others)]
        record["explored"] = [_figures(other) for other in others]
        if arguments.plot:
            _save_plot(
                arguments.plot, exploration_svg(others, chip, f"{model} on the {board.name}, {design.precision}")
            )
    return [*lines, _CAVEAT], {"board": record}


def _figures(found: Estimate) -> dict[str, object]:
    design, used = found.design, found.resources
    return {
        **{"vec_size": design.vec_size, "lane_num": design.lane_num},
        **{"dsps": used.dsps, "ram_blocks": used.ram_blocks, "fits": not used.excess},
        **{"cycles": found.cycles, "ms": rounded(found.ms, 3), "fps": found.fps and rounded(found.fps, 3)},
    }


def _exploration(estimates: list[Estimate]) -> list[str]:
    most = max((found.fps or 0 for found in estimates), default=0) or 1

    def row(found: Estimate) -> tuple[object, ...]:
        used, fps = found.resources, found.fps or 0
        bar = ("." if used.excess else "#") * max(1, round(_BAR_WIDTH * fps / most))
        sizes = found.design.vec_size, found.design.lane_num
        return *sizes, used.dsps, used.ram_blocks, "no" if used.excess else "yes", f"{fps:.1f}", bar

    titles = ("VEC_SIZE", "LANE_NUM", "DSPs", "RAM blocks", "fits", "FPS", "")
    best = min((found for found in estimates if not found.resources.excess), key=lambda e: e.cycles, default=None)
    verdict = f"The fastest that fits is {best.design}: {best.fps or 0:.1f} FPS." if best else "None of these fits."
    return [*table(titles, [row(found) for found in estimates], ">>>><><"), verdict]


def _save_plot(path: Path, svg: str) -> None:
    if path.suffix.lower() != ".svg":
        raise InputError(f"--plot writes SVG, so its name must end in .svg, unlike {path}")
    replacing.check_replaceable("--plot", path, replacing.FileKind("an earlier plot", is_exploration_svg))
    write_whole(path, svg.encode())
