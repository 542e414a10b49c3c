"""The reference for Darknet's way of fitting an image to the network."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.graph.network import Floats

CANVAS = 0.5  # the value of pixels that the image does not cover


class Placement(NamedTuple):
    """Where the resized image lies on the network's input, in pixels. It may overhang."""

    left: int
    top: int
    width: int
    height: int


def stretch_placement(net_w: int, net_h: int) -> Placement:
    return Placement(0, 0, net_w, net_h)


def letterbox_placement(image_w: int, image_h: int, net_w: int, net_h: int) -> Placement:
    """All of the image, centred, in its own proportions."""
    if np.float32(net_w / image_w) < np.float32(net_h / image_h):
        width, height = net_w, max(1, image_h * net_w // image_w)
    else:
        width, height = max(1, image_w * net_h // image_h), net_h
    return Placement((net_w - width) // 2, (net_h - height) // 2, width, height)


def crop_placement(image_w: int, image_h: int, net_w: int, net_h: int) -> Placement:
    """A classifier's: the shorter side becomes `net_w`, or more if the input would not be covered; then the centre."""
    shorter = min(image_w, image_h)
    width, height = image_w * net_w // shorter, image_h * net_w // shorter
    if height < net_h:
        width, height = image_w * net_h // image_h, net_h
    return Placement(-((width - net_w) // 2), -((height - net_h) // 2), width, height)


def as_planes(pixels: NDArray[np.uint8]) -> Floats:
    """From [H, W, C] bytes of grey, BGR or BGRA to [C, H, W] fractions of grey, RGB or RGBA."""
    order = [2, 1, 0, 3][: pixels.shape[2]] if pixels.shape[2] >= 3 else [0]
    planes: Floats = np.divide(pixels.transpose(2, 0, 1)[order], 255, dtype=np.float32)
    return planes


def resize(chw: Floats, width: int, height: int) -> Floats:
    return place(chw, stretch_placement(width, height), width, height)


def letterbox(chw: Floats, width: int, height: int) -> Floats:
    return place(chw, letterbox_placement(chw.shape[2], chw.shape[1], width, height), width, height)


def place(chw: Floats, placement: Placement, net_w: int, net_h: int) -> Floats:
    """Resizes bilinearly, with aligned corners, and pastes on the canvas. Only visible pixels are computed."""
    left, top, width, height = placement
    columns = np.arange(max(0, -left), min(width, net_w - left))
    rows = np.arange(max(0, -top), min(height, net_h - top))
    x0, x1, dx = _neighbours(columns, chw.shape[2], width)
    y0, y1, dy = _neighbours(rows, chw.shape[1], height)
    # The last column is a copy. The last row lacks its second term, and is black where rounding gave that the weight.
    x0[columns == width - 1] = chw.shape[2] - 1
    dx[columns == width - 1] = 0
    lower_weight = np.where(rows == height - 1, np.float32(0), dy)

    upper, lower = ((1 - dx) * chw[:, y[:, None], x0] + dx * chw[:, y[:, None], x1] for y in (y0, y1))
    canvas = np.full((len(chw), net_h, net_w), CANVAS, np.float32)
    visible = canvas[:, max(0, top) :, max(0, left) :][:, : len(rows), : len(columns)]
    visible[:] = (1 - dy)[:, None] * upper + lower_weight[:, None] * lower
    return canvas


def _neighbours(outputs: NDArray[np.intp], old: int, new: int) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
    """The two source indices of each output index, and the second one's weight. float32 rounds as Darknet's does."""
    step = np.float32(old - 1) / np.float32(new - 1) if new > 1 else np.float32(0)
    positions = outputs.astype(np.float32) * step
    whole = np.floor(positions)
    first = np.minimum(whole.astype(np.intp), old - 1)
    return first, np.minimum(first + 1, old - 1), positions - whole
