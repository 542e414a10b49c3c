"""The decisions of the set-up, on a pretended machine."""

import pytest

from scripts import bootstrap


class Machine:
    def __init__(self):
        self.driver, self.desktop, self.root, self.extra_helps = True, True, True, True
        self.headless = False
        self.installed = []

    def works(self, code):
        if "cv2" in code:
            return self.desktop or self.headless
        return self.driver or code != bootstrap.FIND_DEVICE

    def pip(self, *arguments):
        if arguments[0] == "install":
            package = arguments[-1].replace(str(bootstrap.ROOT), ".")
            self.installed.append(package)
            self.headless = package.endswith("headless")
            self.driver |= package == ".[cpu]" and self.extra_helps

    def apt_install(self, *packages):
        if self.root:
            self.installed.append(packages[0])
            self.driver = True
        return self.root


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine()
    for name in ("works", "pip", "apt_install"):
        monkeypatch.setattr(bootstrap, name, getattr(machine, name))
    monkeypatch.setattr(bootstrap, "VENV", tmp_path)
    monkeypatch.setattr(bootstrap, "has_cpu_extra", lambda: True)
    monkeypatch.setattr(bootstrap, "PYTHON", __file__)
    return machine


@pytest.mark.parametrize(
    ("state", "installed"),
    [
        ({}, ["."]),
        ({"desktop": False}, [".", "opencv-python-headless"]),
        ({"driver": False}, [".", "pocl-opencl-icd"]),
        ({"driver": False, "root": False}, [".", ".[cpu]"]),
    ],
)
def test_only_what_is_missing_is_installed_and_only_once(machine, capsys, state, installed):
    vars(machine).update(state)
    bootstrap.set_up(None)
    out, err = capsys.readouterr()
    assert (out, "installing" in err) == ("", True)
    bootstrap.set_up(None)
    assert machine.installed == installed
    assert capsys.readouterr() == ("", "")


def test_the_test_tools_are_added_once(machine):
    for extra in (None, "dev", None, "dev"):
        bootstrap.set_up(extra)
    assert machine.installed == [".", ".[dev]"]


def test_the_cpu_extra_leaves_a_working_opencv(machine):
    machine.driver = machine.root = machine.desktop = False
    bootstrap.set_up(None)
    assert machine.driver
    assert machine.works("import cv2")


def test_a_set_up_without_a_device_is_tried_again(machine, capsys):
    machine.driver = machine.root = machine.extra_helps = False
    for _ in range(2):
        bootstrap.set_up(None)
        assert "still no OpenCL device" in capsys.readouterr().err


def test_the_emulator_has_its_own_environment_and_names_its_licence(machine, tmp_path, monkeypatch, capsys):
    (tmp_path / "fpga" / "bin").mkdir(parents=True)
    (tmp_path / "fpga" / "bin" / "python").touch()
    monkeypatch.setattr(bootstrap.sys, "platform", "linux")
    monkeypatch.setattr(bootstrap, "start_yolocl", lambda arguments: (bootstrap.PYTHON, arguments))
    for _ in range(2):
        monkeypatch.setattr(bootstrap, "VENV", tmp_path)
        assert bootstrap.fpga(["devices"]) == (str(tmp_path / "fpga" / "bin" / "python"), ["devices"])
    assert machine.installed == [".[fpga]"]
    assert "Intel's licence" in capsys.readouterr().err
