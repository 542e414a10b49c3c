"""A model's files, and the one function that reads them."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from pathlib import Path

from yolocl.errors import YoloclWarning
from yolocl.formats.darknet.cfg import Cfg, read_cfg
from yolocl.formats.darknet.names import read_names
from yolocl.formats.darknet.weights import read_weights
from yolocl.graph.network import Network, Weights
from yolocl.graph.random_weights import random_weights


@dataclass(frozen=True)
class ModelFiles:
    name: str
    cfg: Path
    weights: Path | None
    names: Path | None


@dataclass(frozen=True)
class ParsedModel:
    """The weights are read only when asked for, since a network may be refused first and they can take gigabytes."""

    files: ModelFiles
    names: list[str]  # one for each class of a detector or classifier. A network that gives a map has none
    _cfg: Cfg

    @property
    def network(self) -> Network:
        return self._cfg.network

    def read_weights(self) -> Weights:
        """Random ones if there is no weights file, which serve for timing and for testing kernels."""
        return read_weights(self.files.weights, self._cfg) if self.files.weights else random_weights(self.network)


def read_model(files: ModelFiles, size: tuple[int, int] | None = None) -> ParsedModel:
    """`size` is the input's (width, height), in place of the cfg's."""
    cfg = read_cfg(files.cfg, size)
    return ParsedModel(files, _class_names(files, cfg.network), cfg)


def _class_names(files: ModelFiles, network: Network) -> list[str]:
    last = network.layers[-1].shape
    classes = max((head.classes for head in network.heads), default=last.channels if last.pixels == 1 else 0)
    names = read_names(files.names) if files.names else []
    if files.names and classes and len(names) != classes:
        outcome = "the rest are named by their numbers" if len(names) < classes else "the extra names are not used"
        message = f"{files.names} has {len(names)} names, and {files.cfg.name} has {classes} classes: {outcome}"
        warnings.warn(message, YoloclWarning, stacklevel=5)
    return [*names[:classes], *map(str, range(len(names), classes))]
