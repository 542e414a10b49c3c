"""Groups images into batches, and chooses a batch's size."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from yolocl.engine.interface import Backend
from yolocl.engine.kernel_backend import KernelBackend
from yolocl.errors import DeviceError
from yolocl.graph.cost import flops
from yolocl.graph.network import Network
from yolocl.pipeline.placing import PlacedImage

Answer = TypeVar("Answer")

BATCH_BYTES = 1 << 27  # a batch of frames is sent once it is this large, full or not

_USUAL_BATCHES = (16, 8, 4, 2)  # beyond 16, no GPU gains as much as the host loses in memory and delay
_FLOPS_FOR_EACH_UNIT = 8e9  # in a batch: so much fills a compute unit, and takes it well under a second
_MEMORY_MARGIN = 4  # a batch this many times as large must fit too, since others may share the device


def suited_batch(backend: Backend, network: Network) -> int:
    """For a job of many pictures. Only a GPU gains from a batch, and the user's own tuning says which to use."""
    if not isinstance(backend, KernelBackend) or backend.device.kind != "gpu" or not backend.context.compiles:
        return 1
    work = sum(flops(network, layer) for layer in network.layers)
    usual = [n for n in _USUAL_BATCHES if n * work <= _FLOPS_FOR_EACH_UNIT * backend.device.compute_units]
    for batch in sorted(backend.tuning.own_batches(), reverse=True) or usual:
        try:
            backend.accept(network, _MEMORY_MARGIN * batch)
        except DeviceError:
            continue
        return batch
    return 1


def in_batches(images: Iterable[PlacedImage], size: int, *, lasting: bool) -> Iterator[list[PlacedImage]]:
    """The images before a bad one come out before its error.

    Unless they are `lasting`, those that wait for the next are copied: a generator may refill one array for each.
    """
    batch: list[PlacedImage] = []
    held = 0
    try:
        for image in images:
            held += image.frame.pixels.nbytes
            full = len(batch) + 1 == size or held >= BATCH_BYTES
            batch.append(image if lasting or full else image.copy())
            if full:
                yield batch
                batch, held = [], 0
    except Exception:
        if batch:
            yield batch
        raise
    if batch:
        yield batch


def one_ahead(started: Iterator[Callable[[], list[Answer]]]) -> Iterator[Answer]:
    """Each item of `started` sends a batch, and is the call that waits for it. A batch that was sent is never lost."""
    waiting = next(started, None)
    while waiting:
        try:
            following = next(started, None)
        except Exception:
            yield from waiting()
            raise
        yield from waiting()
        waiting = following
