import json
from dataclasses import replace

import pytest

from tests.support.fpga import FORMATS
from yolocl.backends.fpga.boards import board_files, find_board
from yolocl.backends.fpga.design import Design
from yolocl.backends.fpga.resources import Chip, resources_of
from yolocl.errors import InputError


@pytest.mark.parametrize("name", sorted(board_files().keys() - {"emulator"}))
def test_the_default_designs_fit(name):
    board = find_board(name.upper())
    assert board.name.lower() == name
    designs = [board.design("fp32"), board.design("int8")]
    assert [(resources_of(design, board.chip).excess, design.tables) for design in designs] == [("", False), ("", True)]
    assert all(design.lane_num.bit_count() == 1 for design in designs)


def test_a_design_that_only_fits_without_tables_has_none():
    board = find_board("DE5-Net")
    needed = resources_of(replace(board.design("int8"), tables=False), board.chip).ram_blocks - 512
    tight = replace(board, chip=replace(board.chip, ram_blocks=needed * 5 // 4 + 2))
    design = tight.design("int8")
    assert not design.tables and not resources_of(design, tight.chip).excess


def test_the_first_board_file_is_still_read():
    board = find_board(str(FORMATS / "board-1.json"))
    assert (board.name, board.aoc_board) == ("Example", "example_a1")
    assert board.chip == Chip("Example 1", 100, 500, 10240, 3200, 100)
    assert board.design("int8", lane_num=2) == Design("int8", 8, 2, 512, 64, 8, tables=True)


def test_an_unknown_name_lists_the_boards():
    with pytest.raises(InputError, match="DE1-SoC, DE5-Net, DE5a-Net, emulator"):
        find_board("DE5")


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ('"version": 1', '"version": 2', "version 2 of the board format"),
        ('"dsps": 100', '"dsps": "many"', "dsps must be a whole number"),
        ('"clock_mhz": 100', '"clock_mhz": 0', "clock_mhz must be"),
        ('"part"', '"type"', "lacks the field 'part'"),
        ('"vec_size": 8', '"vec_size": 6', "power of two"),
        ('"lane_num": 6', '"lane_num": "6; int x"', "LANE_NUM must be"),
        ('"example_a1"', json.dumps("a; rm x"), "one word"),
        ('"example_a1"', '"-o"', "one word"),
        ('"name"', '"edition": "lite", "name"', "edition must be"),
        ("{", "", "damaged"),
    ],
)
def test_a_wrong_board_file_is_refused(old, new, reason, tmp_path):
    path = tmp_path / "mine.json"
    path.write_text((FORMATS / "board-1.json").read_text().replace(old, new))
    with pytest.raises(InputError, match=rf"mine\.json.*{reason}"):
        find_board(str(path))
