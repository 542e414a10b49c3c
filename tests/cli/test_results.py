import math

from yolocl.cli import results
from yolocl.cli.messages import printable
from yolocl.util.numbers import rounded


def test_columns_line_up_in_any_script():
    rows = [("猫猫", 1), ("e\u0301", 20)]
    assert results.table(("a", "b"), rows, "<>") == ["a      b", "猫猫   1", "e\u0301     20"]


def test_control_characters_are_shown_and_not_obeyed():
    assert printable("a\n\x1b\x9b\u202e\udcff é猫") == "a\\n\\x1b\\x9b\\u202e\\udcff é猫"


def test_json_has_no_infinity():
    assert [rounded(value, 1) for value in (1.26, math.inf, math.nan)] == [1.3, None, None]
