"""A cfg and its weights, held in memory, from which a model of any input size can be made."""

from __future__ import annotations

import itertools
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from yolocl.api.model import Model
from yolocl.backends.opening import on_first_backend
from yolocl.compat._opencv.layers import split_layers
from yolocl.compat._opencv.rows import read_cutoffs
from yolocl.engine.interface import Backend
from yolocl.errors import InputError, YoloclError
from yolocl.formats.darknet.cfg import SizeSearch, build_cfg, read_sections
from yolocl.formats.darknet.sections import Option, Section, silent_copy
from yolocl.formats.darknet.weights import read_weights
from yolocl.graph.network import BATCH_NORM_EPSILON, Network, Parameters
from yolocl.pipeline.runner import Runner
from yolocl.plan.precision import Precision
from yolocl.util.limits import MAX_CHANNELS, MAX_SIDE

_OPENCV_EPSILON = 1e-6
_DEFAULT_SIDE, _DEFAULT_CHANNELS = 416, 3
_SIDES_TO_TRY = (*range(416, 480), 512, 1024, 2048)


class Definition:
    """It reads the cfg's sections itself, and not through `read_model`, since OpenCV takes more from them."""

    def __init__(self, cfg: Path | memoryview, weights: Path | memoryview) -> None:
        with _as_file(cfg, "bufferCfg") as path:
            self._sections = net, *layers = read_sections(path)
        net.source.path = cfg if isinstance(cfg, Path) else Path(path.name)
        self.written_size = _written_side(net, "width"), _written_side(net, "height")
        self.cutoffs = {
            index: read_cutoffs(each) for index, each in enumerate(layers) if each.name in ("yolo", "region")
        }
        with_silu = {index for index, each in enumerate(layers) if each.text("activation", "") == "silu"}
        for index in with_silu:
            _set(layers[index], "activation", "swish")
        _make_size_workable(net, layers, self.written_size)
        self._cfg = build_cfg(self._sections)
        self.network, self.parts = self._cfg.network, split_layers(self._cfg, with_silu)
        with _as_file(weights, "bufferModel") as path:
            self.weights = read_weights(path, self._cfg)

    def network_at(self, size: tuple[int, int]) -> Network:
        width, height = self._cfg.written_size
        if size == (width, height):
            return self.network
        cfg = build_cfg(silent_copy(self._sections), size)
        if cfg.storage != self._cfg.storage:
            raise InputError(
                f"the blob is {size[0]}x{size[1]}, but the weights of {cfg.path.name} fit only {width}x{height}"
            )
        return cfg.network

    def build(self, size: tuple[int, int], batch: int, device: str | None, precision: Precision) -> Model:
        network = self.network_at(size)
        weights = {index: _with_opencvs_epsilon(values) for index, values in self.weights.items()}

        def load(backend: Backend, is_last: bool) -> Model:
            backend.accept(network, batch)
            runner = Runner(self._cfg.path.stem, [], network, weights, backend, batch)
            if not is_last:
                runner.compile(everything=True)
            return Model(runner)

        return on_first_backend(load, device, precision=precision)


def _set(section: Section, key: str, value: object) -> None:
    section.options[key] = Option(key, str(value), section.line_of(key))


def _written_side(net: Section, key: str) -> int:
    side = int(net.real(key, _DEFAULT_SIDE))
    return side if 1 <= side <= MAX_SIDE else _DEFAULT_SIDE


def _make_size_workable(net: Section, layers: list[Section], written: tuple[int, int]) -> None:
    """OpenCV takes the size from the blob, so the cfg's may be absent or wrong. Until then, any that fits serves."""
    channels = net.integer("channels", _DEFAULT_CHANNELS, 1, MAX_CHANNELS)
    search, size = SizeSearch(layers, channels), written
    if not search.works(written):
        others = itertools.chain(search.nearest(written), ((side, side) for side in _SIDES_TO_TRY))
        size = next(filter(search.works, others), written)
    for key, value in (("width", size[0]), ("height", size[1]), ("channels", channels)):
        _set(net, key, value)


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
