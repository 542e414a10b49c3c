"""Brings a batch from the host into the network's input tensor."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from yolocl.engine.common_kernels import CommonKernels
from yolocl.engine.interface import Batch
from yolocl.graph.resize import Placement
from yolocl.graph.yuv import YuvFrame, YuvLayout
from yolocl.runtime.launch import Launch
from yolocl.runtime.structs import Struct
from yolocl.runtime.transfer import Staging
from yolocl.util.limits import IMAGE_CHANNELS
from yolocl.util.opencv import opencv
from yolocl.util.resources import cores_for_this_call

_FRAME_LAYOUT = Struct("common/frames.cl", "FrameLayout")
_DATA_ARGUMENT = 2
_LARGE_FRAME = 100_000  # pixels
_MOST_PADDING = 256  # bytes, after the pieces of one frame
_MOST_RESERVED = 1 << 27  # bytes, for frames that later batches may bring


class Upload:
    """A batch on the device, as the host gave it. It stays there, so the network can run on it again."""

    def __init__(self, kernels: CommonKernels, copies: cl.CommandQueue) -> None:
        self.kernels = kernels
        self.images = 0
        self._staging = Staging(kernels.workspace.context, copies)
        self.holds_frames = False
        self._pinned = not kernels.workspace.context.device.shares_host_memory

    def send(self, batch: Batch) -> None:
        self.images, self.holds_frames = len(batch), not isinstance(batch, np.ndarray)
        if isinstance(batch, np.ndarray):
            self._staging.send([batch])
        else:
            first, workspace = batch[0].pixels, self.kernels.workspace
            alone = len(batch) == 1 and cores_for_this_call() > 1 and isinstance(first, np.ndarray)
            as_rgb = self._pinned and alone and first.shape[2] == 3 and first.nbytes >= 3 * _LARGE_FRAME
            forms, pieces = [], []
            for pixels, placement in batch:
                forms.append((pixels.layout if isinstance(pixels, YuvFrame) else pixels.shape, placement))
                pieces += pixels.planes if isinstance(pixels, YuvFrame) else [pixels]
            reserve = min(workspace.batch * (first.nbytes + _FRAME_LAYOUT.size + _MOST_PADDING), _MOST_RESERVED)
            pieces.insert(0, _table_for(tuple(forms), as_rgb))
            self._staging.send(pieces, _write_as_rgb if as_rgb else None, reserve)

    @contextmanager
    def running(self, batch: Batch, queue: cl.CommandQueue) -> Iterator[None]:
        """Send and enqueue a batch that stays unchanged within the block. PoCL reads a tensor where it lies."""
        context = self.kernels.workspace.context
        on_pocl = context.device.kind == "cpu" and "Portable" in context.device.platform
        if not on_pocl or not isinstance(batch, np.ndarray):
            self.send(batch)
            self.enqueue(queue)
            yield
            return
        kernel, flags = self._from_nchw.kernel, cl.mem_flags.READ_ONLY | cl.mem_flags.USE_HOST_PTR
        kernel.set(_DATA_ARGUMENT, cl.Buffer(context.handle, flags, hostbuf=batch))
        try:
            self._from_nchw.enqueue(queue, len(batch))
            yield
        finally:
            queue.finish()
            kernel.set(_DATA_ARGUMENT, self._staging.buffer)  # lets go of the caller's array

    def enqueue(self, queue: cl.CommandQueue, reader: Launch | None = None) -> None:
        """Fill the input tensor, or hand the batch to another kernel that reads it as the resize kernel does."""
        reader = reader or (self._resize if self.holds_frames else self._from_nchw)
        reader.kernel.set(_DATA_ARGUMENT, self._staging.buffer)
        reader.enqueue(queue, self.images, self._staging.arrival)

    def readers(self) -> list[Launch]:
        """Every kernel that `enqueue` may choose."""
        takes_frames = self.kernels.workspace.plan.input.shape.channels in IMAGE_CHANNELS
        return [self._from_nchw, self._resize] if takes_frames else [self._from_nchw]

    @cached_property
    def _from_nchw(self) -> Launch:
        tensor = self.kernels.workspace.plan.input
        return self.kernels.bind("transfer", "from_nchw", self.kernels.items(tensor, tensor.span // 4), tensor)

    @cached_property
    def _resize(self) -> Launch:
        tensor = self.kernels.workspace.plan.input
        macros = {"VEC": 4, "CHANNELS": tensor.shape.channels}
        return self.kernels.bind("resize", "resize", self.kernels.items(tensor, 1), tensor, macros=macros)


def _write_as_rgb(to: NDArray[Any], piece: NDArray[Any]) -> None:
    """For a lone frame, which one core copies slower than a small network runs. OpenCV's conversion uses all cores."""
    if piece.ndim == 3:
        cv2 = opencv()
        cv2.cvtColor(piece, cv2.COLOR_BGR2RGB, to)
    else:
        to[...] = piece


@lru_cache(maxsize=16)
def _table_for(frames: tuple[tuple[YuvLayout | tuple[int, ...], Placement], ...], as_rgb: bool) -> NDArray[Any]:
    """The resize kernel's FrameLayout structs, from each frame's layout or shape."""
    sizes = [len(frames) * _FRAME_LAYOUT.size]
    for form, _ in frames:
        sizes += form.plane_sizes if isinstance(form, YuvLayout) else [math.prod(form)]
    starts, rows = iter(Staging.offsets(sizes)[1:]), []
    for form, to in frames:
        height, width = form[:2]
        row: dict[str, Any] = {**_FRAME_LAYOUT.zeros, **to._asdict()}
        row |= {"start": next(starts), "source_width": width, "source_height": height, "rgb": as_rgb}
        row |= {"step_x": _step(width, to.width), "step_y": _step(height, to.height)}
        if isinstance(form, YuvLayout):
            row |= {"u_start": next(starts), "v_start": next(starts), **form.matrix._asdict()}
            row |= {"luma_pitch": form.luma_pitch, "chroma_pitch": form.chroma_pitch}
        rows.append(row)
    return _FRAME_LAYOUT.pack_array(rows)


def _step(source: int, resized: int) -> float:
    """Source pixels from one resized pixel to the next, in float32 as Darknet has it."""
    return float(np.float32(source - 1) / np.float32(resized - 1)) if resized > 1 else 0.0
