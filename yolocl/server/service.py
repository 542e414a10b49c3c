"""The models behind `serve`, and the limits that keep one request from harming others."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from yolocl.errors import InputError
from yolocl.media.headers import find_format
from yolocl.media.images import Pixels, decode_image, encode_image
from yolocl.pipeline.detector import Detector
from yolocl.pipeline.tiling import plan_views
from yolocl.results.detections import Detections
from yolocl.server.batcher import Batcher
from yolocl.server.metrics import Metrics

if sys.version_info >= (3, 11):
    from asyncio import timeout
else:
    from async_timeout import timeout

IMAGE = "image"  # how errors and results name a request's

_MOST_TILES = 512
_CLIENT_GONE = 499  # as nginx counts it
_TRY_AGAIN = {"Retry-After": "1"}


class RequestLimits(NamedTuple):
    bytes: int
    pixels: int
    seconds: float  # for the upload, and again for the answer
    queue: int


class Service:
    """Only the server's event loop uses it. The first model is the default. It must be closed."""

    def __init__(
        self, detectors: Sequence[Detector], limits: RequestLimits, on_result: Callable[[Detections], None]
    ) -> None:
        self.metrics, self._limits, self._on_result = Metrics(), limits, on_result
        names = [detector.runner.name for detector in detectors]
        self.models = {
            name: Batcher(detector, self.metrics.batches.labels(name).observe)
            for name, detector in zip(names, detectors, strict=True)
        }
        self._queued = self._uploaded_bytes = 0
        self.metrics.queued.set_function(lambda: self._queued)

    def warm_up(self) -> None:
        """A full batch, and then a lone JPEG, which also loads the decoder."""
        jpeg = encode_image(np.zeros((64, 64, 3), np.uint8), ".jpg")
        for model in self.models.values():
            model.detector.warm_up()
            model.detector.detect([jpeg])

    def model(self, name: str | None) -> Batcher:
        if model := self.models.get(next(iter(self.models)) if name is None else name):
            return model
        raise HTTPException(404, f"there is no model {name!r}; this server has {', '.join(self.models)}")

    def problem(self) -> str | None:
        return next((model.problem for model in self.models.values() if model.problem), None)

    async def read_body(self, request: Request) -> bytes:
        self._check_queue()
        self._check_bytes(int(request.headers.get("content-length", 0)))
        try:
            async with timeout(self._limits.seconds):
                return await self._gather(request)
        except asyncio.TimeoutError:
            cause = f"the request did not arrive within {self._limits.seconds:g} s (--timeout)"
            raise HTTPException(408, cause, {"Connection": "close"}) from None
        except ClientDisconnect:
            raise HTTPException(_CLIENT_GONE, "the client has gone") from None

    async def detect(self, request: Request, image: bytes, model: Batcher, detector: Detector) -> Detections:
        """The body must have been read. The work is dropped if the client hangs up first, as Frigate does when late."""
        self._check_queue()
        outcome = asyncio.wrap_future(model.submit(partial(self._decode, image, detector), detector))
        hung_up = asyncio.ensure_future(request.receive())
        hung_up.add_done_callback(lambda _: outcome.cancel())
        self._queued += 1
        try:
            async with timeout(self._limits.seconds):
                found = replace(await outcome, source=IMAGE)
        except asyncio.TimeoutError:
            cause = f"there was no result within {self._limits.seconds:g} s (--timeout)"
            raise HTTPException(503, cause, _TRY_AGAIN) from None
        except asyncio.CancelledError:
            if not hung_up.done():
                raise
            raise HTTPException(_CLIENT_GONE, "the client has gone") from None
        except InputError as error:
            raise HTTPException(400, str(error)) from None
        finally:
            self._queued -= 1
            outcome.cancel()
            hung_up.cancel()
        self.metrics.count_boxes(found)
        self._on_result(found)
        return found

    def close(self) -> None:
        for model in self.models.values():
            model.close()

    async def _gather(self, request: Request) -> bytes:
        """Slow uploads take no place in the queue, but together they may hold no more than a full one."""
        chunks, size = [], 0
        try:
            async for chunk in request.stream():
                chunks.append(chunk)
                size, self._uploaded_bytes = size + len(chunk), self._uploaded_bytes + len(chunk)
                self._check_bytes(size)
                if self._uploaded_bytes > self._limits.queue * self._limits.bytes:
                    raise HTTPException(503, "the server is busy with other uploads (--queue)", _TRY_AGAIN)
            return b"".join(chunks)
        finally:
            self._uploaded_bytes -= size

    def _check_queue(self) -> None:
        if self._queued >= self._limits.queue:
            raise HTTPException(503, f"the server is busy: {self._queued} requests are waiting (--queue)", _TRY_AGAIN)

    def _check_bytes(self, size: int) -> None:
        if size > self._limits.bytes:
            raise HTTPException(413, f"the request is over the limit of {self._limits.bytes:,} bytes (--max-bytes)")

    def _decode(self, image: bytes, detector: Detector) -> Pixels:
        """The size is checked from the header alone, since a small file can hold a vast picture."""
        width, height = size = _stated_size(image)
        if width * height > self._limits.pixels:
            raise HTTPException(
                413, f"{width}x{height} is over the limit of {self._limits.pixels:,} pixels (--max-pixels)"
            )
        if detector.tile and (tiles := len(plan_views(size, detector.tile))) > _MOST_TILES:
            raise HTTPException(413, f"{tiles:,} tiles are over the limit of {_MOST_TILES}; give a larger tile")
        return decode_image(image, IMAGE, detector.runner.image_channels())


def _stated_size(image: bytes) -> tuple[int, int]:
    """Zeros if there is no sound header. Decoding will then say what is wrong."""
    with suppress(Exception):
        if format_ := find_format(image):
            header = format_.read_header(image)
            return header.width, header.height
    return 0, 0
