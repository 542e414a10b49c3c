"""From an image to what an engine takes: its pixels, and their place in the network's input."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from yolocl.engine.interface import PlacedFrame
from yolocl.errors import InputError
from yolocl.graph import resize
from yolocl.graph.yuv import YuvFrame
from yolocl.media.images import ImageLike, as_frame, scale_frame
from yolocl.pipeline.runner import Runner, Size
from yolocl.util.limits import MAX_PIXELS

Placer = Callable[[int, int, int, int], resize.Placement]  # from the image's and the network's width and height


class PlacedImage(NamedTuple):
    frame: PlacedFrame
    size: Size  # the image's own

    def copy(self) -> PlacedImage:
        return PlacedImage(self.frame._replace(pixels=np.array(self.frame.pixels)), self.size)


def detection_placer(letterbox: bool) -> Placer:
    return resize.letterbox_placement if letterbox else _stretch


def place_image(runner: Runner, placer: Placer, image: ImageLike) -> PlacedImage:
    pixels = image if isinstance(image, YuvFrame) and runner.takes_yuv else as_frame(image, runner.image_channels())
    size = pixels.shape[1], pixels.shape[0]
    placement = placer(*size, *runner.size)
    # Only OpenCV makes the whole scaled image. Otherwise just its sides have to fit a kernel's integers.
    if (placement.width * placement.height if runner.opencv_resize else max(placement)) > MAX_PIXELS:
        raise InputError(f"an image of {size[0]}x{size[1]} is too long and thin to be scaled to this network")
    if runner.opencv_resize:
        pixels = scale_frame(np.asarray(pixels), placement.width, placement.height)
    return PlacedImage(PlacedFrame(pixels, placement), size)


def _stretch(image_w: int, image_h: int, net_w: int, net_h: int) -> resize.Placement:
    return resize.stretch_placement(net_w, net_h)
