import numpy as np
import pyopencl as cl

from tests.support.devices import device_for
from yolocl.runtime import context


def test_a_large_buffer_is_filled_in_pieces(monkeypatch):
    assert context._LARGEST_FILL < 2**31
    sizes, fill = [], cl.enqueue_fill_buffer
    monkeypatch.setattr(context, "_LARGEST_FILL", 256)
    monkeypatch.setattr(cl, "enqueue_fill_buffer", lambda *arguments: sizes.append(arguments[-1]) or fill(*arguments))
    shared, values = context.context_for(device_for("gpu")), np.ones(600, np.uint8)
    queue, buffer = shared.new_queue(), shared.upload(values)
    context.fill_with_zeros(queue, buffer)
    cl.enqueue_copy(queue, values, buffer)
    assert (sizes, values.any()) == ([256, 256, 88], False)
