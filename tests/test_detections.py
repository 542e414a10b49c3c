import numpy as np

from yolocl.detections import Detections


def found(*names):
    count = len(names)
    return Detections(np.zeros((count, 4), "f4"), np.zeros(count, "f4"), np.zeros(count, "i4"), list(names), (64, 48))


def test_length_and_repr():
    assert (len(found()), repr(found())) == (0, "<Detections in 64x48: nothing>")
    some = found("cat", "dog", "dog")
    assert (len(some), repr(some)) == (3, "<Detections in 64x48: 2 dog, 1 cat>")
    assert repr(found(*"abcdefghijklm")).endswith("1 h, ...>")
