"""Describes the public surface of a checkout, as JSON on stdout.

    python -m tests.released.record CHECKOUT > tests/released/surface-VERSION.json

It needs the `dev` extra and an OpenCL device. It uses yolocl only as a user's program can, so it suits any commit.
"""

import configparser
import json
import os
import re
import sys
import tempfile
from importlib.metadata import EntryPoint
from pathlib import Path

from tests.released import command_line, outputs, python_names

_VARIABLE = re.compile(r"""(?<=")YOLOCL_\w+(?=")|(?<=\$\{)[A-Z_]+""")  # in Python, and in a shell script


def describe(checkout):
    setup = configparser.ConfigParser(interpolation=None)
    setup.read(checkout / "setup.cfg", encoding="utf-8")
    programs = dict(re.findall(r"(\S+) = (\S+)", setup["options.entry_points"]["console_scripts"]))
    main = EntryPoint("yolocl", programs["yolocl"], "console_scripts").load()
    assert checkout in Path(sys.modules["yolocl"].__file__).parents, "another yolocl was imported"
    outputs.write_inputs()
    return {
        "extras": sorted(setup["options.extras_require"]),
        "environment": _environment_variables(checkout),
        "python": python_names.describe(),
        "commands": command_line.describe(main),
        "runs": outputs.describe_runs(main),
        "http": outputs.describe_routes(),
    }


def _environment_variables(checkout):
    files = [*checkout.glob("yolocl/**/*.py"), checkout / "scripts/bootstrap.py", checkout / "scripts/run"]
    return sorted({name for file in files for name in _VARIABLE.findall(file.read_text(encoding="utf-8"))})


def _layout(value, indent=""):
    """JSON in which whatever fits on a line has one."""
    line = json.dumps(value)
    if len(line) < 100 or not isinstance(value, dict):
        return line
    rows = (f"{indent} {json.dumps(key)}: {_layout(item, indent + ' ')}" for key, item in value.items())
    return "{\n" + ",\n".join(rows) + f"\n{indent}}}"


if __name__ == "__main__":
    root = Path(sys.argv[1]).resolve()
    sys.path.insert(0, str(root))
    for variable in ("DISPLAY", "WAYLAND_DISPLAY"):
        os.environ.pop(variable, None)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(PYTHONPATH=str(root), YOLOCL_HOME=str(Path(folder, ".home")), YOLOCL_DEVICE="reference")
        os.chdir(folder)
        try:
            print(_layout(describe(root)))
        finally:
            os.chdir(root)  # Windows cannot delete the working folder
