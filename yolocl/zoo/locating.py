"""From what a user names (a zoo model, a cfg, or only weights) to the files of a model."""

from __future__ import annotations

import logging
import os
import re
from dataclasses import replace
from pathlib import Path

from yolocl.errors import InputError, ModelError
from yolocl.formats.darknet.data import read_data
from yolocl.formats.model import ModelFiles
from yolocl.util.arguments import PathArgument, as_path
from yolocl.zoo.manifest import DEFAULT_MODEL, ZooModel, zoo_model, zoo_models

_log = logging.getLogger("yolocl")

_CHECKPOINT = re.compile(r"_(best|final|last|\d+)$")  # what Darknet appends to the cfg's stem while it trains
_FOREIGN_SUFFIXES = (".pt", ".pth", ".onnx")


def locate(
    model: PathArgument | None = None,
    weights: PathArgument | None = None,
    names: PathArgument | None = None,
    data: PathArgument | None = None,
    *,
    need_weights: bool = True,
) -> ModelFiles:
    """Finds a model's files, and downloads a zoo model's weights if they are needed and missing.

    `model` is a zoo name or a cfg. Without it, `weights` finds its own cfg; without either, the default model is used.
    """
    model_path, weights_path = as_path(model, "model"), as_path(weights, "weights")
    names_path = _choose_names(as_path(names, "names"), as_path(data, "data"))
    if model_path and model_path.suffix.lower() in (".weights", *_FOREIGN_SUFFIXES) and not weights_path:
        model_path, weights_path = None, model_path

    if weights_path and not model_path:
        return _beside_weights(weights_path, names_path)
    if model_path is None:
        files = _from_zoo(zoo_model(DEFAULT_MODEL), weights_path, need_weights)
    elif isinstance(model, str) and _is_zoo_name(model):
        files = _from_zoo(zoo_model(model), weights_path, need_weights)
    elif need_weights and not weights_path:
        raise ModelError(f"{model_path}: a cfg needs its weights; give the .weights file too")
    else:
        files = ModelFiles(model_path.stem, model_path, weights_path, None)
    return replace(files, names=names_path or files.names)


def _is_zoo_name(text: str) -> bool:
    """Whether the text is meant as one, even if it is misspelt."""
    looks_like_a_path = Path(text).name != text or Path(text).suffix[1:].isalpha()
    return text in zoo_models() or not (looks_like_a_path or os.path.isfile(text))


def _choose_names(names: Path | None, data: Path | None) -> Path | None:
    if names and data:
        raise InputError("give the class names as a names file or as a data file, not both")
    if data and not (names := read_data(data).names):
        raise ModelError(f"{data}: it has no `names=` line; add one, or give the names file itself")
    return names


def _from_zoo(model: ZooModel, weights: Path | None, need_weights: bool) -> ModelFiles:
    if weights is None and model.matches(model.weights):
        weights = model.weights
    if weights is None and need_weights:
        from yolocl.zoo.download import download_weights  # urllib and tqdm are slow to import

        weights = download_weights(model)
    return ModelFiles(model.name, model.cfg, weights, model.names)


def _beside_weights(weights: Path, names: Path | None) -> ModelFiles:
    if not os.path.isfile(weights):
        raise ModelError(f"{weights}: no such weights file")
    if weights.suffix.lower() in (".cfg", *_FOREIGN_SUFFIXES):
        raise ModelError(f"{weights}: this is a {weights.suffix} file, not Darknet's .weights")
    stems = list(dict.fromkeys([weights.stem, _CHECKPOINT.sub("", weights.stem)]))

    def beside(suffix: str) -> Path | None:
        return next(filter(os.path.isfile, (weights.with_name(stem + suffix) for stem in stems)), None)

    cfg, chosen_names = beside(".cfg"), names or beside(".names")
    # Only the zoo's own file is sure to fit the zoo's cfg and classes: a retrained one may share its name and size.
    official = zoo_models().get(weights.stem)
    if official and not (cfg and chosen_names) and official.matches(weights):
        cfg, chosen_names = cfg or official.cfg, chosen_names or official.names
    if cfg is None:
        tried = " or ".join(f"{stem}.cfg" for stem in stems)
        raise ModelError(f"{weights}: there is no {tried} beside it; give the cfg that it was trained with")
    _log.info("using %s and %s", cfg, chosen_names or "no names file: classes are numbered")
    return ModelFiles(cfg.stem, cfg, weights, chosen_names)
