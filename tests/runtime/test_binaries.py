"""The cache of compiled programs only ever costs time, whatever state it is in."""

import pytest

from tests.support.devices import device_for
from tests.support.models import write_model
from tests.support.processes import output_of, run_python, start_python
from yolocl.backends.device_bundle import _file_name
from yolocl.runtime import binaries
from yolocl.runtime.context import Context

DETECT = """
    import sys, yolocl
    model = yolocl.load(*sys.argv[1:])
    from tests.support.models import picture
    print(model.detect(picture()).xyxy.tolist())
"""

DAMAGE = {
    "empty": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "one byte changed": lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
    "zeros": lambda data: bytes(len(data)),
    "from another driver": lambda data: binaries._wrapped(b"not a program" * 9),
}


def build_probe():
    device = device_for("gpu")
    return Context(device, device.handle).program("common/probe.cl", {})


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """The file of the only program in a new cache."""
    device_for("gpu")
    monkeypatch.setenv("YOLOCL_HOME", str(tmp_path))
    build_probe()
    (path,) = (tmp_path / "kernels").iterdir()
    return path


def test_a_stored_program_is_not_compiled_again(stored, monkeypatch):
    monkeypatch.setattr("yolocl.runtime.context.store_binary", lambda *_: pytest.fail("compiled again"))
    assert build_probe().kernel_names == "probe"


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_replaced(stored, damage):
    damaged = DAMAGE[damage](stored.read_bytes())
    stored.write_bytes(damaged)
    assert build_probe().kernel_names == "probe"
    assert stored.read_bytes() != damaged
    assert binaries.load_binary(stored)


def test_a_rewritten_binary_is_cached_under_its_rewrites(stored):
    device = device_for("gpu")
    context = Context(device, device.handle)
    for replacement in (b"one", b"another", b"one"):
        context.program("common/probe.cl", {}, rewrites=((b"words that no binary holds", replacement),))
    assert len(list(stored.parent.iterdir())) == 3
    assert len({_file_name(recipe) for recipe in context.binaries}) == 2


def test_a_folder_in_the_place_of_a_file(stored):
    stored.unlink()
    stored.mkdir()
    assert build_probe().kernel_names == "probe"
    assert list(stored.parent.iterdir()) == [stored]


def test_two_processes_fill_the_cache_at_once(tmp_path):
    files, home = write_model(tmp_path), tmp_path / "home"
    want = run_python(DETECT, *files)
    processes = [start_python(DETECT, *files, YOLOCL_HOME=home) for _ in range(2)]
    assert [output_of(process) for process in processes] == [want, want]
    programs = list((home / "kernels").iterdir())
    assert programs
    assert all(path.suffix == ".bin" and binaries.load_binary(path) for path in programs)


def test_a_home_that_cannot_be_written(tmp_path):
    """The home lies below a file, since permissions do not stop root. The driver's own cache is in it too."""
    files = write_model(tmp_path, "[reorg3d] stride=2 [yolo] classes=1 num=2 anchors=3,4,3,4")  # quick to compile
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    unset = dict.fromkeys(["YOLOCL_HOME", "XDG_CACHE_HOME", "POCL_CACHE_DIR", "PYOPENCL_NO_CACHE"])
    assert run_python(DETECT, *files, HOME=files[0] / "home", TMPDIR=temporary, **unset) == run_python(DETECT, *files)
    assert list(temporary.iterdir()) == []
