"""Tuning, bundles and boards from release 0.1.0 still decide what runs."""

import hashlib
import json
import re
import shutil

import pytest

from tests.support.devices import device_for
from tests.support.fpga import FORMATS
from yolocl.backends.cpu.machine import Machine
from yolocl.cli.main import main
from yolocl.engine.kernel_backend import KernelBackend

TUNING = FORMATS / "tuning-1"


@pytest.fixture
def settings_used(tmp_path, monkeypatch):
    """Verifies the tuned network on the CPU, and gives the kernel settings that its convolutions ran with."""
    monkeypatch.setenv("YOLOCL_HOME", str(tmp_path))
    monkeypatch.setattr(Machine, "of", lambda context: Machine(16, 32, 2))  # as the one that was tuned
    choose, chosen = KernelBackend.choose, []
    monkeypatch.setattr(KernelBackend, "choose", lambda *arguments: chosen.append(choose(*arguments)) or chosen[-1])

    def run(*options):
        chosen.clear()
        assert main(["verify", "--cfg", str(TUNING / "net.cfg"), "--device", "cpu", "--batch", "2", *options]) == 0
        return sorted(map(list, chosen[:4]))

    return run


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_tuning(backend, settings_used, tmp_path):
    frozen = TUNING / f"{backend}-fp32.json"
    name = re.sub(r"[^a-z0-9]+", "-", f"{device_for('cpu').name} {backend} fp32".lower()).strip("-")
    (tmp_path / "tuning").mkdir()
    shutil.copy(frozen, tmp_path / "tuning" / f"{name}.json")
    assert settings_used("--backend", backend) == sorted(json.loads(frozen.read_text())["choices"].values())


def test_a_device_bundle(settings_used, tmp_path, capsys):
    manifest, device = json.loads((TUNING / "bundle.json").read_text()), device_for("cpu")
    assert manifest.pop("checksum") == seal(manifest)
    identity = {"name": device.name, "platform": device.handle.platform.version.strip(), "driver": device.driver}
    manifest |= {"device": identity, "files": {}}
    (tmp_path / "bundle.json").write_text(json.dumps(manifest | {"checksum": seal(manifest)}))
    assert settings_used("--bundle", str(tmp_path)) == sorted(manifest["tuning"].values())
    out, err = capsys.readouterr()
    assert "with the gpu backend" in out and "from another release" in err


def seal(manifest):
    return hashlib.sha256(json.dumps(manifest, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def test_a_board_gives_the_design_of_its_bundle(tmp_path, monkeypatch):
    """So the binary that took hours is taken in, and not refused as another design's."""
    monkeypatch.setenv("PATH", "")  # no aoc
    bundle = shutil.copytree(FORMATS / "bundle-1", tmp_path / "bundle")
    (bundle / "pipeline.aocx").write_text("hours of work")
    assert main(["compile", "--board", str(FORMATS / "board-1.json"), "--out", str(bundle)]) == 0
    assert "pipeline.aocx" in json.loads((bundle / "bundle.json").read_text())["files"]
    assert (bundle / "pipeline.aocx").read_text() == "hours of work"
    assert (bundle / "pipeline.cl").read_bytes() == (FORMATS / "bundle-1" / "pipeline.cl").read_bytes()
