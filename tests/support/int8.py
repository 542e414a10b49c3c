"""int8 for any network."""

from dataclasses import replace

from yolocl.graph import reference
from yolocl.quantization.scales import Quantization
from yolocl.quantization.statistics import Statistics


def calibrated(network, weights, images, version=2, float_layers=()):
    statistics = Statistics(network, weights, len(images))
    for image in images[:, None]:
        statistics.add(image, reference.run(statistics.network, statistics.weights, image, statistics.wanted))
    calibration = replace(statistics.calibration(), version=version, float_layers=frozenset(float_layers))
    return Quantization(network, weights, calibration if version > 1 else replace(calibration, means={}))
