"""Video frames as decoders give them, and the conversion to BGR that kernels/common/frames.cl follows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_BITS = 13  # of a gain's fraction


class YuvMatrix(NamedTuple):
    """In fixed point. Each product is rounded down by itself, as in FFmpeg's conversion on x86."""

    black: int
    luma_gain: int
    red_from_v: int
    green_from_u: int
    green_from_v: int
    blue_from_u: int

    @classmethod
    def of(cls, red: float, blue: float, *, full_range: bool) -> YuvMatrix:
        """`red` and `blue` are their shares of the luma."""
        black, luma, chroma = (0, 1, 2) if full_range else (16, 255 / 219, 2 * 255 / 224)
        to_red, to_blue, green = chroma * (1 - red), chroma * (1 - blue), 1 - red - blue
        gains = luma, to_red, -to_blue * blue / green, -to_red * red / green, to_blue
        return cls(black, *(round(gain * 2**_BITS) for gain in gains))


class YuvLayout(NamedTuple):
    height: int
    width: int
    luma_pitch: int
    chroma_pitch: int
    matrix: YuvMatrix

    @property
    def plane_sizes(self) -> tuple[int, int, int]:
        """In bytes, up to each one's last sample."""
        chroma = (self.height - 1) // 2 * self.chroma_pitch + (self.width + 1) // 2
        return (self.height - 1) * self.luma_pitch + self.width, chroma, chroma


class YuvFrame:
    """Flat planes of Y, U and V, in 8 bits. A sample of U or V serves 2x2 pixels."""

    def __init__(self, planes: list[NDArray[np.uint8]], layout: YuvLayout) -> None:
        self.planes, self.layout = planes, layout
        self.shape, self.nbytes = (layout.height, layout.width, 3), sum(map(len, planes))

    def __array__(self, dtype: object = None, copy: object = None) -> NDArray[np.uint8]:
        """In BGR."""
        height, width, luma_pitch, chroma_pitch, m = self.layout
        rows, columns = np.ogrid[:height, :width]
        y = (self.planes[0][rows * luma_pitch + columns].astype(np.int32) - m.black) * m.luma_gain >> _BITS
        u, v = (plane[rows // 2 * chroma_pitch + columns // 2].astype(np.int32) - 128 for plane in self.planes[1:])
        blue, red = u * m.blue_from_u >> _BITS, v * m.red_from_v >> _BITS
        green = (u * m.green_from_u >> _BITS) + (v * m.green_from_v >> _BITS)
        return np.dstack([y + blue, y + green, y + red]).clip(0, 255).astype(np.uint8)
