"""The ranges of a model's feature maps, which int8 needs: measuring them on images, and their file."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from yolocl.errors import InputError, ModelError
from yolocl.graph import reference
from yolocl.graph.activations import ACTIVATIONS
from yolocl.graph.layers import INPUT
from yolocl.graph.network import Floats, Network, Weights
from yolocl.plan.precision import Precision
from yolocl.quantization.roles import sums_of
from yolocl.quantization.scales import Ranges, map_name, measured_maps, sums_name
from yolocl.util.files import write_whole
from yolocl.util.stored import fields_of, header, read_stored

VERSION = 1
REMEDY = "Make one with `yolocl quantize IMAGES --out FILE` and the same model."

_HEADROOM, _MIN_SHARE = 2, 0.125  # for a channel of a head: over its own peak, and of the whole map's
_SMALLEST, _LARGEST = 1e-12, 1e30


class Calibrator:
    """Runs images through the float32 reference, and keeps the largest magnitude in each channel."""

    def __init__(self, network: Network, weights: Weights) -> None:
        self._network, self._weights = network, weights
        self._peaks = {name: np.zeros(channels, np.float32) for name, channels in measured_maps(network).items()}
        self.images = 0

    def add(self, image: Floats) -> None:
        for name, values in self._maps(image):
            if name in self._peaks:
                self._peaks[name] = np.maximum(self._peaks[name], np.abs(values).max(axis=(1, 2)))
                if not self._peaks[name].max() <= _LARGEST:
                    raise ModelError(f"Layer {name} overflows or gives NaN, so it has no range. Check the weights.")
        self.images += 1

    def ranges(self) -> Ranges:
        """One range for all of a feature map's channels, since one that is small here may be large on other images.

        A head's input is the exception: its box fields are far smaller than its scores, and need the finer steps.
        """
        ranges = {name: np.full_like(peaks, max(peaks.max(), 2 * _SMALLEST)) for name, peaks in self._peaks.items()}
        for name in {map_name(head.inputs[0]) for head in self._network.heads} & ranges.keys():
            ranges[name] = np.clip(_HEADROOM * self._peaks[name], _MIN_SHARE * ranges[name], ranges[name])
        return ranges

    def _maps(self, image: Floats) -> Iterator[tuple[str, Floats]]:
        maps = {INPUT: image}
        yield map_name(INPUT), image
        for layer in self._network.layers:
            inputs, parameters = [maps[index] for index in layer.inputs], self._weights.get(layer.index)
            if (sums := sums_of(self._network, layer)) and sums.host_activation:
                linear = reference.run_layer(replace(layer, activation="linear"), inputs, parameters)  # type: ignore[call-arg]
                yield sums_name(layer.index, sums), linear
                maps[layer.index] = ACTIVATIONS[sums.host_activation](linear)
            else:
                maps[layer.index] = reference.run_layer(layer, inputs, parameters)
            yield map_name(layer.index), maps[layer.index]


def write_calibration(path: Path, calibrator: Calibrator, model: str, weights: Path) -> None:
    fields = header("calibration", VERSION) | {"model": model, "weights_sha256": _digest(weights)}
    ranges = {name: [float(f"{value:.6g}") for value in values] for name, values in calibrator.ranges().items()}
    text = json.dumps(fields | {"images": calibrator.images, "ranges": ranges})
    write_whole(path, f"{{\n{text[1:]}\n".encode())  # on two lines, so that --json never takes it for an old log


def ranges_for(precision: Precision, path: Path | None, network: Network, weights: Path | None) -> Ranges | None:
    """The calibration that `precision` needs, if any."""
    if precision.calibrated and path is None:
        raise InputError(
            f"The precision {precision.name!r} needs a calibration.\n{REMEDY} Then give --calibration FILE."
        )
    if not precision.calibrated and path:
        raise InputError(f"A calibration is only for int8, and the precision is {precision}. Give --precision int8.")
    return read_calibration(path, network, weights) if path else None


def read_calibration(path: Path, network: Network, weights: Path | None) -> Ranges:
    """The ranges, if they were measured for these layers and weights. The input's size may differ."""
    fields = read_stored(path, "calibration", VERSION, REMEDY)
    with fields_of(path, REMEDY), np.errstate(over="ignore"):
        model, digest = fields["model"], fields["weights_sha256"]
        ranges = {name: np.array(values, np.float32) for name, values in fields["ranges"].items()}
        if not all(((values >= _SMALLEST) & (values <= _LARGEST)).all() for values in ranges.values()):
            raise ValueError("a range is not a positive number")
    needed = measured_maps(network)
    if any(name not in ranges or ranges[name].shape != (channels,) for name, channels in needed.items()):
        raise InputError(f"{path} was made for {model}, which has other layers than this model. {REMEDY}")
    if weights and digest != _digest(weights):
        raise InputError(f"{path} was made for other weights than {weights}. {REMEDY}")
    return {name: ranges[name] for name in needed}


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()
