"""The base of the backends that use a vendor's matrix instructions, and can fall back on the portable kernels."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from yolocl.backends.gpu.backend import GpuBackend
from yolocl.engine.interface import Engine
from yolocl.errors import DeviceError, YoloclWarning
from yolocl.graph.network import Network, Weights
from yolocl.quantization.scales import Quantization
from yolocl.runtime.context import BuildError, Context, device_errors


class VendorBackend(GpuBackend):
    def on_trial(self) -> AbstractContextManager[None]:
        """Around the loading of a model, for a self-test that runs meanwhile. It raises SelfTestError."""
        return nullcontext()

    def engine(
        self, network: Network, weights: Weights, wanted: Sequence[int], batch: int, quantization: Quantization | None
    ) -> Engine:
        try:
            return super().engine(network, weights, wanted, batch, quantization)
        except BuildError as error:
            if list(wanted) == list(network.outputs):  # the model is being loaded, and can still change its backend
                raise
            return self.portable_instead(error).engine(network, weights, wanted, batch, quantization)

    def portable_instead(self, error: DeviceError) -> GpuBackend:
        """Warns. A kernel that fails can spoil its context, so the portable ones get another."""
        warnings.warn(f"{error}. Using the portable kernels, which are slower.", YoloclWarning, stacklevel=2)
        with device_errors(self.device):
            return GpuBackend(Context(self.device, self.device.handle), self.precision)
