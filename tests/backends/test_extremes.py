"""Networks at the limits, and in shapes that random graphs rarely draw."""

import pytest

from tests.support.devices import BACKENDS, model_of
from tests.support.models import POOL, assert_as_reference, assert_same_boxes, case_of, conv, picture, yolo
from tests.support.tilings import frugal_backend
from yolocl.util.limits import MAX_BATCH, MAX_LAYER_INPUTS, MAX_SIDE, MAX_WINDOW


def window(size, stride, padding, filters=4):
    return f"[convolutional] filters={filters} size={size} stride={stride} padding={padding} activation=leaky"


# The layers, and the input's width, height and channels.
NETWORKS = {
    "widest": (conv(4) + conv(4, more="groups=4") + POOL, MAX_SIDE, 2, 3),
    "tallest": (conv(4) + conv(4, more="groups=4") + POOL, 2, MAX_SIDE, 3),
    "one value": (conv(1) + conv(1, 1), 1, 1, 1),
    "many channels": (conv(70_001, 1) + conv(70_001, more="groups=70001") + conv(2), 2, 1, 3),
    "largest window": (window(MAX_WINDOW, 1, 127), 3, 4, 2),
    "largest depthwise window": (window(MAX_WINDOW, 1, 127) + " groups=4", 3, 4, 4),
    "largest stride and padding": (window(3, MAX_WINDOW, MAX_WINDOW), 300, 2, 3),
    "mostly padding": (conv(20) + window(3, 1, 9, filters=20), 2, 1, 3),
    "largest dilation": (conv(4, more="dilation=127"), 130, 3, 3),
    "largest pool": (f"[maxpool] size={MAX_WINDOW} stride=1", 9, 5, 3),
    "longest route": (conv(3) + "[route] layers=" + ",".join(["0"] * MAX_LAYER_INPUTS) + conv(2, 1), 3, 2, 3),
    "mean of a large map": ("[avgpool]", 1000, 700, 1),
    "softmax of a large map": ("[softmax]", 1000, 700, 1),
    "large connected layer": ("[connected] output=3 activation=linear", 300, 200, 3),
    "only the input": ("[dropout]", 5, 4, 3),
    "the input twice": ("[dropout] [route] layers=0,0" + conv(4), 5, 4, 16),
    "half of the input": ("[dropout] [route] layers=0 groups=2 group_id=1" + conv(4), 5, 4, 32),
    "the input as a shortcut": ("[dropout]" + conv(3) + "[shortcut] from=0 activation=linear", 5, 4, 3),
}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", NETWORKS)
def test_network(name, backend, tmp_path):
    layers, width, height, channels = NETWORKS[name]
    network, weights, x = case_of(tmp_path, layers, batch=2, width=width, height=height, channels=channels)
    assert_as_reference(model_of(network, weights, frugal_backend(backend), batch=2), network, weights, x)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_largest_batch(backend, tmp_path):
    network, weights, _ = case_of(tmp_path, conv(8) + POOL + yolo(2), width=4, height=2)
    pictures = [picture(seed, 3, 3) for seed in range(MAX_BATCH + 1)]
    found = model_of(network, weights, frugal_backend(backend), MAX_BATCH).detect_batch(pictures, 0, nms=0)
    for index in (0, MAX_BATCH - 1, MAX_BATCH):
        assert len(found[index]) == 8
        assert_same_boxes(found[index], model_of(network, weights, None).detect(pictures[index], 0, nms=0), 0)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_head_with_nothing_before_it(backend, tmp_path):
    layers = "[dropout] [yolo] classes=2 num=1 anchors=3,4"
    network, weights, x = case_of(tmp_path, layers, width=5, height=4, channels=7)
    got, want = (model_of(network, weights, chosen).detect_tensor(x[0], nms=0) for chosen in (backend, None))
    assert len(got) > 0
    assert_same_boxes(got, want, 0.25)
