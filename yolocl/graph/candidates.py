"""Boxes that passed the threshold, before NMS: what decoding gives, on a device or in the reference."""

import numpy as np

# One row for each box and class, in no particular order. The decoding kernel writes this layout.
CANDIDATE = np.dtype(
    [
        ("image", "<i4"),  # place in the batch
        ("origin", "<i4"),  # numbers the boxes of all heads in order: by head, then cell, then anchor
        ("class_id", "<i4"),
        ("score", "<f4"),
        ("box", "<f4", 4),  # centre x, centre y, width, height, as fractions of the network's input
    ]
)
