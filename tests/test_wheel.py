"""The wheel holds all that a detection needs: modules, the program, kernels, the bundled model and the samples."""

import json
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from tests.support.devices import device_for

ROOT = Path(__file__).resolve().parent.parent


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_installed_wheel_detects(tmp_path):
    leftovers = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "tests")
    source, prefix = shutil.copytree(ROOT, tmp_path / "source", ignore=leftovers), tmp_path / "venv"
    offline = ["--quiet", "--no-deps", "--no-index", "--no-cache-dir"]
    run(sys.executable, "-m", "pip", "wheel", *offline, "--no-build-isolation", source, cwd=tmp_path)
    shutil.rmtree(source)

    venv.create(prefix, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("nt" if os.name == "nt" else "posix_prefix", {"base": prefix, "platbase": prefix})
    packages, programs = Path(paths["purelib"]), Path(paths["scripts"])
    # This lends the libraries, but not an editable yolocl: the .pth files in these folders are not read.
    (packages / "libraries.pth").write_text("\n".join(site.getsitepackages()))
    (wheel,) = tmp_path.glob("*.whl")
    run(programs / "python", "-m", "pip", "install", *offline, "--ignore-installed", wheel, cwd=tmp_path)

    photograph, device = packages / "yolocl/_data/samples/codes.jpg", str(device_for("cpu").index)
    options = ["--model", "codes", "--device", device, "--json", "-"]
    record = json.loads(run(programs / "yolocl", "detect", photograph, *options, cwd=tmp_path))
    assert {found["name"] for found in record["detections"]} == {"qr", "barcode"}
    assert (tmp_path / "predictions" / "codes.jpg").exists()
