"""The cfg and names files that ship with yolocl."""

import re

import pytest

from tests.support.conformance import REPOSITORY, SHARED, needs_shared
from yolocl.formats.darknet.cfg import read_cfg
from yolocl.formats.darknet.names import read_names
from yolocl.formats.darknet.vocabulary import TRAINING_KEYS
from yolocl.formats.darknet.weights import LONG_HEADER, SHORT_HEADER, weights_size

pytestmark = pytest.mark.filterwarnings("error")

CFG = REPOSITORY / "cfg"
PUBLISHED_BYTES = {
    "yolov2-tiny-voc": 63471556,
    "yolov2-tiny": 44948600,
    "yolov2": 203934260,
    "yolov3-tiny": 35434956,
    "yolov3": 248007048,
    "yolov3-spp": 252209544,
    "yolov4-tiny": 24251276,
    "yolov4": 257717640,
    "yolov7-tiny": 24967560,
    "yolov7": 147898248,
    "yolo-fastest-1.1": 1384268,
}


@pytest.mark.parametrize("name", PUBLISHED_BYTES)
def test_cfg_fits_the_published_weights_and_its_names(name):
    cfg = read_cfg(CFG / f"{name}.cfg")
    assert PUBLISHED_BYTES[name] in (weights_size(cfg, SHORT_HEADER), weights_size(cfg, LONG_HEADER))
    names = read_names(CFG / ("voc.names" if name.endswith("voc") else "coco.names"))
    assert {head.classes for head in cfg.network.heads} == {len(names)}


@needs_shared
@pytest.mark.parametrize("name", PUBLISHED_BYTES)
def test_cfg_gives_the_same_network_as_the_stock_file(name):
    ours = read_cfg(CFG / f"{name}.cfg")
    stock = read_cfg(SHARED / ("real" if "fastest" in name else "networks") / f"{name}.cfg")
    assert ours.network.layers == stock.network.layers
    assert ours.network == stock.network
    assert ours.storage == stock.storage


@needs_shared
@pytest.mark.parametrize("name", ["coco.names", "voc.names"])
def test_names_are_in_the_order_of_training(name):
    assert read_names(CFG / name) == read_names(SHARED / "real" / name)


@pytest.mark.parametrize("path", sorted(CFG.glob("*.cfg")), ids=lambda path: path.stem)
def test_cfg_has_no_training_keys_and_its_comments_number_the_layers_rightly(path):
    lines = path.read_text(encoding="utf-8").splitlines()
    assert not TRAINING_KEYS & {line.partition("=")[0] for line in lines}
    layers = read_cfg(path).network.layers
    for number, line in enumerate(lines, 1):
        if comment := re.match(r"# Layer (\d+):", line):
            assert int(comment[1]) == next(layer.index for layer in layers if layer.line > number)


def test_unet_gives_a_mask_of_the_input_size():
    network = read_cfg(CFG / "unet.cfg", (48, 32)).network
    assert not network.heads
    assert network.layers[-1].shape == (1, 32, 48)
    assert network.layers[-1].activation == "logistic"
