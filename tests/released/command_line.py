"""Each command's options, from the parser that answers `yolocl COMMAND --help`."""

import argparse
import contextlib
import re
import sys
from pathlib import PurePath
from unittest import mock

_SAMPLE_VALUES = ("-1", "0", "1", "0.5", "64", "640x480", "a.mp4", "a")


def describe(main):
    overview = _parser_of(main)
    (commands,) = (action.choices for action in overview._actions if action.nargs == argparse.PARSER)
    described = {"yolocl": {"options": describe_parser(overview)["options"]}}
    return described | {f"yolocl {name}": describe_parser(_parser_of(main, name)) for name in sorted(commands)}


def describe_parser(parser):
    arities = [_arity(action) for action in parser._actions if not action.option_strings]
    options = {flag: _option(action, parser) for action in parser._actions for flag in action.option_strings}
    positionals = {"least": sum(least for least, _ in arities), "most": sum(most for _, most in arities)}
    if positionals["most"] == float("inf"):
        positionals["most"] = None
    return {"positionals": positionals, "options": dict(sorted(options.items()))}


def _parser_of(main, *command):
    with (
        mock.patch.object(argparse.ArgumentParser, "print_help", autospec=True) as print_help,
        mock.patch.object(sys, "argv", ["yolocl", *command, "--help"]),
        contextlib.suppress(SystemExit),
    ):
        main()
    return print_help.call_args.args[0]


def _arity(action):
    many = float("inf")
    return {None: (1, 1), "?": (0, 1), "*": (0, many), "+": (1, many)}.get(action.nargs, (0, 0))


def _option(action, parser):
    groups = (group._group_actions for group in parser._mutually_exclusive_groups)
    rivals = (other for group in groups if action in group for other in group if other is not action)
    takes_value = action.nargs != 0
    described = {
        "values": 1 if action.nargs is None else action.nargs,
        "required": action.required,
        "repeats": isinstance(action, argparse._AppendAction),
        "excludes": sorted(flag for rival in rivals for flag in rival.option_strings),
        "choices": list(map(str, action.choices or ())),
        "refuses": [] if action.choices else [text for text in _SAMPLE_VALUES if not _accepts(action, text)],
        "default": takes_value and _default(action),
        "alone": action.nargs == "?" and _as_typed(action.const),
    }
    return {key: value for key, value in described.items() if value or key == "values"}


def _default(action):
    """As a user would type it. Where the parser leaves the default to the command, the help states it."""
    stated = re.search(r"default: ([\w.-]+)(?:$|[),;])", action.help or "")
    return _as_typed(action.default) or (stated[1] if stated and _accepts(action, stated[1]) else None)


def _as_typed(value):
    if isinstance(value, list):
        return " ".join(filter(None, map(_as_typed, value)))
    return str(value) if isinstance(value, str | int | float | PurePath) and value != argparse.SUPPRESS else None


def _accepts(action, text):
    try:
        (action.type or str)(text)
    except (argparse.ArgumentTypeError, ValueError):
        return False
    return not action.choices or text in map(str, action.choices)
