"""`/metrics`, for Prometheus."""

from __future__ import annotations

import asyncio
import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.exposition import choose_encoder
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from yolocl.results.detections import Detections

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64)


class Metrics:
    """No label is text from a client, so their number is bounded. Counting waits until the answer has gone."""

    def __init__(self) -> None:
        self._registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.requests = Counter("yolocl_requests", "Requests, by their answer's status", ["status"], registry=own)
        self.seconds = Histogram(
            "yolocl_request_seconds", "From a POST's headers to its answer", buckets=_SECONDS, registry=own
        )
        self.batches = Histogram(
            "yolocl_batch_size", "Images run at once", ["model"], buckets=_BATCH_SIZES, registry=own
        )
        self.detections = Counter("yolocl_detections", "Boxes found", ["model"], registry=own)
        self.queued = Gauge("yolocl_queued_requests", "Images that are waiting or running", registry=own)

    async def report(self, request: Request) -> Response:
        encode, kind = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self._registry), media_type=kind)

    def count_boxes(self, found: Detections) -> None:
        asyncio.get_running_loop().call_soon(lambda: self.detections.labels(found.model).inc(len(found)))

    def counting(self, app: ASGIApp) -> ASGIApp:
        async def counted(scope: Scope, receive: Receive, send: Send) -> None:
            start = time.perf_counter()

            def count(status: int) -> None:
                self.requests.labels(status).inc()
                if scope["method"] == "POST":
                    self.seconds.observe(time.perf_counter() - start)

            async def send_and_count(message: Message) -> None:
                if message["type"] == "http.response.start":
                    asyncio.get_running_loop().call_soon(count, message["status"])
                await send(message)

            await app(scope, receive, send_and_count)

        return counted
