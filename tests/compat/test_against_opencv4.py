"""One script, run as it is by OpenCV 4, and with one line added by this environment's OpenCV."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support.cfg_text import read_layers, weights_bytes
from tests.support.conformance import REPOSITORY, SHARED, needs_shared
from tests.support.official import yolov4_tiny_weights
from tests.support.processes import run_python
from yolocl.graph.layers import Convolution

OPENCV4 = os.environ.get("YOLOCL_TEST_OPENCV4")
SCRIPT = Path(__file__).with_name("opencv_script.py")
PHOTO = REPOSITORY / "samples" / "astronaut.jpg"

pytestmark = pytest.mark.skipif(not OPENCV4, reason="set YOLOCL_TEST_OPENCV4 to a Python that has OpenCV 4")

TOLERANCE = 1e-4


def conv(filters, activation="leaky", size=3, stride=1):
    keys = f"filters={filters} size={size} stride={stride} pad=1 activation={activation}"
    return f" [convolutional] batch_normalize=1 {keys} "


def head(section, activation="linear"):
    return f" [convolutional] filters=16 size=1 activation={activation} {section} classes=3 "


def yolo(mask, more="", activation="linear"):
    return head(f"[yolo] mask={mask} num=4 anchors=9,12,20,16,30,40,60,50 {more}", activation)


POOL = " [maxpool] size=2 stride=2 "
STEM = conv(8, stride=2) + POOL + conv(8, stride=2)
PASS_THROUGH = POOL + conv(8) + "[route] layers=-3 [reorg] stride=2 [route] layers=-1,-3"
REGION = "[region] num=2 anchors=1,1.5,3,2 softmax=1 coords=4 "
RESIDUAL = conv(8, stride=2) + conv(8) + "[shortcut] from=-2 activation=linear"
FINER = "[route] layers=-3 [upsample] stride=2 [route] layers=-1,2"
SPLIT = "[route] layers=-1 groups=2 group_id=1" + conv(4, "logistic") + "[sam] from=-2 [dropout]"
SHAPES = {
    "v2": STEM + PASS_THROUGH + head(REGION),
    "v2 with thresh": STEM + PASS_THROUGH + head(REGION + "thresh=.4"),
    "v3": STEM + RESIDUAL + yolo("2,3") + FINER + yolo("0,1"),
    "v3 with nms": STEM + yolo("2,3", "thresh=0.1 nms_threshold=0.3"),
    "v4": STEM + conv(8, "mish") + SPLIT + yolo("1,2", "scale_x_y=1.2"),
    "silu": STEM + conv(8, "silu") + yolo("1,2"),
    "v7": STEM + conv(8, "swish") + yolo("1,2", "scale_x_y=2 new_coords=1", "logistic"),
}


def write_weights(cfg, path):
    random, values = np.random.default_rng(1), []
    for index, storage in cfg.storage.items():
        filters, *inputs = storage.shapes.kernel
        values.append(random.normal(0, 0.3, filters))
        if isinstance(layer := cfg.network.layers[index], Convolution) and layer.batch_norm:
            values += [random.uniform(0.8, 1.2, filters), random.normal(0, 0.2, filters), random.uniform(1, 2, filters)]
        values.append(random.normal(0, 1.7 / np.sqrt(np.prod(inputs)), filters * np.prod(inputs)))
    path.write_bytes(weights_bytes(np.concatenate(values)))
    return path


def assert_as_opencv4(folder, cfg, weights, size):
    arguments = [cfg, weights, PHOTO, *map(str, size)]
    check = "import cv2; assert cv2.__version__.startswith('4.'), cv2.__version__\n"
    subprocess.run([OPENCV4, "-c", check + SCRIPT.read_text(), *arguments, folder / "want.npz"], check=True)
    changed = "import yolocl; yolocl.compat.install()\n" + SCRIPT.read_text()
    run_python(changed, *arguments, folder / "got.npz", YOLOCL_DEVICE="reference")

    with np.load(folder / "got.npz") as got_file, np.load(folder / "want.npz") as want_file:
        got_arrays, want_arrays = dict(got_file), dict(want_file)
    got, want = (json.loads(arrays.pop("report").item()) for arrays in (got_arrays, want_arrays))
    for key in ("layers", "outputs", "types", "shapes", "counts", "blobs"):
        assert got[key] == want[key], key
    for key, rows in want_arrays.items():
        assert (got_arrays[key].shape, got_arrays[key].dtype) == (rows.shape, rows.dtype)
        np.testing.assert_allclose(got_arrays[key], rows, rtol=TOLERANCE, atol=TOLERANCE)
    assert want["boxes"]["script"]
    for key, rows in want["boxes"].items():
        ours, theirs = (np.reshape(each, (-1, 6)) for each in (got["boxes"][key], rows))
        np.testing.assert_allclose(ours[:, :2], theirs[:, :2], atol=TOLERANCE, err_msg=key)
        np.testing.assert_allclose(ours[:, 2:], theirs[:, 2:], atol=1, err_msg=key)  # whole pixels, rounded down


@pytest.mark.filterwarnings("ignore:.*nms_threshold", "ignore:.*silu")
@pytest.mark.parametrize("name", SHAPES)
def test_each_generation_of_layers(tmp_path, name):
    cfg = read_layers(tmp_path, SHAPES[name], width=64, height=64)
    assert_as_opencv4(tmp_path, cfg.path, write_weights(cfg, tmp_path / "model.weights"), (128, 96))


@needs_shared
def test_a_trained_yolov3(tmp_path):
    stem = SHARED / "real" / "MobileNetV2-YOLOv3-Nano-voc"
    assert_as_opencv4(tmp_path, f"{stem}.cfg", f"{stem}.weights", (256, 256))


@needs_shared
def test_the_official_yolov4_tiny(tmp_path):
    assert_as_opencv4(tmp_path, REPOSITORY / "cfg" / "yolov4-tiny.cfg", yolov4_tiny_weights(), (320, 256))
