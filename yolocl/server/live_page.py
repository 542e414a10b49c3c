"""The routes of `webcam --serve`. A viewer gets a picture when it is ready for one, so a slow one only sees fewer."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from functools import partial

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from yolocl.live.feed import Feed, LiveResult
from yolocl.live.journal import Journal
from yolocl.server.guard import Guarded, json_response, page_routes
from yolocl.server.hosting import Address

_PICTURE_WAIT_SECONDS = 1.0
_BOUNDARY = b"--frame\r\n"


class LivePage:
    def __init__(self, feeds: Sequence[Feed], journal: Journal, key: str | None) -> None:
        self._feeds, self._journal, self._key = feeds, journal, key
        self._by_name = {feed.name: feed for feed in feeds} | {str(number): feed for number, feed in enumerate(feeds)}

    def app(self, address: Address) -> Guarded:
        routes = [
            Route("/status.json", self._status),
            Route("/cameras/{camera}.jpg", self._picture),
            Route("/cameras/{camera}.mjpg", self._stream),
        ]
        return Guarded([*routes, *page_routes("live")], address, self._key)

    async def _status(self, request: Request) -> Response:
        return json_response({"cameras": list(map(_describe, self._feeds)), "events": self._journal.recent})

    async def _picture(self, request: Request) -> Response:
        after = request.query_params.get("after", "")
        result = await _result_after(self._feed(request), int(after) if after.isdecimal() and len(after) < 16 else -1)
        if result is None:
            return Response(status_code=204)
        jpeg = await run_in_threadpool(result.jpeg)
        return Response(jpeg, headers={"X-Frame": str(result.captured.number)}, media_type="image/jpeg")

    async def _stream(self, request: Request) -> Response:
        feed = self._feed(request)

        async def parts() -> AsyncIterator[bytes]:
            number = -1
            yield _BOUNDARY
            while request.method == "GET":
                if result := await _result_after(feed, number):
                    number, jpeg = result.captured.number, await run_in_threadpool(result.jpeg)
                    # A browser shows a part only once it sees the next boundary.
                    yield b"Content-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n%s" % (
                        len(jpeg),
                        jpeg,
                        _BOUNDARY,
                    )

        return StreamingResponse(parts(), media_type="multipart/x-mixed-replace; boundary=frame")

    def _feed(self, request: Request) -> Feed:
        if feed := self._by_name.get(request.path_params["camera"]):
            return feed
        raise HTTPException(404, "there is no such camera; give its name, or its number from 0")


async def _result_after(feed: Feed, number: int) -> LiveResult | None:
    """As the Feed's own, without holding a thread."""
    fresh = asyncio.Event()
    with feed.notifying(partial(asyncio.get_running_loop().call_soon_threadsafe, fresh.set)):
        if not feed.result_after(number, 0):
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(fresh.wait(), _PICTURE_WAIT_SECONDS)
    return feed.result_after(number, 0)


def _describe(feed: Feed) -> dict[str, object]:
    result = feed.result if feed.connected else None
    ended = feed.result and not feed.connected
    return {
        "name": feed.name,
        "source": feed.camera.label,
        "state": "down"
        if feed.problem
        else "live"
        if result
        else "ended"
        if ended
        else "connecting"
        if feed.scene
        else "loading",
        "problem": feed.problem,
        "connected": feed.connected,
        "fps": round(result.fps, 1) if result else 0.0,
        "delay_ms": round(result.delay_ms, 1) if result else None,
        "counts": dict(Counter(result.found.names).most_common()) if result else {},
        "lines": {},
        "zones": {},
        **feed.scene_state.totals,
    }
