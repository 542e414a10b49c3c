"""The routes of `serve`."""

from __future__ import annotations

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from yolocl.server import deepstack
from yolocl.server.guard import Guarded, json_response, page_routes
from yolocl.server.hosting import Address
from yolocl.server.query import with_query
from yolocl.server.service import Service

_MANY_BOXES = 200  # from which on their JSON is made in a thread, while other requests go on


def detection_app(service: Service, key: str | None, most_predictions: int, address: Address) -> ASGIApp:
    """Beyond loopback any Host is accepted, since clients in containers use names of their own."""

    async def detect(request: Request) -> Response:
        model = service.model(request.query_params.get("model"))
        detector = with_query(model.detector, request.query_params)
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise HTTPException(400, f"send the image itself as the body; a form goes to {deepstack.PREFIX}detection")
        found = await service.detect(request, await service.read_body(request), model, detector)

        def answer() -> Response:
            return json_response(found.to_dict())

        return answer() if len(found) < _MANY_BOXES else await run_in_threadpool(answer)

    routes = [
        *deepstack.DeepStack(service, key, most_predictions).routes(),
        Route("/detect", detect, methods=["POST"]),
        Route("/metrics", service.metrics.report),
        *page_routes("drop"),
    ]
    app = Guarded(routes, address if address.loopback else None, key, deepstack.PREFIX, service.problem)
    return service.metrics.counting(app)
