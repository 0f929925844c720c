"""WHIP (RFC 9725): a POST starts a live scan, and a DELETE finishes it."""

import asyncio
from collections.abc import Callable
from http import HTTPStatus

from aiohttp import web

from ....capture.sources.live.sdp import MalformedOffer
from ....capture.sources.live.webrtc import Link
from .. import limits
from ..box import Box
from ..errors import Refusal

SDP = "application/sdp"
SIZE_HEADER = "Walksplat-Max-Size"


class WhipRoutes:
    def __init__(self, box: Box, media_addresses: Callable[[str], list[str]]) -> None:
        """`media_addresses` gives the addresses to offer to a sender whose request came to this one of ours."""
        self._box = box
        self._media_addresses = media_addresses

    def table(self) -> list[web.RouteDef]:
        return [
            web.post("/whip", self._start),
            web.delete("/whip/{id}", self._finish),
            web.get("/whip", self._nothing),
            web.get("/whip/{id}", self._nothing),
            web.options("/whip", self._options),
            web.options("/whip/{id}", self._options),
        ]

    async def _start(self, request: web.Request) -> web.Response:
        if request.content_type != SDP:
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"An offer's Content-Type must be {SDP}.")
        addresses = self._media_addresses(request.get_extra_info("sockname")[0])
        async with asyncio.timeout(limits.STALLED_SECONDS):
            offer = (await request.read()).decode(errors="replace")
        link = Link()
        try:
            answer = await link.answer(offer, addresses, self._box.video_bitrate)
            if scan_id := request.query.get("scan"):
                await self._box.reconnect(scan_id, link)
            else:
                scan_id = await self._box.start_live(link)
        except BaseException as error:
            await link.close()
            if isinstance(error, MalformedOffer):
                raise Refusal(HTTPStatus.BAD_REQUEST, str(error)) from error
            raise
        headers = {"Location": f"/whip/{scan_id}", SIZE_HEADER: str(self._box.worker.long_side)}
        return web.Response(status=HTTPStatus.CREATED, body=answer.encode(), content_type=SDP, headers=headers)

    async def _finish(self, request: web.Request) -> web.Response:
        self._box.library.folder(request.match_info["id"])
        if job := self._box.jobs.get(request.match_info["id"]):
            await job.finish()
        return web.Response()  # OBS takes nothing but 200

    async def _nothing(self, request: web.Request) -> web.Response:
        if "id" in request.match_info:
            self._box.library.folder(request.match_info["id"])
        return web.Response(status=HTTPStatus.NO_CONTENT)

    async def _options(self, request: web.Request) -> web.Response:
        return web.Response(
            headers={
                "Accept-Post": SDP,
                "Access-Control-Allow-Methods": "POST, DELETE, GET, OPTIONS",
                "Access-Control-Allow-Headers": "Authorization, Content-Type",
            }
        )
