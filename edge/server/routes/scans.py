"""The library over HTTP: scans, the work on them, their streams and their pictures."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from functools import partial
from http import HTTPStatus
from pathlib import Path

from aiohttp import web

from ...store.folder import ScanFolder
from .. import limits
from ..box import Box
from ..errors import Refusal
from ..jobs.audience import Write, replay
from .queries import read_body

_EDITABLE = {"name", "scale", "crop", "view"}


class ScanRoutes:
    def __init__(self, box: Box) -> None:
        self._box = box
        self._viewers = 0

    def table(self) -> list[web.RouteDef]:
        scan = "/api/scans/{id:[^/]+}"
        return [
            web.get("/api/scans", self._list),
            web.get(scan, self._show),
            web.patch(scan, self._change),
            web.delete(scan, self._delete),
            web.post(f"{scan}/refine", self._refine),
            web.delete(f"{scan}/refine", self._cancel),
            web.get(f"{scan}/disk", self._disk_use),
            web.delete(f"{scan}/footage", self._drop_footage),
            web.get(f"{scan}/stream", self._stream, allow_head=False),
            web.get(f"{scan}/thumbnail.jpg", self._thumbnail),
            web.get(scan + "/keyframes/{index:[0-9]{1,9}}.jpg", self._keyframe),
        ]

    async def _list(self, request: web.Request) -> web.Response:
        return web.json_response(await self._box.describe_all())

    async def _show(self, request: web.Request) -> web.Response:
        return web.json_response(await self._box.describe(request.match_info["id"]))

    async def _change(self, request: web.Request) -> web.Response:
        folder = self._box.library.editable(request.match_info["id"])
        try:
            fields = json.loads(await read_body(request, "A change", limits.OFFER_BYTES))
        except (ValueError, RecursionError):
            fields = None
        if not isinstance(fields, dict) or not fields.keys() <= _EDITABLE:
            raise Refusal(HTTPStatus.BAD_REQUEST, "Send a JSON object with any of name, scale, crop and view.")
        await asyncio.to_thread(folder.update, **fields)
        return await self._show(request)

    async def _delete(self, request: web.Request) -> web.Response:
        await self._box.delete(request.match_info["id"])
        return web.Response(status=HTTPStatus.NO_CONTENT)

    async def _refine(self, request: web.Request) -> web.Response:
        await self._box.start_refining(request.match_info["id"])
        return web.json_response({"id": request.match_info["id"]}, status=HTTPStatus.ACCEPTED)

    async def _cancel(self, request: web.Request) -> web.Response:
        await self._box.cancel(request.match_info["id"])
        return web.Response(status=HTTPStatus.NO_CONTENT)

    async def _disk_use(self, request: web.Request) -> web.Response:
        use = await asyncio.to_thread(self._folder(request).disk_use)
        return web.json_response({"total": use.total, "footage": use.footage, "free": self._box.library.free_bytes})

    async def _drop_footage(self, request: web.Request) -> web.Response:
        await self._box.drop_footage(request.match_info["id"])
        return web.Response(status=HTTPStatus.NO_CONTENT)

    async def _stream(self, request: web.Request) -> web.StreamResponse:
        if self._viewers >= limits.VIEWERS:
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, f"{limits.VIEWERS} viewers are watching already.")
        self._viewers += 1
        try:
            scan_id = request.match_info["id"]
            if job := self._box.jobs.get(scan_id):
                return await _streamed(request, job.audience.serve)
            scan = await self._box.describe(scan_id)
            with await self._box.streams.open(scan_id, ".stream", None) as file:
                serve = partial(replay, file, state=scan["state"], problem=scan["problem"], video=False)
                return await _streamed(request, serve)
        finally:
            self._viewers -= 1

    async def _thumbnail(self, request: web.Request) -> web.FileResponse:
        return _picture(self._folder(request).thumbnail_path)

    async def _keyframe(self, request: web.Request) -> web.FileResponse:
        return _picture(self._folder(request).keyframe_path(int(request.match_info["index"])))

    def _folder(self, request: web.Request) -> ScanFolder:
        return self._box.library.folder(request.match_info["id"])


async def _streamed(request: web.Request, serve: Callable[[Write], Awaitable[None]]) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "application/octet-stream"})
    try:
        await response.prepare(request)
        await serve(response.write)
    except (ConnectionError, TimeoutError):
        if request.transport:
            request.transport.abort()
    return response


def _picture(path: Path) -> web.FileResponse:
    if not path.is_file():
        raise Refusal(HTTPStatus.NOT_FOUND, "The scan has no such picture.")
    return web.FileResponse(path)
