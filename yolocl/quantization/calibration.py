"""A calibration's file. Version 1 holds the ranges. Version 2 adds the means and the layers that stay in float32."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from yolocl.errors import InputError
from yolocl.graph.network import Floats, Network
from yolocl.plan.precision import Precision
from yolocl.quantization.scales import Calibration, map_name, measured_maps
from yolocl.util.files import write_whole
from yolocl.util.stored import fields_of, header, read_stored

VERSION = 2
REMEDY = "Make one with `yolocl quantize IMAGES --out FILE` and the same model."
SMALLEST, LARGEST = 1e-12, 1e30  # of a range
_RANDOM_RANGE = 6  # random weights keep every layer's values near 1


def as_stored(values: Floats) -> list[float]:
    return [float(f"{value:.6g}") for value in values]


def write_calibration(path: Path, calibration: Calibration, model: str, weights: Path, images: int) -> None:
    def stored(by_map: Mapping[str, Floats]) -> dict[str, list[float]]:
        return {name: as_stored(values) for name, values in by_map.items()}

    fields = header("calibration", VERSION) | {"model": model, "weights_sha256": _digest(weights), "images": images}
    fields |= {"float_layers": sorted(calibration.float_layers)}
    text = json.dumps(fields | {"ranges": stored(calibration.ranges), "means": stored(calibration.means)})
    write_whole(path, f"{{\n{text[1:]}\n".encode())  # on two lines, so that --json never takes it for an old log


def calibration_for(
    precision: Precision, path: Path | None, network: Network, weights: Path | None
) -> Calibration | None:
    """The calibration that `precision` needs, if any. With no `weights` they are random, and need no file."""
    if precision.calibrated and path is None and weights is None:
        maps = measured_maps(network).items()
        return Calibration({name: np.full(channels, _RANDOM_RANGE, np.float32) for name, channels in maps}, VERSION)
    if precision.calibrated and path is None:
        raise InputError(
            f"The precision {precision.name!r} needs a calibration.\n{REMEDY} Then give --calibration FILE."
        )
    if not precision.calibrated and path:
        raise InputError(f"A calibration is only for int8, and the precision is {precision}. Give --precision int8.")
    return read_calibration(path, network, weights) if path else None


def read_calibration(path: Path, network: Network, weights: Path | None) -> Calibration:
    """It must have been made for these layers and weights. The input's size may differ."""
    fields = read_stored(path, "calibration", VERSION, REMEDY, oldest=1)
    with fields_of(path, REMEDY), np.errstate(over="ignore"):
        model, digest, version = fields["model"], fields["weights_sha256"], int(fields["version"])
        ranges = _arrays(fields["ranges"])
        if not all(((values >= SMALLEST) & (values <= LARGEST)).all() for values in ranges.values()):
            raise ValueError("a range is not a positive number")
        means, float_layers = (_arrays(fields["means"]), fields["float_layers"]) if version > 1 else ({}, [])
        if not all((np.abs(values) <= LARGEST).all() for values in means.values()):
            raise ValueError("a mean is not a number")
        if not isinstance(float_layers, list) or any(type(index) is not int for index in float_layers):
            raise ValueError("float_layers must be a list of layers' numbers")
    needed = measured_maps(network)
    shapes = {map_name(index): network.shape_of(index)[:1] for index in range(-1, len(network.layers))}
    if any(name not in ranges or ranges[name].shape != (channels,) for name, channels in needed.items()) or any(
        values.shape != shapes.get(name) for name, values in means.items()
    ):
        raise InputError(f"{path} was made for {model}, which has other layers than this model. {REMEDY}")
    if weights and digest != _digest(weights):
        raise InputError(f"{path} was made for other weights than {weights}. {REMEDY}")
    if unknown := [index for index in float_layers if not 0 <= index < len(network.layers)]:
        raise InputError(
            f"{path}: float_layers has {unknown[0]}, and the layers go from 0 to {len(network.layers) - 1}"
        )
    return Calibration({name: ranges[name] for name in needed}, version, means, frozenset(float_layers))


def _arrays(by_map: Mapping[str, list[float]]) -> dict[str, Floats]:
    return {name: np.array(values, np.float32) for name, values in by_map.items()}


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()
