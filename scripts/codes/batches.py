"""Training batches. Other processes generate pictures into a pool on the device, where each is reused in new ways."""

from __future__ import annotations

import itertools
import mmap
import multiprocessing
from collections import deque
from collections.abc import Iterator

import cv2
import numpy as np
import torch
from torch import Tensor

from .backgrounds import training_photographs
from .chance import Pixels
from .scenes import MOST_CODES, SIDE, scene

_CHUNK = 8  # new pictures for each step
_CHUNKS_AHEAD = 128
_POOL_CHUNKS = 4000  # 17 GB

# Shared with the forked workers, since a pipe would be too slow.
_STAGING = np.frombuffer(mmap.mmap(-1, _CHUNKS_AHEAD * _CHUNK * SIDE * SIDE * 3), np.uint8)
_STAGING = _STAGING.reshape(_CHUNKS_AHEAD, _CHUNK, SIDE, SIDE, 3)


def batches(seed: int, steps: int, size: int, workers: int, device: torch.device) -> Iterator[tuple[Tensor, Tensor]]:
    """Inputs and their labels, which are the same for any number of workers. Call it before CUDA is first used."""
    cv2.setNumThreads(0)
    training_photographs()
    chunks = _chunks(seed, workers)
    return _draw(itertools.chain([next(chunks)], chunks), steps, size, device)


def _chunks(seed: int, workers: int) -> Iterator[tuple[Pixels, Pixels]]:
    with multiprocessing.get_context("fork").Pool(workers) as pool:
        ordered = deque(pool.apply_async(_generate, (seed, number)) for number in range(_CHUNKS_AHEAD))
        for number in itertools.count():
            labels = ordered.popleft().get()
            yield _STAGING[number % _CHUNKS_AHEAD], labels
            ordered.append(pool.apply_async(_generate, (seed, number + _CHUNKS_AHEAD)))


def _generate(seed: int, number: int) -> Pixels:
    labels = np.zeros((_CHUNK, MOST_CODES, 5), np.float32)
    for offset in range(_CHUNK):
        one = scene(seed, number * _CHUNK + offset, training_photographs())
        _STAGING[number % _CHUNKS_AHEAD, offset] = one.pixels[..., ::-1]
        labels[offset, : len(one.labels)] = one.labels
    return labels


def _draw(
    chunks: Iterator[tuple[Pixels, Pixels]], steps: int, size: int, device: torch.device
) -> Iterator[tuple[Tensor, Tensor]]:
    capacity = min(_POOL_CHUNKS, size + steps) * _CHUNK
    pictures = torch.empty((capacity, SIDE, SIDE, 3), dtype=torch.uint8, device=device)
    labels = torch.empty((capacity, MOST_CODES, 5), device=device)
    for number, chunk in enumerate(itertools.islice(chunks, size + steps)):
        start = number * _CHUNK % capacity
        for pool, array in zip((pictures, labels), chunk, strict=True):
            fresh = torch.from_numpy(array)
            pool[start : start + _CHUNK].copy_(fresh.pin_memory() if pool.is_cuda else fresh, non_blocking=True)
        if number >= size:  # by now, there are pictures for several batches
            chosen = torch.randint(min((number + 1) * _CHUNK, capacity), (size,), device=device)
            turned, turned_labels = _turn(pictures[chosen], labels[chosen])
            yield _recolour(turned), turned_labels


def _turn(pictures: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Transposes and flips in place, so that each eighth of the batch lies in another way."""
    for way, (part, rows) in enumerate(zip(pictures.chunk(8), labels.chunk(8), strict=True)):
        if way & 4:
            part.copy_(part.transpose(1, 2).clone())
            rows[..., 1:] = rows[..., 1:].unflatten(-1, (2, 2)).flip(-1).flatten(-2)
        for bit, axis in ((1, 2), (2, 1)):  # x, then y
            if way & bit:
                part.copy_(part.flip(axis))
                rows[..., bit] = 1 - rows[..., bit]
    return pictures, labels


def _recolour(pictures: Tensor) -> Tensor:
    """From uint8 NHWC to the network's input, with another gamma, tint and brightness."""

    def spread(deviation: float, channels: int = 1) -> Tensor:
        return deviation * torch.randn(len(pictures), channels, 1, 1, device=pictures.device)

    x = (pictures.permute(0, 3, 1, 2) / 255).pow_(spread(0.22).exp())
    return x.mul_((spread(0.15) + spread(0.07, 3)).exp()).add_(spread(0.04)).clamp_(0, 1)
