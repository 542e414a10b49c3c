"""The routes of DeepStack and CodeProject.AI, as Frigate, Blue Iris and Home Assistant use them."""

from __future__ import annotations

import math
import time
from dataclasses import replace
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from yolocl.pipeline.runner import Runner
from yolocl.results.detections import Detections
from yolocl.server.forms import Form, parse_form
from yolocl.server.guard import json_response, require_key
from yolocl.server.query import fraction
from yolocl.server.service import Service

PREFIX = "/v1/vision/"

_LOWEST_CONFIDENCE = 0.005  # clients send 0 for "all", and NMS on every candidate would hold up the others
# Darknet's names for COCO's classes, and COCO's own. Frigate drops every box after one whose name it does not know.
_COCO_SPELLING = {
    "motorbike": "motorcycle",
    "aeroplane": "airplane",
    "sofa": "couch",
    "pottedplant": "potted plant",
    "diningtable": "dining table",
    "tvmonitor": "tv",
}


class DeepStack:
    def __init__(self, service: Service, key: str | None, most_predictions: int) -> None:
        self._service, self._key, self._most = service, key, most_predictions

    def routes(self) -> list[Route]:
        return [
            Route(f"{PREFIX}detection", self._detect, methods=["POST"]),
            Route(f"{PREFIX}custom/list", self._list, methods=["GET", "POST"]),
            Route(f"{PREFIX}custom/{{model}}", self._detect, methods=["POST"]),
        ]

    async def _list(self, request: Request) -> Response:
        await self._read_form(request)
        return json_response({"success": True, "models": list(self._service.models), "command": "list-custom"})

    async def _detect(self, request: Request) -> Response:
        fields = await self._read_form(request)
        start, model = time.perf_counter(), self._service.model(request.path_params.get("model"))
        detector, image, given = model.detector, fields.get("image"), fields.get("min_confidence")
        if not isinstance(image, bytes):
            raise HTTPException(400, "there is no image: send it as a file named `image`, in a multipart form")
        if given:
            thresh = max(fraction("min_confidence", given), _LOWEST_CONFIDENCE)
            detector = detector.with_options(replace(detector.options, thresh=thresh))
        found = await self._service.detect(request, image, model, detector)
        predictions = _predictions(found, detector.runner, self._most)
        milliseconds, device = round(1000 * (time.perf_counter() - start)), detector.runner.backend.device
        on_gpu = device is not None and device.kind == "gpu"
        return json_response(
            {
                "success": True,
                "predictions": predictions,
                "count": len(predictions),
                "message": f"Found {', '.join(row['label'] for row in predictions)}"
                if predictions
                else "No objects found",
                "command": "detect",
                "moduleId": "yolocl",
                "executionProvider": "GPU" if on_gpu else "CPU",
                "canUseGPU": on_gpu,
                **dict.fromkeys(("duration", "inferenceMs", "processMs", "analysisRoundTripMs"), milliseconds),
            }
        )

    async def _read_form(self, request: Request) -> Form:
        """Its fields and files, once the key has been checked."""
        body = await self._service.read_body(request)
        fields: Form = {}
        try:
            fields = parse_form(request.headers.get("content-type", ""), body)
        except ValueError as error:
            raise HTTPException(400, f"the form is malformed: {error}") from None
        finally:
            require_key(request, self._key, fields.get("api_key"))
        return fields


def _predictions(found: Detections, runner: Runner, most: int) -> list[dict[str, Any]]:
    """In whole pixels within the picture. A box that has no area there is left out."""
    spelling = _COCO_SPELLING if len(runner.names) == 80 and _COCO_SPELLING.keys() <= set(runner.names) else {}
    rows: list[dict[str, Any]] = []
    for box, confidence, _, name in found:
        left, top, right, bottom = map(_whole_pixel, box, 2 * found.image_size)
        if right > left and bottom > top:
            corners = {"x_min": left, "y_min": top, "x_max": right, "y_max": bottom}
            rows.append({"label": spelling.get(name, name), "confidence": round(confidence, 6), **corners})
            if len(rows) == most:
                break
    return rows


def _whole_pixel(place: float, side: int) -> int:
    """For so few boxes, plain Python is several times as quick as NumPy."""
    return 0 if math.isnan(place) else round(min(max(place, 0), side))
