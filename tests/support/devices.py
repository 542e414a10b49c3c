"""The backends under test, each on the device that can run it here."""

from functools import cache

import pytest

from yolocl.api.model import Model
from yolocl.backends.registry import open_backend
from yolocl.pipeline.runner import Runner
from yolocl.runtime.choice import choose_device
from yolocl.runtime.context import context_for
from yolocl.runtime.devices import list_devices

BACKENDS = ["cpu", "gpu"]


@cache
def device_for(backend):
    """The GPU backends run on a GPU where there is one, and otherwise on the CPU."""
    kinds = {device.kind for device in list_devices()}
    if backend == "cpu" and kinds == {"gpu"}:
        pytest.skip("there is no CPU device")
    return choose_device("gpu" if backend != "cpu" and "gpu" in kinds else "cpu")


def backend_named(name, precision="fp32"):
    return open_backend(context_for(device_for(name)), name, precision)


def model_of(network, weights, backend, batch=1):
    """`backend` is a name, a Backend, or None for the reference. Classes are named by their numbers."""
    classes = max((head.classes for head in network.heads), default=network.layers[-1].shape.channels)
    runner = Runner(network, weights, backend_named(backend) if isinstance(backend, str) else backend, batch)
    return Model("test", [str(index) for index in range(classes)], runner, opencv_resize=False)
