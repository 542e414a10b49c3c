"""The description and the comparison together let additions pass, and nothing else."""

import argparse
import copy
import json
from dataclasses import make_dataclass
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.released.command_line import describe_parser
from tests.released.comparison import breaks
from tests.released.outputs import json_keys
from tests.released.python_names import describe_name, parameters

RELEASED = json.loads(Path(__file__).with_name("surface-0.1.0.json").read_text())


def signature(text):
    return {"parameters": parameters(eval(f"lambda {text}: None"))}


@pytest.mark.parametrize(
    ("old", "new", "passes"),
    [
        ("a, b=1", "a, b=1, c=2", True),
        ("a, b=1", "a, b=1, *, c=2, **more", True),
        ("a, b=1", "a=0, b=1", True),
        ("a, *, b=1, c=2", "a, c=2, *, b=1", True),
        ("*words, **more", "*others, c=2, **rest", True),
        ("a, b=1", "a, c=2, b=1", False),
        ("a, b=1", "a, c=1", False),
        ("a, b=1", "a, b=2", False),
        ("a, b=1", "a, b", False),
        ("a, b=1", "a, *, b=1", False),
        ("a, b=1", "a, /, b=1", False),
        ("a, b=1", "a, b=1, *, c", False),
        ("a, *, b=1", "a", False),
        ("a, **more", "a", False),
        ("a, *more", "a, b=1, *more", False),
    ],
)
def test_signatures(old, new, passes):
    assert (breaks(signature(old), signature(new)) == []) is passes


def described(cls):
    cls.__module__ = "yolocl.example"
    return describe_name("Example", cls)


def test_classes():
    def plain(*bases, **members):
        return described(type("Example", bases, members))

    one, two = [("a", int)], [("a", int), ("b", int)]
    assert breaks(described(NamedTuple("T", one)), described(NamedTuple("T", two)))
    assert not breaks(described(make_dataclass("D", one)), described(make_dataclass("D", [*one, ("b", int, 0)])))
    assert "Example.b: is gone" in breaks(described(make_dataclass("D", two)), described(make_dataclass("D", one)))
    assert not breaks(plain(Exception), plain(ValueError))
    assert breaks(plain(ValueError), plain(Exception)) == ["Example > bases > ValueError: is gone"]
    assert breaks(plain(size=property()), plain(size=lambda self: 0))
    assert breaks(plain(__len__=lambda self: 0), plain()) == ["Example.__len__: is gone"]
    assert not breaks(plain(_hidden=1), plain(shown=1))


def parser_with(**arguments):
    parser = argparse.ArgumentParser()
    for name, settings in arguments.items():
        parser.add_argument(name if name == "source" else f"--{name}", **settings)
    return describe_parser(parser)


@pytest.mark.parametrize(
    ("old", "new", "passes"),
    [
        ({"choices": ["a"]}, {"choices": ["a", "b"]}, True),
        ({"type": int}, {"type": float}, True),
        ({"required": True}, {}, True),
        ({"type": float, "default": 0.25}, {"action": "append", "help": "the lowest (default: 0.25)"}, True),
        ({"choices": ["a", "b"]}, {"choices": ["a"]}, False),
        ({}, {"choices": ["a"]}, False),
        ({"type": float}, {"type": int}, False),
        ({}, {"required": True}, False),
        ({}, {"nargs": "+"}, False),
        ({"action": "store_true"}, {}, False),
        ({"action": "append"}, {}, False),
        ({"default": 0.25}, {"default": 0.5, "help": "default: 0.25"}, False),
        ({"default": 0}, {}, False),
        ({}, {"default": "a"}, False),
        ({"help": "default: a"}, {"help": "default: b"}, False),
        ({"nargs": "?", "const": 8080}, {"nargs": "?", "const": 8000}, False),
    ],
)
def test_an_option(old, new, passes):
    assert (breaks(parser_with(x=old), parser_with(x=new)) == []) is passes


def test_a_command():
    assert not breaks(parser_with(source={}, x={}), parser_with(source={"nargs": "*"}, x={}, y={}))
    assert breaks(parser_with(x={}), parser_with(y={})) == ["options > --x: is gone"]
    assert breaks(parser_with(), parser_with(y={"required": True})) == ["options > --y: is now required"]
    assert breaks(parser_with(source={"nargs": "+"}), parser_with(source={}))
    assert breaks(parser_with(source={"nargs": "*"}), parser_with(source={"nargs": "+"}))
    parser = argparse.ArgumentParser()
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--x")
    group.add_argument("--y")
    assert not breaks(parser_with(x={}), describe_parser(parser))
    assert "options > --x: now excludes ['--y']" in breaks(parser_with(x={}, y={}), describe_parser(parser))


def test_json():
    old = json_keys({"rows": [{"a": 1}, {"b": None}]})
    assert not breaks(old, json_keys({"rows": [{"a": 0.5, "b": "text", "c": 1}], "more": 1}))
    assert breaks(old, json_keys({"rows": [{"a": 1}]})) == ["rows[].b: is gone"]
    assert breaks(old, json_keys({"rows": [{"a": "1", "b": 1}]})) == ["rows[].a > type: was 'number', is 'string'"]


@pytest.mark.parametrize("part", RELEASED)
def test_each_part_of_the_record_is_compared(part):
    assert not breaks(RELEASED, RELEASED)
    for index, name in enumerate(RELEASED[part]):
        lacking = copy.copy(RELEASED[part])
        del lacking[index if isinstance(lacking, list) else name]
        assert breaks({part: RELEASED[part]}, {part: lacking}) == [f"{part} > {name}: is gone"]
        assert not breaks({part: lacking}, {part: RELEASED[part]})


def test_the_csv_header_takes_no_addition():
    (run,) = (run for run in RELEASED["runs"].values() if "header" in run)
    assert breaks(run, run | {"header": run["header"] + ",more"})
