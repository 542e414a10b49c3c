"""Decodes and thresholds boxes on the device, and fetches those that pass."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from yolocl.engine.common_kernels import CommonKernels
from yolocl.errors import InputError
from yolocl.graph.candidates import CANDIDATE
from yolocl.graph.layers import Head, Region, Tree, Yolo, YoloV1
from yolocl.graph.network import Network
from yolocl.plan.stages import Tensor
from yolocl.runtime.launch import Launch
from yolocl.runtime.structs import Struct
from yolocl.runtime.transfer import pinned_bytes
from yolocl.util.resources import cores_for_this_call

OVERFLOWED = -1  # the class of a candidate that only says that its box's values were not finite

_HEAD = Struct("common/decode.cl", "Head")
_CORNERS = {"center": 0.0, "left_top": 0.5, "right_bottom": -0.5}
_FOUND, _CAPACITY, _THRESH, _TURN = range(6, 10)  # the kernel's last arguments
_POLL_SECONDS, _LEAST_BATCH_TO_POLL = 0.001, 8
_USUAL_CANDIDATES = 255  # of one image: so many come back together with their count
_MAX_CANDIDATES = 1 << 25  # of one batch: a gigabyte


def bind_decoder(kernels: CommonKernels, network: Network, inputs: Mapping[int, Tensor]) -> Launch:
    """The decoding kernel for the network's heads, whose inputs are found by layer in `inputs`."""
    rows = []
    anchors: list[Any] = [(0, 0)]
    trees = [0]
    boxes = 0
    for head in network.heads:
        tensor = inputs[head.inputs[0]]
        row: dict[str, Any] = {**_HEAD.zeros, **_settings(head)}
        row |= {"source": kernels.workspace.tensor_fields(tensor), "first_box": boxes, "classes": head.classes}
        if isinstance(head, Yolo | Region):
            _, height, width = network.input_shape if isinstance(head, Yolo) else tensor.shape
            row["anchors"], row["boxes_per_cell"] = len(anchors), len(head.anchors)
            anchors += [(w / width, h / height) for w, h in head.anchors]
        if isinstance(head, Region) and head.tree:
            row["tree"], row["runs"] = len(trees), len(head.tree.sibling_runs)
            trees += _tree_table(head.tree)
        boxes += row["boxes_per_cell"] * (head.side**2 if isinstance(head, YoloV1) else tensor.shape.pixels)
        rows.append(row)
    upload = kernels.workspace.context.upload
    tables = upload(np.array(anchors, np.float32)), upload(np.array(trees, np.int32))
    per_item = 64 if kernels.group_size == 1 else 1
    macros = {"BOXES_PER_ITEM": per_item}
    return kernels.bind(
        "decode",
        "decode",
        -(-boxes // per_item),
        upload(_HEAD.pack_array(rows)),
        len(rows),
        boxes,
        *tables,
        macros=macros,
    )


def _settings(head: Head) -> dict[str, Any]:
    if isinstance(head, Yolo):
        return {
            "kind": "GAUSSIAN_YOLO" if head.gaussian else "YOLO",
            "box_fields": 9 if head.gaussian else 5,
            "has_sigmoid": head.new_coords,
            "squared": head.new_coords,
            "scale_xy": head.scale_xy,
            "corner": _CORNERS[head.point],
        }
    if isinstance(head, Region):
        return {"kind": "REGION", "box_fields": head.coords + 1, "softmax": head.softmax, "scale_xy": 1}
    assert isinstance(head, YoloV1)
    grid = {"side": head.side, "boxes_per_cell": head.boxes}
    return {"kind": "DETECTION", "squared": head.sqrt, "softmax": head.softmax, **grid}


def _tree_table(tree: Tree) -> list[int]:
    runs = tree.sibling_runs
    table = [*(start for start, _ in runs), len(tree.parents)]
    for run, (start, stop) in enumerate(runs):
        table += [run, tree.parents[start]] * (stop - start)
    return table


class CandidateList:
    """The device's list of candidates for one batch. Row 0 holds the counters."""

    def __init__(self, kernels: CommonKernels) -> None:
        self._workspace = workspace = kernels.workspace
        self._capacity = _USUAL_CANDIDATES * workspace.batch
        size = (self._capacity + 1) * CANDIDATE.itemsize
        self._buffer = workspace.zeros(size)
        self._first_rows = pinned_bytes(workspace.context, workspace.queue, size)
        self._counters = self._first_rows[:8].view(np.uint32)
        self._turn = 0
        # NVIDIA's driver spins while it waits, on a core that a job needs. A lone picture cannot afford to sleep.
        self._polls = bool(workspace.context.device.compute_capability) and workspace.batch >= _LEAST_BATCH_TO_POLL
        self._arrival: cl.Event | None = None

    def enqueue(self, decoder: Launch, images: int, thresh: float) -> None:
        queue, turn = self._workspace.queue, 1 - self._turn
        for index, value in ((_FOUND, self._buffer), (_CAPACITY, self._capacity), (_THRESH, thresh), (_TURN, turn)):
            decoder.kernel.set(index, value)
        decoder.enqueue(queue, images)
        self._turn = turn
        self._arrival = cl.enqueue_copy(queue, self._first_rows, self._buffer, is_blocking=False)
        queue.flush()

    def collect(self) -> NDArray[Any] | None:
        """Wait for the candidates. None means that they did not fit, and that now there is room for them."""
        assert self._arrival is not None
        if self._polls and cores_for_this_call() == 1:
            while self._arrival.command_execution_status > cl.command_execution_status.COMPLETE:
                time.sleep(_POLL_SECONDS)
        self._arrival.wait()
        count = int(self._counters[self._turn])
        size = count * CANDIDATE.itemsize
        if count > _MAX_CANDIDATES:
            raise InputError(f"{count:,} boxes pass this threshold, and the limit is {_MAX_CANDIDATES:,}. Raise it.")
        if count > self._capacity:
            self._capacity = count + count // 4
            self._buffer = self._workspace.zeros((self._capacity + 1) * CANDIDATE.itemsize)
            return None
        if size < len(self._first_rows):
            return self._first_rows[CANDIDATE.itemsize :][:size].copy().view(CANDIDATE)
        rows = np.empty(count, CANDIDATE)
        cl.enqueue_copy(self._workspace.queue, rows, self._buffer, src_offset=CANDIDATE.itemsize)
        return rows
