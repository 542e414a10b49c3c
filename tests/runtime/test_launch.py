from unittest import mock

import numpy as np
import pyopencl as cl
import pytest

from tests.support.devices import device_for
from yolocl.runtime.context import context_for
from yolocl.runtime.launch import Kernel, Launch, LaunchSeries

SOURCE = "kernel void count(global int *n, int by) { atomic_add(n + get_global_id(1), by); }"


@pytest.mark.parametrize("capability", [0, 90], ids=["through pyopencl", "without events"])
def test_a_series_follows_the_number_of_images_and_reports_errors(capability):
    context = context_for(device_for("gpu"))
    program, queue = cl.Program(context.handle, SOURCE).build(), context.new_queue()
    buffer, device = context.upload(counts := np.zeros(3, np.int32)), mock.Mock(compute_capability=capability)
    launches = [Launch(Kernel(program, "count", buffer, by), lambda images: (5, images), (2, 1)) for by in (1, 100)]
    series = LaunchSeries(launches, queue, device)
    for images in (3, 1, 3, 2):
        series.enqueue(images)
    cl.enqueue_copy(queue, counts, buffer)
    assert counts.tolist() == [4040, 3030, 2020]
    with pytest.raises(cl.Error, match="INVALID_KERNEL_ARGS"):
        LaunchSeries([Launch(Kernel(program, "count"), (1, 1), (1, 1))], queue, device).enqueue(1)
