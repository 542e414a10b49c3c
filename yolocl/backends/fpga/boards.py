"""Boards, which are data: those in kernels/fpga/boards, or a user's own file."""

from __future__ import annotations

import re
from dataclasses import dataclass, fields, replace
from pathlib import Path

from yolocl.backends.fpga.design import PRECISIONS, SIZES, Design, check_precision
from yolocl.backends.fpga.resources import Chip, with_tables_that_fit
from yolocl.errors import InputError
from yolocl.util import arguments
from yolocl.util.paths import data_folder
from yolocl.util.stored import fields_of, read_stored

VERSION = 1
EMULATOR = "emulator"

_REMEDY = "docs/fpga.md describes the format."
_AOC_BOARD = re.compile(r"\w[\w.-]*", re.ASCII)
_PRO_PARTS = re.compile(r"(Arria|Stratix|Cyclone)\W*10|Agilex", re.IGNORECASE)


@dataclass(frozen=True)
class Board:
    name: str
    aoc_board: str | None  # its name in `aoc -list-boards`; None for the emulator
    chip: Chip | None
    designs: dict[str, Design]  # the default for each precision
    edition: str = "standard"  # of Intel's SDK, or "pro"

    def design(self, precision: str, vec_size: int | None = None, lane_num: int | None = None) -> Design:
        usual = self.designs[check_precision(precision)]
        sized = replace(usual, vec_size=vec_size or usual.vec_size, lane_num=lane_num or usual.lane_num)
        return with_tables_that_fit(sized, self.chip)


def board_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted((data_folder("kernels") / "fpga" / "boards").glob("*.json"))}


def is_board_file(name: str) -> bool:
    return name.lower().endswith(".json")


def find_board(name: str) -> Board:
    """By its name in any case, or by the path of a .json file."""
    path = Path(name) if is_board_file(name) else board_files().get(name.lower())
    if path is None:
        known = ", ".join(_read_board(path).name for path in board_files().values())
        raise InputError(f"There is no board {name!r}. Choose from {known}, or give a board's .json file.")
    return _read_board(path)


def _read_board(path: Path) -> Board:
    content = read_stored(path, "board", VERSION, _REMEDY)
    with fields_of(path, _REMEDY):
        aoc_board, chip = content["aoc_board"], None
        if aoc_board is not None:
            if not _AOC_BOARD.fullmatch(aoc_board):
                raise ValueError(f"aoc_board must be one word, as `aoc -list-boards` prints it, not {aoc_board!r}")
            given, figures = content["chip"], [field.name for field in fields(Chip)[1:]]
            chip = Chip(
                str(given["part"]), *(arguments.whole_number(name, given[name], 1, 1 << 30) for name in figures)
            )
        designs = {key: Design(key, *(content["designs"][key][size] for size in SIZES)) for key in PRECISIONS}
        edition = content.get("edition", "pro" if chip and _PRO_PARTS.search(chip.part) else "standard")
        arguments.one_of("edition", edition, ("standard", "pro"))
        return Board(str(content["name"]), aoc_board, chip, designs, edition)
