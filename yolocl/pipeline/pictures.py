"""What goes down the pipeline: pictures, each followed by the next in the order of their sources."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from yolocl.errors import InputError
from yolocl.graph.yuv import YuvFrame
from yolocl.media.images import Pixels
from yolocl.media.video_reader import VideoPosition
from yolocl.pipeline.sources import Source
from yolocl.tracking.scene import NO_SCENE, SceneState

NO_PIXELS: Pixels = np.zeros((0, 0, 3), np.uint8)


@dataclass(slots=True)
class Picture:
    """An image, or a frame of a video."""

    source: Source
    pixels: Pixels  # in colour. A job that has no use for a video's pixels may get NO_PIXELS
    for_model: Pixels | YuvFrame  # the same array, unless the model takes grey or planes
    position: VideoPosition | None = None
    scene: SceneState = NO_SCENE
    ends_batch: bool = True  # if not, the next picture's result is ready too

    @property
    def nbytes(self) -> int:
        return self.pixels.nbytes or self.for_model.nbytes


class End(NamedTuple):
    """Follows the frames of a video, and stands in place of an image that cannot be used."""

    source: Source
    error: InputError | None
