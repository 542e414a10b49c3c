"""The weight side of Winograd's F(4x4, 3x3): 36 multiplications give 16 outputs, where direct convolution needs 144."""

from __future__ import annotations

import numpy as np

from yolocl.graph.network import Floats
from yolocl.plan.stages import Conv

TILE = 4
POSITIONS = 36

# For the points 0, 1, -1, 2, -2 and infinity, as in kernels/common/winograd.cl.
_LINE = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_SQUARE = np.kron(_LINE, _LINE).astype(np.float32)


def applies(conv: Conv) -> bool:
    window = conv.window
    return (window.size, window.stride, window.dilation, conv.groups) == ((3, 3), (1, 1), 1, 1)


def transform_weights(kernel: Floats) -> Floats:
    """[filters, channels, 3, 3] to [36, filters, channels]."""
    return (_SQUARE @ kernel.reshape(-1, 9).T).reshape(POSITIONS, *kernel.shape[:2])
