"""Takes a decoded frame's planes as they are, so that a GPU converts them and half as many bytes are uploaded."""

from __future__ import annotations

from typing import Any

import numpy as np

from yolocl.graph.yuv import YuvFrame, YuvLayout, YuvMatrix
from yolocl.media.video_reader import DecodedFrame, Orientation, colours_of

# The shares of red and blue in the luma, by FFmpeg's number for the colour space.
_BT_601, _SHARES = (0.299, 0.114), {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)}
_FULL_RANGE = 2
_UPRIGHT = Orientation()
_TRIAL_ROWS = 16


class PlaneReader:
    """For one video, whose frames may change their kind at any point."""

    def __init__(self) -> None:
        self._layouts: dict[tuple[Any, ...], YuvLayout | None] = {}

    def read(self, frame: DecodedFrame) -> YuvFrame | None:
        """None unless converting the planes gives exactly `frame.pixels()`, so that boxes never depend on the way."""
        stored, planes = frame.stored, frame.stored.planes
        pitches = [plane.line_size for plane in planes]
        kind = colours_of(stored), stored.width, stored.height, stored.interlaced_frame, *pitches
        if kind not in self._layouts:
            self._layouts[kind] = _layout(stored, _matrix(stored)) if _converts_alike(frame) else None
        layout = self._layouts[kind]
        return _frame(planes, layout) if layout else None


def _converts_alike(frame: DecodedFrame) -> bool:
    """FFmpeg's arithmetic depends on the processor, the size and the tags. So it is tried on a strip of noise."""
    stored = frame.stored
    if stored.format.name not in ("yuv420p", "yuvj420p") or frame.orientation != _UPRIGHT:
        return False
    if stored.height <= 2 * _TRIAL_ROWS or not 0 < stored.planes[1].line_size == stored.planes[2].line_size:
        return False
    strip = stored.reformat(height=_TRIAL_ROWS + stored.height % 2, interpolation="POINT", threads=1)  # with its tags
    noise = np.random.default_rng(0)
    for plane in strip.planes:
        plane.update(noise.bytes(plane.buffer_size))
    own = np.asarray(_frame(strip.planes, _layout(strip, _matrix(stored))))
    return np.array_equal(own, frame._replace(stored=strip).pixels())


def _matrix(stored: Any) -> YuvMatrix:
    full_range = stored.color_range == _FULL_RANGE or stored.format.name == "yuvj420p"
    return YuvMatrix.of(*_SHARES.get(stored.colorspace, _BT_601), full_range=full_range)


def _layout(stored: Any, matrix: YuvMatrix) -> YuvLayout:
    return YuvLayout(stored.height, stored.width, stored.planes[0].line_size, stored.planes[1].line_size, matrix)


def _frame(planes: Any, layout: YuvLayout) -> YuvFrame:
    sizes = zip(planes, layout.plane_sizes, strict=True)
    return YuvFrame([np.frombuffer(plane, np.uint8, size) for plane, size in sizes], layout)
