"""The backends under test, each on the device that can run it here."""

from functools import cache

import pytest

from yolocl.api.model import Model
from yolocl.backends.reference import ReferenceBackend
from yolocl.backends.registry import open_backend
from yolocl.pipeline.loading import open_runner
from yolocl.pipeline.runner import Runner
from yolocl.plan.precision import PRECISIONS
from yolocl.runtime.choice import choose_device
from yolocl.runtime.context import context_for
from yolocl.runtime.devices import list_devices
from yolocl.zoo.locating import locate

BACKENDS = ["cpu", "gpu"]


class OpenModel(Model):
    """A model whose runner the tests may look into."""

    def __init__(self, runner):
        super().__init__(runner)
        self.runner = runner


def load_open(cfg, weights=None, **options):
    return OpenModel(open_runner(locate(cfg, weights), **options))


@cache
def device_for(backend):
    """The GPU backends run on a GPU where there is one, and otherwise on the CPU."""
    kinds = {device.kind for device in list_devices()}
    if backend == "cpu" and kinds == {"gpu"}:
        pytest.skip("there is no CPU device")
    return choose_device("gpu" if backend != "cpu" and "gpu" in kinds else "cpu")


def backend_named(name, precision="fp32"):
    return open_backend(context_for(device_for(name)), name, PRECISIONS[precision])


def model_of(network, weights, backend, batch=1):
    """`backend` is a name, a Backend, or None for the reference. Classes are named by their numbers."""
    classes = max((head.classes for head in network.heads), default=network.layers[-1].shape.channels)
    backend = backend_named(backend) if isinstance(backend, str) else backend or ReferenceBackend()
    return OpenModel(Runner("test", [str(index) for index in range(classes)], network, weights, backend, batch))
