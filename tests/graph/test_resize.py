import numpy as np
import pytest

from yolocl.graph.resize import Placement, crop_placement, letterbox, letterbox_placement, place, resize

pytestmark = pytest.mark.filterwarnings("error")


def picture(width, height):
    return np.random.default_rng(0).random((3, height, width), np.float32)


def test_same_size_is_a_copy():
    np.testing.assert_array_equal(resize(picture(7, 5), 7, 5), picture(7, 5))


def test_one_pixel_in_and_out():
    np.testing.assert_array_equal(resize(picture(1, 1), 4, 3), np.broadcast_to(picture(1, 1), (3, 3, 4)))
    np.testing.assert_array_equal(resize(picture(4, 3), 1, 1), picture(4, 3)[:, :1, -1:])


def test_placements():
    assert letterbox_placement(768, 576, 416, 416) == (0, 52, 416, 312)
    assert letterbox_placement(1, 10_000, 416, 416) == (207, 0, 1, 416)
    assert crop_placement(768, 576, 224, 224) == (-37, 0, 298, 224)
    assert crop_placement(100, 301, 10, 10) == (0, -10, 10, 30)
    assert crop_placement(200, 100, 10, 20) == (-15, 0, 40, 20)


def test_letterbox_of_a_thin_image_keeps_a_row():
    boxed = letterbox(np.ones((3, 1, 5000), np.float32), 8, 8)
    np.testing.assert_allclose(boxed[0].mean(axis=1), [0.5, 0.5, 0.5, 1, 0.5, 0.5, 0.5, 0.5], atol=1e-6)


def test_overhang_is_cut_from_the_resized_image():
    whole = resize(picture(9, 7), 20, 15)
    np.testing.assert_array_equal(place(picture(9, 7), Placement(-5, -3, 20, 15), 10, 12), whole[:, 3:, 5:15])


def test_crop_of_a_long_thin_image_computes_only_what_is_seen():
    ramp = np.linspace(0, 1, 2_000_000, dtype=np.float32).reshape(1, 1, -1)
    placement = crop_placement(2_000_000, 1, 224, 224)  # 100 billion pixels
    np.testing.assert_allclose(place(ramp, placement, 224, 224), 0.5, atol=1e-5)
