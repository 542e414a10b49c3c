"""What a calibration is made from: each channel's peaks and mean over some images, and the rules for its range."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolocl.errors import ModelError
from yolocl.graph.activations import ACTIVATIONS
from yolocl.graph.layers import INPUT, Head, Yolo
from yolocl.graph.network import Floats, Network, Weights
from yolocl.quantization.calibration import LARGEST, SMALLEST, VERSION, as_stored
from yolocl.quantization.roles import layers_behind, sums_of
from yolocl.quantization.scales import INT8_MAX, Calibration, map_name, measured_maps, sums_name

_OWN_SHARE = 0.8  # of a channel's range that its own peak decides, as an exponent. The map's peak decides the rest
_DOUBT = 1.5  # the headroom over a channel's peak, as a power of how far two halves of the images disagree
_FAINTEST = 64  # a channel's peak is taken to be at most so many times below the map's
_HEADROOM, _MIN_SHARE = 2, 0.1  # for a channel of a head: over its own peak, and of the whole map's
_LARGEST_LOGIT = 10
_LARGE_MAP = 10_000  # pixels
_CLIPPED_SHARE, _FEWEST_RMS = 0.55, 10  # what a large map keeps of its range, but at least so many times its RMS


class Statistics:
    """Any float32 engine can feed it. That runs `network`, which has one more layer for the sums before each curve."""

    def __init__(self, network: Network, weights: Weights, images: int) -> None:
        """About so many `images` will come."""
        self._half = images / 2
        self._original, self._channels = network, measured_maps(network)
        running, layers, self.weights = layers_behind(network, network.outputs), list(network.layers), dict(weights)
        self._summed = {map_name(layer.inputs[0]) for layer in running if sums_of(network, layer)}
        self._unclipped = set(map(map_name, (INPUT, *network.outputs)))
        names = {layer.index: map_name(layer.index) for layer in running}
        for layer in running:
            if (sums := sums_of(network, layer)) and sums.curve:
                names[len(layers)] = sums_name(layer.index, sums)
                if layer.index in weights:
                    self.weights[len(layers)] = weights[layer.index]
                layers.append(replace(layer, index=len(layers), activation="linear"))  # type: ignore[call-arg]
        self.network = replace(network, layers=tuple(layers))
        self.wanted = [index for index, name in names.items() if name in self._channels or name in self._summed]
        self._names = [map_name(INPUT), *(names[index] for index in self.wanted)]
        self._peaks: dict[str, Floats] = {}  # [2, channels]: in the earlier images, and in the later ones
        self._totals: dict[str, Floats] = {}
        self._squares: dict[str, Floats] = {}  # of the large maps
        self.images = 0

    def add(self, image: Floats, outputs: Sequence[Floats]) -> None:
        """The network's input of [1, C, H, W], and the outputs of the `wanted` layers."""
        for name, values in zip(self._names, [image, *outputs], strict=True):
            peaks = np.maximum(values.max(axis=(0, 2, 3)), -values.min(axis=(0, 2, 3)))
            if not peaks.max() <= LARGEST:
                raise ModelError(f"Layer {name} overflows or gives NaN, so it has no range. Check the weights.")
            half = self._peaks.setdefault(name, np.zeros((2, len(peaks)), np.float32))[int(self.images >= self._half)]
            np.maximum(half, peaks, out=half)
            self._totals[name] = self._totals.get(name, 0) + values.mean(axis=(0, 2, 3))
            if values[0, 0].size >= _LARGE_MAP and name not in self._unclipped:
                self._squares[name] = self._squares.get(name, 0) + np.square(values, dtype=np.float64).mean(
                    axis=(0, 2, 3)
                )
        self.images += 1

    def calibration(self) -> Calibration:
        peaks = {name: self._peaks.get(name, np.ones((2, count), np.float32)) for name, count in self._channels.items()}
        ranges = {name: _own_ranges(values) for name, values in peaks.items()}
        for name in self._squares.keys() & ranges.keys():  # a few edges make its peaks, and most values are far smaller
            least = _FEWEST_RMS * np.sqrt(self._squares[name] / self.images)
            ranges[name] = np.clip(least, _CLIPPED_SHARE * ranges[name], ranges[name])
        ranges[map_name(INPUT)] = _one_range(peaks[map_name(INPUT)])
        for head in self._original.heads:
            if (name := map_name(head.inputs[0])) in ranges:
                ranges[name] = _head_ranges(head, peaks[name])
        for layer in self._original.layers:
            if (sums := sums_of(self._original, layer)) and sums.fits_table:  # so that one table serves all channels
                before, after = sums_name(layer.index, sums), map_name(layer.index)
                ranges[after] = _one_range(peaks[after])
                ranges[before] = _before_curve(sums.activation, peaks[before], float(ranges[after][0]))
        means = {name: self._totals[name] / self.images for name in self._names if name in self._summed}
        return Calibration(_as_stored(ranges), VERSION, _as_stored(means))


def _one_range(peaks: Floats) -> Floats:
    return np.full(peaks.shape[1], max(peaks.max(), 4 * _FAINTEST * SMALLEST), np.float32)


def _own_ranges(peaks: Floats) -> Floats:
    """The map's peak wastes most steps of a faint channel, but other images may pass the channel's own peak."""
    top = _one_range(peaks)
    if not peaks.any(axis=1).all():  # there is no second half to compare with
        return top
    lower, upper = np.sort(np.maximum(peaks / top, 1 / _FAINTEST), axis=0)
    headroom = np.quantile(upper / lower, 0.9) ** _DOUBT
    return np.asarray(top * np.minimum(upper * headroom, 1) ** _OWN_SHARE, np.float32)


def _head_ranges(head: Head, peaks: Floats) -> Floats:
    """A box's fields are far smaller than its scores, and need the finer steps. A sigmoid needs no large logits."""
    top = float(_one_range(peaks)[0])
    top = min(top, _LARGEST_LOGIT) if isinstance(head, Yolo) else top
    return np.asarray(np.clip(_HEADROOM * peaks.max(axis=0), _MIN_SHARE * top, top), np.float32)


def _before_curve(activation: str, peaks: Floats, result_range: float) -> Floats:
    """The sums are clipped from where that changes the result by less than half a step."""
    top = _one_range(peaks)
    x = top[0] * np.linspace(1, 0, 257, dtype=np.float32)[:-1]
    y = ACTIVATIONS[activation](np.stack([x, -x]))
    harmless = np.logical_and.accumulate((np.abs(y - y[:, :1]) <= result_range / INT8_MAX / 2).all(axis=0))
    return np.full_like(top, max(x[harmless][-1], 2 * SMALLEST))


def _as_stored(by_map: Mapping[str, NDArray[Any]]) -> dict[str, Floats]:
    """With the file's digits, so that what is tested is what will be loaded."""
    return {name: np.array(as_stored(values), np.float32) for name, values in by_map.items()}
