"""The conformance cases: what Darknet computes for tiny cfgs, stock networks and trained models.

The `layers` cases are in this folder. The `networks` and `real` cases hold other people's files, so they are read from
$YOLOCL_CONFORMANCE or ../shared/conformance, and their tests are skipped where neither exists.
"""

import json
import os
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pytest

from tests.support import synth
from yolocl.errors import YoloclWarning
from yolocl.formats.darknet.cfg import read_cfg
from yolocl.formats.darknet.weights import read_weights
from yolocl.graph.layers import YoloV1
from yolocl.graph.resize import letterbox_placement
from yolocl.results.nms import suppress

REPOSITORY = Path(__file__).resolve().parents[2]
LAYERS = Path(__file__).resolve().parent / "layers"
SHARED = Path(os.environ.get("YOLOCL_CONFORMANCE") or REPOSITORY.parent / "shared" / "conformance")
ABSENT = "the conformance data is absent: set YOLOCL_CONFORMANCE to its folder"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason=ABSENT)


@dataclass(frozen=True)
class Case:
    path: Path

    @cached_property
    def spec(self):
        """The case's JSON."""
        return json.loads(self.path.read_text(encoding="utf-8"))

    @property
    def name(self):
        return self.path.stem

    @property
    def cfg_path(self):
        return self.path.parent / self.spec["cfg"]

    @property
    def size(self):
        """The (width, height) to run at, in place of the cfg's."""
        _, height, width = self.spec["input"]["shape"]
        return width, height

    def weights_path(self, folder):
        """The trained weights, or synthetic ones written into `folder`. These reach 527 MiB: delete them after use."""
        if "file" in self.spec["weights"]:
            return self.path.parent / self.spec["weights"]["file"]
        path = Path(folder) / f"{self.name}.weights"
        synth.write_weights(self.spec, path)
        return path

    def load(self, folder):
        """The network and its weights. Nothing is left in `folder`."""
        with warnings.catch_warnings():
            if self.name.startswith("cfg_"):  # these hold slips on purpose
                warnings.simplefilter("ignore", YoloclWarning)
            cfg = read_cfg(self.cfg_path, self.size)
        path = self.weights_path(folder)
        weights = read_weights(path, cfg)
        if "file" not in self.spec["weights"]:
            path.unlink()
        return cfg.network, weights

    def input(self):
        """The synthetic [C, H, W] input."""
        return synth.make_input(self.spec)

    def output_layers(self, heads=True):
        """The layers with a recorded output. `heads=False` leaves out the heads' own buffers."""
        return [output["layer"] for output in self.spec["outputs"] if heads or output["role"] != "head"]

    def check_outputs(self, got):
        """`got` maps some of `output_layers` to their outputs for one image."""
        assert got
        outputs = {output["layer"]: output for output in self.spec["outputs"]}
        with np.load(self.path.parent / self.spec["expected"]) as want:
            for layer, tensor in got.items():
                error = synth.error(outputs[layer], tensor, want[outputs[layer]["key"]])
                assert error <= self.spec["tolerance"]["tensor"], f"{self.name}: layer {layer} is off by {error:.2g}"

    def check_rows(self, detections, rows):
        """`rows` of [class, score, x, y, width, height] must pair off with those of one of spec["detections"]."""
        tolerance = self.spec["tolerance"]
        box_tolerance = np.inf if detections["tie"] else tolerance["box"]
        extra, missing = pair_off(rows, detections["rows"], tolerance["score"], box_tolerance)
        settings = {key: value for key, value in detections.items() if key != "rows"}
        assert not extra and not missing, f"{self.name} {settings}: extra {extra[:3]}, missing {missing[:3]}"


def cases(folder):
    """The cases of "layers", "networks" or "real" as pytest parameters, or one skipped parameter without the data."""
    paths = sorted((LAYERS if folder == "layers" else SHARED / folder).glob("*.json"))
    found = [pytest.param(Case(path), id=path.stem) for path in paths]
    return found or [pytest.param(None, id=folder, marks=pytest.mark.skip(reason=ABSENT))]


def pair_off(got, want, score_tolerance, box_tolerance):
    """Matches rows one to one, in any order. Returns the rows of `got` and of `want` that are left over."""
    got, want = (np.asarray(rows, np.float64).reshape(-1, 6) for rows in (got, want))
    partner = {}  # a row of `got` -> a row of `want`

    def fits(row):
        close = np.abs(got[:, 2:] - row[2:]) <= box_tolerance * np.maximum(1, np.abs(row[2:]))
        return np.flatnonzero((got[:, 0] == row[0]) & (np.abs(got[:, 1] - row[1]) <= score_tolerance) & close.all(1))

    def assign(wanted, tried):
        for index in fits(want[wanted]).tolist():
            if index not in tried:
                tried.add(index)
                if index not in partner or assign(partner[index], tried):
                    partner[index] = wanted
                    return True
        return False

    missing = [want[index].tolist() for index in range(len(want)) if not assign(index, set())]
    return [row.tolist() for index, row in enumerate(got) if index not in partner], missing


def rows_of_candidates(network, candidates, detections):
    """Takes one image's CANDIDATE rows through the letterbox correction and NMS that `detections` asks for."""
    candidates = candidates[np.argsort(-candidates["score"], kind="stable")]
    boxes = candidates["box"].astype(np.float64)
    if detections["letterbox"] and not isinstance(network.heads[-1], YoloV1):
        net = np.array([network.input_shape.width, network.input_shape.height])
        inner = np.array(letterbox_placement(*detections["image_size"], *net)[2:])
        boxes = np.hstack([(boxes[:, :2] * net - (net - inner) / 2) / inner, boxes[:, 2:] * net / inner])
    rows = np.column_stack([candidates["class_id"], candidates["score"], boxes])
    if detections["nms"] == "none":
        return rows
    settings = detections["nms_thresh"], detections["nms"], detections["beta"]
    return rows[suppress(boxes, candidates["score"], candidates["class_id"], *settings)]


def rows_of_pixels(xyxy, confidence, class_id, image_size):
    """Rows from boxes given by their corners, in pixels of an image of (width, height)."""
    corners = np.asarray(xyxy, np.float64).reshape(-1, 2, 2) / image_size
    return np.column_stack([class_id, confidence, corners.mean(axis=1), corners[:, 1] - corners[:, 0]])
