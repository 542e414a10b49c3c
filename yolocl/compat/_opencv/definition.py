"""A cfg and its weights, held in memory, from which a model of any input size can be made."""

from __future__ import annotations

import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from yolocl.api.model import Model
from yolocl.backends.opening import choose_backend
from yolocl.compat._opencv.layers import split_layers
from yolocl.compat._opencv.rows import read_cutoffs
from yolocl.errors import InputError, YoloclError, YoloclWarning
from yolocl.formats.darknet.cfg import Cfg, read_cfg
from yolocl.formats.darknet.files import read_lines
from yolocl.formats.darknet.lexer import split_sections
from yolocl.formats.darknet.sections import ParsedFile
from yolocl.formats.darknet.weights import read_weights
from yolocl.graph.network import BATCH_NORM_EPSILON, Parameters
from yolocl.pipeline.runner import Runner
from yolocl.plan.precision import FP32, PRECISIONS
from yolocl.runtime.choice import choose_device, requested_device
from yolocl.util.limits import MAX_CFG_BYTES

_OPENCV_EPSILON = 1e-6


class Build(NamedTuple):
    size: tuple[int, int]
    batch: int
    device: str | None
    precision: str


class Definition:
    def __init__(self, cfg: Path | memoryview, weights: Path | memoryview) -> None:
        with _as_file(cfg, "bufferCfg") as path, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*nms_threshold=.* means nothing", YoloclWarning)  # it does to OpenCV
            self._cfg = read_cfg(path)
            lines = read_lines(path, "cfg", MAX_CFG_BYTES)
        self.network, self.parts = self._cfg.network, split_layers(self._cfg)
        with _as_file(weights, "bufferModel") as weights_path:
            weights_read = read_weights(weights_path, self._cfg)
        self._weights = {index: _with_opencvs_epsilon(values) for index, values in weights_read.items()}
        self._text = "\n".join(lines).encode()
        sections = split_sections(ParsedFile(Path(path.name), warnings_left=0), lines)[1:]
        self.cutoffs = {head.index: read_cutoffs(sections[head.index]) for head in self.network.heads}

    def build(self, build: Build) -> Model:
        on_gpu = requested_device(build.device) != "reference" and choose_device(build.device).kind == "gpu"
        backend = choose_backend(build.device, precision=PRECISIONS[build.precision] if on_gpu else FP32)
        network = self._at_size(build.size).network
        backend.accept(network, build.batch)
        return Model(Runner(self._cfg.path.stem, [], network, self._weights, backend, build.batch))

    def _at_size(self, size: tuple[int, int]) -> Cfg:
        width, height = self._cfg.written_size
        if size == (width, height):
            return self._cfg
        with _as_file(memoryview(self._text), self._cfg.path.name) as path, warnings.catch_warnings():
            warnings.simplefilter("ignore", YoloclWarning)  # they were given at the first reading
            cfg = read_cfg(path, size)
        if cfg.storage != self._cfg.storage:
            raise InputError(
                f"the blob is {size[0]}x{size[1]}, but the weights of {path.name} fit only {width}x{height}"
            )
        return cfg


def _with_opencvs_epsilon(values: Parameters) -> Parameters:
    """OpenCV's batch norm adds less to the variance than Darknet's, which is enough to move a box by a pixel."""
    if values.norm is None:
        return values
    variance = values.norm.variance.clip(min=0)
    variance += _OPENCV_EPSILON - BATCH_NORM_EPSILON
    return replace(values, norm=values.norm._replace(variance=variance))


@contextmanager
def _as_file(source: Path | memoryview, name: str) -> Iterator[Path]:
    """The readers take paths, so a buffer is briefly a private file. Errors call it `name`."""
    if isinstance(source, Path):
        yield source
        return
    with tempfile.TemporaryDirectory(prefix="yolocl-") as folder:
        path = Path(folder, name)
        path.write_bytes(source)
        try:
            yield path
        except YoloclError as error:
            raise type(error)(str(error).replace(folder + os.sep, "")) from None
