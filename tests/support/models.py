"""Small models for tests of the engine, and ways to compare their results."""

import numpy as np

from tests.support.cfg_text import read_layers, weights_bytes
from tests.support.conformance import pair_off, rows_of_pixels
from yolocl.formats.darknet.weights import weights_size
from yolocl.graph import reference
from yolocl.graph.random_weights import random_weights
from yolocl.plan.precision import PRECISIONS
from yolocl.tools.verify import relative_error


def conv(filters, size=3, activation="leaky", more=""):
    return f" [convolutional] filters={filters} size={size} pad=1 activation={activation} {more} "


def yolo(classes, anchors=2):
    """A head, with the convolution that feeds it."""
    head = f"[yolo] classes={classes} num={anchors} anchors={','.join(['3,4'] * anchors)} "
    return conv(anchors * (classes + 5), 1, "linear") + head


POOL = " [maxpool] size=2 stride=2 "
DETECTOR = conv(8) + POOL + conv(8) + yolo(3)  # the convolutions are layers 0, 2 and 3
CLASSIFIER = conv(9) + "[avgpool] [softmax]"


def write_model(folder, layers=DETECTOR, **input_shape):
    """The paths of a cfg and its weights, with which a detector finds many boxes. There must be no batch norm."""
    cfg = read_layers(folder, layers, **input_shape)
    values = np.random.default_rng(0).normal(0, 0.25, weights_size(cfg, 0) // 4)
    (folder / "model.weights").write_bytes(weights_bytes(values))
    return cfg.path, folder / "model.weights"


def case_of(folder, layers, batch=1, **input_shape):
    """A network, its weights, and an input [batch, C, H, W]."""
    network = read_layers(folder, layers, **input_shape).network
    x = np.random.default_rng(0).uniform(-1, 1, (batch, *network.input_shape)).astype(np.float32)
    return network, random_weights(network), x


def picture(seed=0, width=20, height=15, channels=3):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


def assert_as_reference(model, network, weights, x, layers=None):
    wanted = network.outputs if layers is None else layers
    outputs = model.forward(x, layers), reference.run(network, weights, x, wanted)
    for layer, got, want in zip(wanted, *outputs, strict=True):
        assert (got.shape, got.dtype) == (want.shape, np.float32)
        assert relative_error(got, want) <= PRECISIONS[model.precision].tolerance, f"layer {layer}"


def assert_identical(got, want):
    """Two Detections are the same to the last bit."""
    assert (got.names, got.image_size) == (want.names, want.image_size)
    for field in ("xyxy", "confidence", "class_id"):
        np.testing.assert_array_equal(getattr(got, field), getattr(want, field))


def assert_same_boxes(got, want, thresh, tolerance=1e-4):
    """Two Detections pair off, but for boxes that rounding can move across the threshold."""
    rows = [rows_of_pixels(found.xyxy, found.confidence, found.class_id, found.image_size) for found in (got, want)]
    extra, missing = pair_off(*rows, tolerance, tolerance)
    assert [row for row in extra + missing if row[1] > thresh + tolerance] == []
