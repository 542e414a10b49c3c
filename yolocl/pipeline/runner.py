"""A network loaded on a backend. `Model` wraps one for users; yolocl's own commands and tools use it directly."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from yolocl.engine.device_engine import DeviceEngine
from yolocl.engine.interface import Backend, Engine
from yolocl.engine.kernel_backend import KernelBackend
from yolocl.errors import InputError
from yolocl.graph.network import Network, Weights
from yolocl.quantization.scales import Quantization
from yolocl.runtime.forks import check_process, forked
from yolocl.util.limits import IMAGE_CHANNELS

Size = tuple[int, int]  # width, height


@dataclass(eq=False)
class Runner:
    name: str
    names: Sequence[str]  # by class id
    network: Network
    weights: Weights
    backend: Backend
    batch: int = 1
    quantization: Quantization | None = None  # for a calibrated precision
    opencv_resize: bool = False
    _engines: dict[tuple[int, ...], Engine] = field(default_factory=dict, init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)
    _closed: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        self._usual = tuple(self.network.outputs)
        self.size: Size = self.network.input_shape.width, self.network.input_shape.height
        self.device_name = self.backend.device.name if self.backend.device else self.backend.name

    @property
    def takes_yuv(self) -> bool:
        """Whether a video's frames can be uploaded in planes."""
        converts = isinstance(self.backend, KernelBackend) and self.backend.converts_yuv
        return converts and not self.opencv_resize and self.network.input_shape.channels == 3

    def image_channels(self) -> int:
        """1, 3 or 4. A network that takes anything else cannot be given images."""
        channels = self.network.input_shape.channels
        if channels not in IMAGE_CHANNELS:
            raise InputError(
                f"{self.name} takes {channels} channels, and images have 1, 3 or 4. Use detect_tensor, from Python."
            )
        return channels

    def engine(self, wanted: Sequence[int] | None = None) -> Engine:
        """The usual engine, or one for other layers. Of those, only the latest is kept: each holds the weights."""
        key = self._usual if wanted is None else tuple(wanted)
        if self.backend.device:
            check_process()
        with self._lock:
            if self._closed:
                raise InputError("This model is closed. Load it again to use it.")
            if key not in self._engines:
                self._engines = {kept: engine for kept, engine in self._engines.items() if kept == self._usual}
                self._engines[key] = self.backend.engine(self.network, self.weights, key, self.batch, self.quantization)
            return self._engines[key]

    def compile(self, *, everything: bool) -> None:
        """Builds the usual engine. `everything` adds the kernels that would wait for their first use."""
        engine = self.engine()
        if everything and isinstance(engine, DeviceEngine):
            engine.build_ends()

    def device_engine(self, purpose: str) -> DeviceEngine[KernelBackend]:
        """For the tools that work on a plan's stages and their kernels."""
        engine = self.engine()
        if not isinstance(engine, DeviceEngine):
            raise InputError(
                f"{purpose} needs an OpenCL device that is a GPU or a CPU, not the {self.backend.name} backend. "
                "Choose one with --device."
            )
        return engine

    def close(self) -> None:
        """Device memory is freed at once, or when calls that are under way have ended."""
        if self.backend.device and forked():  # the memory is the parent's, and the lock may be held for ever
            return
        with self._lock:
            self._closed, self._engines, self.weights, self.quantization = True, {}, {}, None

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
