"""WHIP (RFC 9725): a POST starts a live scan, and a DELETE finishes it. A sender may add the frames of a cut."""

from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated
from urllib.parse import quote

from aiohttp import web
from pydantic import BeforeValidator, Field

from ....capture.sources.live.sdp import MalformedOffer
from ....capture.sources.live.sensors import Component, unit
from ....capture.sources.live.webrtc import Link
from .. import limits
from ..box import Box, Caller
from ..errors import Refusal
from .queries import parse_query, read_body

SDP = "application/sdp"
SIZE_HEADER = "Walksplat-Max-Size"
_JPEG_SIGNATURE = b"\xff\xd8\xff"


def _numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


@dataclass(frozen=True)
class _Held:
    sender: str
    seconds: Annotated[float, Field(allow_inf_nan=False)]
    up: Annotated[tuple[Component, Component, Component], BeforeValidator(_numbers)] | None = None


class WhipRoutes:
    def __init__(self, box: Box, media_addresses: Callable[[str], list[str]]) -> None:
        """`media_addresses` gives the addresses to offer to a sender whose request came to this one of ours."""
        self._box = box
        self._media_addresses = media_addresses

    def table(self) -> list[web.RouteDef]:
        return [
            web.post("/whip", self._start),
            web.delete("/whip/{id:[^/]+}", self._finish),
            web.get("/whip/{id:[^/]+}/frames", self._receipt),
            web.post("/whip/{id:[^/]+}/frames", self._take_held),
            web.get("/whip", self._nothing),
            web.get("/whip/{id:[^/]+}", self._nothing),
            web.options("/whip", self._options),
            web.options("/whip/{id:[^/]+}", self._options),
        ]

    async def _start(self, request: web.Request) -> web.Response:
        if request.content_type != SDP:
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"An offer's Content-Type must be {SDP}.")
        addresses = self._media_addresses(request.get_extra_info("sockname")[0])
        offer = (await read_body(request, "An offer", limits.OFFER_BYTES)).decode(errors="replace")
        link = Link()
        caller = Caller(link, request.query.get("sender") or None, insists=request.query.get("insist") == "1")
        try:
            answer = await link.answer(offer, addresses, self._box.video_bitrate)
            if request.transport is None:  # the request was held up, and its sender has given up on it
                raise ConnectionResetError
            if scan_id := request.query.get("scan"):
                await self._box.reconnect(scan_id, caller)
            else:
                scan_id = await self._box.start_live(caller, request.query.get("add"))
        except BaseException as error:
            await link.close()
            if isinstance(error, MalformedOffer):
                raise Refusal(HTTPStatus.BAD_REQUEST, str(error)) from error
            raise
        headers = {"Location": f"/whip/{quote(scan_id, safe='')}", SIZE_HEADER: str(self._box.worker.sizes.max_size)}
        return web.Response(status=HTTPStatus.CREATED, body=answer.encode(), content_type=SDP, headers=headers)

    async def _finish(self, request: web.Request) -> web.Response:
        self._box.library.folder(request.match_info["id"])
        if job := self._box.jobs.get(request.match_info["id"]):
            await job.finish()
        return web.Response()  # OBS takes nothing but 200

    async def _receipt(self, request: web.Request) -> web.Response:
        return web.json_response(self._box.phone(request.match_info["id"], request.query.get("sender", "")).receipt())

    async def _take_held(self, request: web.Request) -> web.Response:
        held, jpeg = parse_query(_Held, request.query), await read_body(request, "A frame", limits.HELD_FRAME_BYTES)
        if not jpeg.startswith(_JPEG_SIGNATURE):
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "A held frame must be a JPEG.")
        self._box.phone(request.match_info["id"], held.sender).take_held(jpeg, held.seconds, held.up and unit(held.up))
        return await self._receipt(request)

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
