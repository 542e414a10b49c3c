"""setup.cfg lists what goes into the wheel by name, so these notice what it leaves out."""

import configparser
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SETUP = configparser.ConfigParser(interpolation=None)
SETUP.read(ROOT / "setup.cfg", encoding="utf-8")


def test_every_package_is_listed():
    listed = {name for name in SETUP["options"]["packages"].split() if "._data." not in name}
    assert listed == {".".join(path.parent.relative_to(ROOT).parts) for path in (ROOT / "yolocl").rglob("*.py")}


@pytest.mark.parametrize("name", ["cfg", "kernels", "samples", "weights"])
def test_every_data_file_is_listed(name):
    patterns = SETUP["options.package_data"][f"yolocl._data.{name}"].split(", ")
    packed = {path for pattern in patterns for path in (ROOT / name).glob(pattern)}
    present = {path for path in (ROOT / name).rglob("[!.]*") if path.is_file() and path.suffix != ".weights"}
    assert present - packed == set()


@pytest.mark.parametrize("extra", ["cpu", "fpga"])
def test_a_runtime_from_pip_comes_with_a_loader_that_finds_it(extra):
    assert "pyopencl>=2026.1.5" in SETUP["options.extras_require"][extra].split()
