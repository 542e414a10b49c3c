"""`readNetFromDarknet` and `readNet`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from yolocl.compat._opencv.definition import Definition
from yolocl.compat._opencv.net import Net
from yolocl.compat._opencv.originals import original
from yolocl.errors import InputError


def readNetFromDarknet(
    cfgFile: Any = None, darknetModel: Any = None, *, bufferCfg: Any = None, bufferModel: Any = None
) -> Net:
    """Read a cfg and its weights, each from a path or from a buffer."""
    cfg = _path_or_buffer(cfgFile if bufferCfg is None else bufferCfg, "cfg")
    weights = _path_or_buffer(darknetModel if bufferModel is None else bufferModel, "weights")
    return Net(Definition(cfg, weights))


def readNet(*args: Any, **kwargs: Any) -> Any:
    """`readNet(model, config, framework)` or `readNet(framework, bufferModel, bufferConfig)`.

    Models that are not Darknet's are read by OpenCV.
    """
    files = darknet_files(*args, **kwargs)
    return readNetFromDarknet(*files) if files else original("readNet")(*args, **kwargs)


def darknet_files(*args: Any, **kwargs: Any) -> tuple[Any, Any] | None:
    """The cfg and the weights among the arguments of `readNet`, or None if they name a model of another format."""
    buffers = "bufferModel" in kwargs or (len(args) > 1 and not isinstance(args[1], str | os.PathLike | None))
    keys = ("framework", "bufferModel", "bufferConfig") if buffers else ("model", "config", "framework")
    given = dict(zip(keys, args, strict=False)) | kwargs
    named = str(given.get("framework", "")).lower() == "darknet"
    if buffers:
        return (given.get("bufferConfig"), given.get("bufferModel")) if named else None
    weights, cfg = given.get("model"), given.get("config")
    if _suffix(weights) == ".cfg" or _suffix(cfg) == ".weights":
        weights, cfg = cfg, weights
    return (cfg, weights) if named or _suffix(cfg) == ".cfg" or _suffix(weights) == ".weights" else None


def _suffix(value: object) -> str:
    return Path(value).suffix.lower() if isinstance(value, str | os.PathLike) else ""


def _path_or_buffer(value: Any, role: str) -> Path | memoryview:
    if value is None or (isinstance(value, str) and not value):
        raise InputError(f"a Darknet model needs both a cfg and its weights; give the {role} too")
    if isinstance(value, str | os.PathLike):
        return Path(value)
    try:
        view = memoryview(value)
    except (TypeError, ValueError):
        raise InputError(f"the {role} must be a path or a buffer of bytes, not {type(value).__name__}") from None
    return view if view.c_contiguous else memoryview(view.tobytes())
