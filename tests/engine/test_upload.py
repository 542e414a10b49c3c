"""The device fits images to the network as the reference does, whatever their sizes."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.devices import BACKENDS, device_for, model_of
from tests.support.models import assert_identical, case_of, picture, yolo
from yolocl.backends.registry import open_backend
from yolocl.engine.interface import PlacedFrame
from yolocl.graph import resize
from yolocl.plan.precision import FP32
from yolocl.runtime.context import Context

WIDTH, HEIGHT = 24, 14
SIZES = [(1, 1), (1, 9), (9, 1), (2, 2), (WIDTH, HEIGHT), (23, 15), (333, 77), (20_001, 2), (2, 20_001), (640, 480)]
PLACERS = {
    "stretch": lambda image_w, image_h, net_w, net_h: resize.stretch_placement(net_w, net_h),
    "letterbox": resize.letterbox_placement,
    "crop": resize.crop_placement,
}


def inputs(folder, backend, pictures, placer, width=WIDTH, height=HEIGHT):
    """What a network that changes nothing is given: one batch on the device, and the same by the reference."""
    network, weights, _ = case_of(folder, "[dropout]", width=width, height=height, channels=pictures[0].shape[2])
    frames = [
        PlacedFrame(pixels, PLACERS[placer](pixels.shape[1], pixels.shape[0], width, height)) for pixels in pictures
    ]
    with model_of(network, weights, backend, len(frames)) as model:
        (got,) = model.runner.engine().forward(frames)
    return got, np.stack([resize.place(f.pixels.transpose(2, 0, 1)[::-1], f.placement, width, height) for f in frames])


def check(got, want):
    """The reference resized bytes, so that a large image needs no float copy. Only its canvas is in 0 to 1 already."""
    np.testing.assert_allclose(got, np.where((want == resize.CANVAS) & (got == want), want, want / 255), 0, 1e-6)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("placer", PLACERS)
@pytest.mark.parametrize("channels", [3, 1])
def test_a_batch_of_awkward_sizes(channels, placer, backend, tmp_path):
    check(*inputs(tmp_path, backend, [picture(0, *size, channels) for size in SIZES], placer))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("size", [(1, 1), (1, 7), (7, 1)], ids=str)
def test_a_network_one_pixel_across(size, backend, tmp_path):
    check(*inputs(tmp_path, backend, [picture(0, 1, 1), picture(0, 9, 5)], "stretch", *size))


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_last_row_is_black_where_darknets_is(backend, tmp_path):
    got, want = inputs(tmp_path, backend, [np.full((n, 3, 3), 255, np.uint8) for n in range(2, 200)], "stretch")
    check(got, want)
    assert (got[:, :, -1] < 0.01).any()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("size", [(12_001, 8_400), (1, 2**24 + 4), (2**24 + 4, 1)], ids=str)
def test_a_huge_image(size, backend, tmp_path):
    """100 megapixels, and sides at which float32 no longer counts every pixel."""
    pixels = np.resize(picture(0, 1009, 1), (size[1], size[0], 3))
    check(*inputs(tmp_path, backend, [picture(), pixels, picture(1)], "stretch"))


def test_pinned_memory_gives_the_same_results(tmp_path):
    """A card's way of copying, on any device: frames that grow and span chunks, and a stream that is dropped."""
    network, weights, x = case_of(tmp_path, yolo(classes=3), batch=3)
    device = replace(device_for("cpu"), shares_host_memory=False)
    pinned = model_of(network, weights, open_backend(Context(device, device.handle), "cpu", FP32), batch=2)
    plain = model_of(network, weights, "cpu", batch=2)
    sizes = [(1, 1), (33, 7), (640, 480), (5, 9), (1280, 720), (641, 481), (20, 15)]
    pictures = [picture(seed, *size) for seed, size in enumerate(sizes)]
    wanted = plain.detect_batch(pictures, thresh=0, nms=0)
    assert all(map(len, wanted))
    next(pinned.detect_stream(pictures[::-1]))
    for got, want in zip(pinned.detect_stream(pictures, thresh=0, nms=0), wanted, strict=True):
        assert_identical(got, want)
    np.testing.assert_array_equal(pinned.forward(x)[0], plain.forward(x)[0])


def test_a_worker_copies_a_batch_of_awkward_sizes_in_one_call(tmp_path):
    network, weights, _ = case_of(tmp_path, yolo(classes=3))
    device = replace(device_for("cpu"), shares_host_memory=False)
    pinned = model_of(network, weights, open_backend(Context(device, device.handle), "cpu", FP32), batch=7)
    pictures = [picture(seed, *size) for seed, size in enumerate([*SIZES[:7], (64, 2)] * 7)]  # enough for threads
    pictures[3].flags.writeable = False
    wanted = [pinned.detect(one, thresh=0, nms=0) for one in pictures]
    for got, want in zip(pinned.detect_batch(pictures, thresh=0, nms=0), wanted, strict=True):
        assert_identical(got, want)
