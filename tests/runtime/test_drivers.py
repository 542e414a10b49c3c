import os
import sys

import pytest

from yolocl.runtime import drivers


@pytest.fixture
def prefix(tmp_path, monkeypatch):
    monkeypatch.setattr(drivers.sysconfig, "get_path", lambda name: str(tmp_path))
    monkeypatch.setattr(drivers.site, "getuserbase", lambda: str(tmp_path / "user"))
    monkeypatch.setattr(os, "environ", {"OCL_ICD_FILENAMES": "theirs.so"})
    return tmp_path


def install_runtime(prefix):
    library = prefix / drivers._INTEL_RUNTIME
    library.parent.mkdir(parents=True)
    library.touch()
    return library


def test_the_pip_runtime_is_added_once_and_hides_nothing(prefix):
    drivers.register_pip_runtimes()
    assert os.environ["OCL_ICD_FILENAMES"] == "theirs.so"
    library = install_runtime(prefix)
    drivers.register_pip_runtimes()
    drivers.register_pip_runtimes()
    assert os.environ["OCL_ICD_FILENAMES"] == f"theirs.so{os.pathsep}{library}"
    assert "OCL_ICD_VENDORS" not in os.environ


def test_a_single_chosen_driver_stays_alone(prefix):
    install_runtime(prefix)
    os.environ["OCL_ICD_VENDORS"] = "liboclgrind-rt-icd.so"
    drivers.register_pip_runtimes()
    assert os.environ["OCL_ICD_FILENAMES"] == "theirs.so"


@pytest.mark.skipif(sys.platform != "linux", reason="the fault is in the Linux runtime")
def test_the_hint_explains_a_runtime_in_a_path_with_a_space(prefix, monkeypatch):
    install_runtime(prefix / "my env")
    monkeypatch.setattr(drivers.sysconfig, "get_path", lambda name: str(prefix / "my env"))
    assert "no space" in drivers.install_hint()


@pytest.mark.parametrize(
    ("system", "machine", "manager", "wanted", "unwanted"),
    [
        ("linux", "x86_64", "apt-get", "apt-get install pocl-opencl-icd` or run `pip install intel", "dnf"),
        ("linux", "aarch64", "dnf", "dnf install pocl", "intel"),
        ("win32", "AMD64", None, "pip install intel-opencl-rt", "PoCL"),
        ("darwin", "arm64", None, "macOS", "intel"),
    ],
)
def test_the_hint_suits_the_system(prefix, monkeypatch, system, machine, manager, wanted, unwanted):
    with monkeypatch.context() as patch:
        patch.setattr(drivers.sys, "platform", system)
        patch.setattr(drivers.platform, "machine", lambda: machine)
        patch.setattr(drivers.shutil, "which", lambda name: name == manager)
        hint = drivers.install_hint()
    assert wanted in hint
    assert unwanted not in hint


def test_windows_is_not_told_to_install_what_is_installed(prefix, monkeypatch):
    library = install_runtime(prefix)
    with monkeypatch.context() as patch:
        patch.setattr(drivers.sys, "platform", "win32")
        hint = drivers.install_hint()
    assert rf'reg add HKLM\SOFTWARE\Khronos\OpenCL\Vendors /v "{library}"' in hint
    assert "pip install" not in hint


@pytest.mark.parametrize(
    ("release", "is_wsl"), [("5.15.167.4-microsoft-standard-WSL2", True), ("6.8.0-generic", False)]
)
def test_wsl_is_told_that_it_has_no_nvidia_driver(prefix, monkeypatch, release, is_wsl):
    with monkeypatch.context() as patch:
        patch.setattr(drivers.sys, "platform", "linux")
        patch.setattr(drivers.platform, "release", lambda: release)
        hint = drivers.install_hint()
    assert ("WSL has no OpenCL for NVIDIA" in hint, "its maker's driver" in hint) == (is_wsl, not is_wsl)
