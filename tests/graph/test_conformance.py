"""The reference gives what Darknet gives."""

import functools

import numpy as np
import pytest

from tests.support.conformance import SHARED, cases, needs_shared, pair_off, rows_of_candidates
from yolocl.graph import reference
from yolocl.graph.decode import decode
from yolocl.graph.layers import Region
from yolocl.graph.resize import letterbox, resize

pytestmark = pytest.mark.filterwarnings("error")


def test_all_layer_cases_are_present():
    assert len(cases("layers")) == 90


@pytest.mark.parametrize("case", cases("layers") + cases("networks"))
def test_synthetic_case(case, tmp_path):
    network, weights = case.load(tmp_path)
    layers = sorted({*case.output_layers(), *network.outputs})
    got = dict(zip(layers, reference.run(network, weights, case.input()[None], layers), strict=True))

    case.check_outputs({layer: got[layer][0] for layer in case.output_layers()})
    for output in case.spec["outputs"]:
        layer = network.layers[output["layer"]]
        assert isinstance(layer, Region) or list(layer.shape) == output["shape"]
    for detections in case.spec["detections"]:
        candidates = decode(network, [got[layer] for layer in network.outputs], detections["thresh"])
        case.check_rows(detections, rows_of_candidates(network, candidates, detections))
        if detections["cfg_nms"]:
            assert network.heads[-1].nms_kind == detections["nms"]


@pytest.mark.parametrize("case", [case for case in cases("real") if case.id != "yolov4-tiny"])  # it has no weights here
def test_trained_model(case, tmp_path):
    cv2 = pytest.importorskip("cv2")
    network, weights = case.load(tmp_path)

    @functools.cache
    def head_inputs(image, letterboxed):
        rgb = cv2.imread(str(case.path.parent / image))[:, :, ::-1].transpose(2, 0, 1) / np.float32(255)
        x = (letterbox if letterboxed else resize)(rgb, *case.size)
        return reference.run(network, weights, x[None], network.outputs)

    case.check_outputs(dict(zip(network.outputs, head_inputs(case.spec["input"]["image"], False), strict=True)))
    for detections in case.spec["detections"]:
        candidates = decode(network, head_inputs(detections["image"], detections["letterbox"]), detections["thresh"])
        case.check_rows(detections, rows_of_candidates(network, candidates, detections))


@needs_shared
@pytest.mark.parametrize(
    "name", ["stretch_down", "stretch_up", "stretch_dark_last_row", "letterbox_wide", "letterbox_tall"]
)
def test_resize_case(name):
    with np.load(SHARED / "real" / "resize.npz") as pairs:
        source, want = pairs[f"{name}_in"], pairs[f"{name}_out"]
    fit = resize if name.startswith("stretch") else letterbox
    np.testing.assert_allclose(fit(source, want.shape[2], want.shape[1]), want, rtol=0, atol=1e-5)


def test_pairing_is_one_to_one_and_not_merely_greedy():
    def row(score, class_id=0):
        return [class_id, score, 0.5, 0.5, 0.1, 0.1]

    assert pair_off([row(0.5), row(0.7)], [row(0.6), row(0.4)], 0.11, 1e-4) == ([], [])
    assert pair_off([row(0.5)], [row(0.5), row(0.5)], 0.01, 1e-4) == ([], [row(0.5)])
    assert pair_off([row(0.5, 1)], [row(0.5)], 0.01, 1e-4) == ([row(0.5, 1)], [row(0.5)])
