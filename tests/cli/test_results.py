import errno
import io
import math

import pytest

from yolocl.cli import results
from yolocl.cli.messages import printable


def test_columns_line_up_in_any_script():
    rows = [("猫猫", 1), ("e\u0301", 20)]
    assert results.table(("a", "b"), rows, "<>") == ["a      b", "猫猫   1", "e\u0301     20"]


def test_control_characters_are_shown_and_not_obeyed():
    assert printable("a\n\x1b\x9b\u202e\udcff é猫") == "a\\n\\x1b\\x9b\\u202e\\udcff é猫"


def test_json_has_no_infinity():
    assert [results.rounded(value, 1) for value in (1.26, math.inf, math.nan)] == [1.3, None, None]


def test_a_full_disk_leaves_whole_lines(tmp_path):
    class SmallDisk(io.FileIO):
        def write(self, data):
            if self.tell() >= 8:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data[: 8 - self.tell()])

    with SmallDisk(tmp_path / "log", "w") as log:
        results._append_whole(log, b"first\n")
        with pytest.raises(OSError, match=r"No space.*log"):
            results._append_whole(log, b"second\n")
    assert (tmp_path / "log").read_bytes() == b"first\n"
