"""Calibrates a model for int8: measures its ranges, chooses the layers that stay in float32, and tests the result."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.backends.reference import ReferenceBackend
from yolocl.engine.interface import Backend, Engine
from yolocl.errors import DeviceError, YoloclWarning
from yolocl.graph.cost import flops
from yolocl.graph.layers import Convolution
from yolocl.graph.network import Floats, Network, Weights
from yolocl.plan.precision import INT8
from yolocl.quantization.roles import layers_behind, role_of
from yolocl.quantization.scales import Calibration, Quantization
from yolocl.quantization.statistics import Statistics
from yolocl.tools.agreement import FAINT, Agreement, Candidates, agreement, drift, likely_count
from yolocl.util.progress import progress_bar

FEWEST_TO_SHARE = 20  # images: with fewer, all are needed for the ranges
_HELD_OUT_SHARE, _MOST_HELD_OUT = 5, 100  # one image in so many
_MOST_TRIED, _MOST_RANKED = 32, 12  # images, on which a choice of layers is tried, and on which the runs are ranked
_FEWEST_BOXES = 10  # that can tell how far int8 drifts
_MOST_RUNS = 16
_MOST_DRIFT = 0.085

Image = NDArray[np.float16]  # [1, C, H, W], which is only kept in half to save memory


class Calibrated(NamedTuple):
    calibration: Calibration
    images: int  # that the ranges were measured on
    held_out: int
    agreement: Agreement | None  # on the images that were held out
    layers_tested: bool = False  # whether there were enough boxes to choose the float32 layers by


class Quantizer:
    def __init__(self, network: Network, weights: Weights, exact: Backend, rounded: Backend) -> None:
        """`exact` runs in float32, and `rounded` in int8."""
        self._network, self._weights, self._exact, self._rounded = network, weights, exact, rounded

    def run(self, images: Iterable[Floats], count: int, *, all_int8: bool = False) -> Calibrated | None:
        """`images` are up to `count` inputs of [1, C, H, W], and are read once. With none, there is no result."""
        statistics, tried, held_out = self._measure(images, count)
        if not statistics.images:
            return None
        calibration = statistics.calibration()
        if not self._network.heads or (all_int8 and not held_out):
            return Calibrated(calibration, statistics.images, 0, None)
        exact = self._candidates(None, tried + held_out)
        testable = not all_int8 and sum(map(likely_count, exact[: len(tried)])) >= _FEWEST_BOXES
        if testable:
            calibration = self._with_float_layers(calibration, tried, exact[: len(tried)])
        found = None
        if held_out:
            found = agreement(self._network, exact[len(tried) :], self._candidates(calibration, held_out))
        return Calibrated(calibration, statistics.images, len(held_out), found, testable)

    def _measure(self, images: Iterable[Floats], count: int) -> tuple[Statistics, list[Image], list[Image]]:
        """Also gives some of the measured images, and those held out. Both are spread evenly over all."""
        spacing = max(_HELD_OUT_SHARE, -(-count // _MOST_HELD_OUT))
        measured = count - count // spacing if self._network.heads else count
        statistics = Statistics(self._network, self._weights, measured)
        engine = self._exact.engine(statistics.network, statistics.weights, statistics.wanted, 1, None)
        tried: list[Image] = []
        held_out: list[Floats | Image] = []

        def measure(image: Floats) -> None:
            if self._network.heads and len(tried) * measured <= statistics.images * _MOST_TRIED:
                tried.append(image.astype(np.float16))
            statistics.add(image, engine.forward(image))

        for index, image in enumerate(images):
            if self._network.heads and index % spacing == spacing // 2:
                held_out.append(image if index < FEWEST_TO_SHARE else image.astype(np.float16))
            else:
                measure(image)
        if statistics.images + len(held_out) < FEWEST_TO_SHARE:
            while held_out:
                measure(np.asarray(held_out.pop(), np.float32))
        return statistics, tried, [image.astype(np.float16, copy=False) for image in held_out]

    def _with_float_layers(self, calibration: Calibration, images: list[Image], exact: Candidates) -> Calibration:
        """Runs of layers go back to float32 until the drift is small, first those that do most harm for their work."""

        def drift_with(float_layers: frozenset[int], among: Sequence[int]) -> float:
            trial = replace(calibration, float_layers=float_layers)
            return drift([exact[i] for i in among], self._candidates(trial, [images[i] for i in among]))

        with_boxes = [index for index, rows in enumerate(exact) if likely_count(rows)]
        chosen: frozenset[int] = frozenset()
        if drift_with(chosen, with_boxes) <= _MOST_DRIFT:
            return calibration
        runs = _runs_of_layers(self._network)
        everything, few = frozenset().union(*runs), with_boxes[:: -(-len(with_boxes) // _MOST_RANKED)]
        with progress_bar(total=2 * len(runs), desc="Choosing layers for float32", unit="trial") as bar:
            harm = {}
            for run in runs:  # errors add as squares
                work = sum(flops(self._network, self._network.layers[index]) for index in run)
                harm[run] = drift_with(everything - run, few) ** 2 / max(work, 1)
                bar.update()
            for run in sorted(runs, key=harm.__getitem__, reverse=True):
                chosen |= run
                if drift_with(chosen, with_boxes) <= _MOST_DRIFT:
                    break
                bar.update()
        return replace(calibration, float_layers=chosen)

    def _candidates(self, calibration: Calibration | None, images: Sequence[Image]) -> list[NDArray[Any]]:
        """In int8, or without a calibration in float32."""
        network = self._network
        if calibration:
            engine = self._int8_engine(Quantization(network, self._weights, calibration))
        else:
            engine = self._exact.engine(network, self._weights, network.outputs, 1, None)
        found = []
        with progress_bar(total=len(images), desc="Detecting", unit="image", delay=2) as bar:
            for image in images:
                found.append(engine.submit(image.astype(np.float32), FAINT)())
                bar.update()
        return found

    def _int8_engine(self, quantization: Quantization) -> Engine:
        """A device's self-tests run only now. If they fail, NumPy gives the same bits."""
        arguments = self._network, self._weights, self._network.outputs, 1, quantization
        try:
            return self._rounded.engine(*arguments)
        except DeviceError as error:
            cause = str(error).splitlines()[0]
            warnings.warn(f"{cause} Testing int8 with NumPy, which is slower.", YoloclWarning, stacklevel=2)
            self._rounded = ReferenceBackend(INT8)
            return self._rounded.engine(*arguments)


def _runs_of_layers(network: Network) -> list[frozenset[int]]:
    """The layers that int8 could run, as runs of neighbours, so that few feature maps have to be converted."""
    layers = [layer for layer in layers_behind(network, network.outputs) if role_of(network, layer) != "host"]
    starts = [place for place, layer in enumerate(layers) if place and isinstance(layer, Convolution)]
    step = -(-(len(starts) + 1) // _MOST_RUNS)
    parts = np.split(np.array([layer.index for layer in layers], int), starts[step - 1 :: step])
    return [frozenset(part.tolist()) for part in parts]
