"""Short ways to write cfg and weights files in tests."""

import struct

import numpy as np

from yolocl.formats.darknet.cfg import read_cfg


def cfg_text(layers, width=16, height=12, channels=3):
    """`layers` has a space wherever the file has a new line. Its first word is on line 5."""
    return "\n".join(["[net]", f"width={width}", f"height={height}", f"channels={channels}", *layers.split()]) + "\n"


def read_text(folder, text, size=None):
    path = folder / "model.cfg"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_cfg(path, size)


def read_layers(folder, layers, **input_shape):
    return read_text(folder, cfg_text(layers, **input_shape))


def weights_bytes(values, version=(0, 2, 0), seen_bytes=8):
    return struct.pack("<3i", *version) + bytes(seen_bytes) + np.asarray(values, "<f4").tobytes()
