"""A loaded network behind a Model: its files' contents, its device, and an engine for each set of outputs."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from yolocl.backends.fpga.backend import FpgaBackend
from yolocl.backends.reference import ReferenceEngine
from yolocl.engine.device_engine import DeviceEngine
from yolocl.engine.interface import Engine
from yolocl.engine.kernel_backend import Backend
from yolocl.errors import InputError
from yolocl.graph.network import Network, Weights
from yolocl.quantization.scales import Quantization
from yolocl.runtime.forks import check_process, forked


@dataclass
class Runner:
    network: Network
    weights: Weights
    backend: Backend | FpgaBackend | None  # None for the NumPy reference
    batch: int
    quantization: Quantization | None = None  # for int8
    _engines: dict[tuple[int, ...], Engine] = field(default_factory=dict, init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)
    _closed: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        self._usual = tuple(self.network.outputs)

    def engine(self, wanted: Sequence[int] | None = None) -> Engine:
        """The usual engine, or one for other layers. Of those, only the latest is kept: each holds the weights."""
        key = self._usual if wanted is None else tuple(wanted)
        if self.backend:
            check_process()
        with self._lock:
            if self._closed:
                raise InputError("This model is closed. Load it again to use it.")
            if key not in self._engines:
                self._engines = {kept: engine for kept, engine in self._engines.items() if kept == self._usual}
                self._engines[key] = self._make_engine(key)
            return self._engines[key]

    def device_engine(self, purpose: str) -> DeviceEngine:
        engine = self.engine()
        if isinstance(self.backend, FpgaBackend):
            raise InputError(f"{purpose} needs a GPU or a CPU, not an FPGA. Choose one with --device.")
        if not isinstance(engine, DeviceEngine):
            raise InputError(f"{purpose} needs an OpenCL device, not the reference. Choose one with --device.")
        return engine

    def _make_engine(self, wanted: tuple[int, ...]) -> Engine:
        if self.backend is None:
            return ReferenceEngine(self.network, self.weights, wanted, self.quantization)
        if isinstance(self.backend, FpgaBackend):
            return self.backend.engine(self.network, self.weights, wanted, self.quantization)
        return DeviceEngine(self.backend, self.network, self.weights, wanted, self.batch)

    def close(self) -> None:
        """Device memory is freed at once, or when calls that are under way have ended."""
        if self.backend and forked():  # the memory is the parent's, and the lock may be held for ever
            return
        with self._lock:
            self._closed, self._engines, self.weights, self.quantization = True, {}, {}, None
