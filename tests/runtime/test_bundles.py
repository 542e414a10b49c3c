import pytest

from yolocl.errors import InputError
from yolocl.outputs.replacing import BUNDLE, check_replaceable
from yolocl.runtime.bundles import Bundle, read_bundle


@pytest.fixture
def path(tmp_path):
    Bundle(tmp_path / "bundle", {"kind": "device", "lanes": 16}, {"a.bin": b"first", "b.bin": b"second"}).write()
    return tmp_path / "bundle"


def test_writing_again_drops_only_the_bundles_own_files(path):
    (path / "notes.txt").write_text("mine")
    Bundle(path, {"kind": "fpga"}, {"a.bin": b"new"}).write()
    assert read_bundle(path).files == {"a.bin": b"new"}
    assert {file.name for file in path.iterdir()} == {"a.bin", "bundle.json", "notes.txt"}


@pytest.mark.parametrize(
    ("name", "damage", "reason"),
    [
        ("a.bin", lambda data: data[:-1], r"a\.bin does not match its checksum"),
        ("b.bin", None, r"cannot read b\.bin"),
        ("bundle.json", lambda data: data.replace(b'"lanes": 16', b'"lanes": 32'), r"bundle\.json does not match"),
        ("bundle.json", lambda data: data[:40], "damaged"),
        ("bundle.json", lambda data: data.replace(b'"version": 1', b'"version": 2'), "version 2 of the bundle format"),
        ("bundle.json", None, "no such bundle"),
    ],
)
def test_damage_is_refused(name, damage, reason, path):
    if damage:
        (path / name).write_bytes(damage((path / name).read_bytes()))
    else:
        (path / name).unlink()
    with pytest.raises(InputError, match=reason):
        read_bundle(path)


def test_a_manifest_names_only_files_in_its_folder(tmp_path):
    Bundle(tmp_path / "bundle", {"kind": "device"}, {"../outside": b"x"}).write()
    with pytest.raises(InputError, match="a file's name"):
        read_bundle(tmp_path / "bundle")


def check_free(path):
    check_replaceable("--out", path, BUNDLE)


def test_only_a_bundle_or_nothing_is_written_over(path, tmp_path):
    check_free(path)
    check_free(tmp_path / "new")
    for taken in (tmp_path, path / "a.bin"):
        with pytest.raises(InputError, match="exists and is not a bundle"):
            check_free(taken)
