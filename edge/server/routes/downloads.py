"""A scan's files: sent at once, or from an address that a browser can fetch by itself, once and soon."""

import asyncio
import contextlib
import re
import secrets
from dataclasses import dataclass
from http import HTTPStatus
from os import fstat
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

from aiohttp import web

from ....capture.errors import UserError
from ....export.options import MEDIA_TYPES, Crop, ExportOptions
from ...store.folder import ScanFolder
from .. import limits
from ..box import Box
from ..errors import Refusal
from .queries import parse_query

_SAVED_SUFFIXES = (".ply", ".spz")
_KINDS = {".glb": (None, "mesh"), ".usdz": (None, "mesh"), ".zip": ("website", "OBJ")}  # without `mesh`, and with
_NOT_IN_FILE_NAMES = re.compile(r'[\\/:*?"<>|\x00-\x1f\x7f-\x9f]+')
_NAME_BYTES = 200  # file systems take 255


@dataclass(frozen=True)
class _Download:
    scan_id: str
    name: str
    file: BinaryIO

    def response(self) -> web.Response:
        suffix = Path(self.name).suffix
        disposition = f"attachment; filename=\"scene{suffix}\"; filename*=UTF-8''{quote(self.name, safe='')}"
        headers = {"Content-Type": MEDIA_TYPES[suffix], "Content-Disposition": disposition}
        return web.Response(body=self.file, headers=headers)


class DownloadRoutes:
    def __init__(self, box: Box) -> None:
        self._box = box
        self._promised: dict[str, _Download] = {}  # by secret, oldest first

    def table(self) -> list[web.RouteDef]:
        return [
            web.get("/api/scans/{id:[^/]+}/scene.{extension}", self._send),
            web.post("/api/scans/{id:[^/]+}/scene.{extension}", self._promise),
            web.get("/downloads/{secret}/{name:[^/]+}", self._redeem, name="download", allow_head=False),
        ]

    async def _send(self, request: web.Request) -> web.Response:
        return (await self._make(request)).response()

    async def _promise(self, request: web.Request) -> web.Response:
        download, secret = await self._make(request), secrets.token_urlsafe(16)
        self._promised[secret] = download
        asyncio.get_running_loop().call_later(limits.DOWNLOAD_SECONDS, self._withdraw, secret)
        for oldest in list(self._promised)[: -limits.DOWNLOAD_ADDRESSES]:
            self._withdraw(oldest)
        url = f"/downloads/{secret}/{quote(download.name, safe='')}"  # Quick Look goes by the address's ending
        fields = {"url": url, "name": download.name, "bytes": fstat(download.file.fileno()).st_size}
        return web.json_response(fields, status=HTTPStatus.CREATED, headers={"Location": url})

    async def _redeem(self, request: web.Request) -> web.Response:
        secret = request.match_info["secret"]
        if secret in self._promised and self._promised[secret].scan_id in self._box.library:
            return self._promised.pop(secret).response()
        self._withdraw(secret)
        raise Refusal(
            HTTPStatus.GONE, "That address has been used, or is too old. Download the file from the app again."
        )

    def _withdraw(self, secret: str) -> None:
        if download := self._promised.pop(secret, None):
            download.file.close()

    async def _make(self, request: web.Request) -> _Download:
        scan_id, suffix = request.match_info["id"], f".{request.match_info['extension']}"
        folder = self._box.library.folder(scan_id)
        if suffix not in MEDIA_TYPES:
            raise Refusal(HTTPStatus.NOT_FOUND, f"The formats are {', '.join(MEDIA_TYPES)}.")
        options = _export_options(request)
        record = await asyncio.to_thread(folder.record)
        if not (self._box.library.read_only or folder.scene_path.exists()):
            raise Refusal(HTTPStatus.CONFLICT, "This scan has no scene yet. Finish it first.")
        saved = folder.scene_path.with_suffix(suffix)
        as_saved = options == ExportOptions(crop=Crop.NONE) or (options == ExportOptions() and record.crop is None)
        file = None
        if as_saved and record.scale is None and suffix in _SAVED_SUFFIXES:
            file = await asyncio.to_thread(_open_saved, folder, saved)
        file = file or await self._box.exports.open(scan_id, suffix, options)
        return _Download(scan_id, file_name(record.name, suffix, options), file)


def file_name(scan_name: str, suffix: str, options: ExportOptions) -> str:
    """Files of one scan that differ in kind get different names."""
    plain, meshed = _KINDS.get(suffix, (None, None))
    part = "subject" if options.crop is Crop.SUBJECT else "cropped" if options.box or options.crop is Crop.BOX else None
    stem = _NOT_IN_FILE_NAMES.sub("-", scan_name).strip(". ").encode()[:_NAME_BYTES].decode(errors="ignore")
    words = stem or "scan", part, options.preset and "light", meshed if options.mesh else plain
    return " ".join(filter(None, words)) + suffix


def _open_saved(folder: ScanFolder, path: Path) -> BinaryIO | None:
    """None if the file is not whole. An export then makes it afresh, or says what is wrong with the scan."""
    with folder.holding_still(), contextlib.suppress(UserError):
        folder.check_whole(path.name)
        return path.open("rb")
    return None


def _export_options(request: web.Request) -> ExportOptions:
    query: dict[str, Any] = dict(request.query)
    if "box" in query:
        query["box"] = query["box"].split(",")
    return parse_query(ExportOptions, query)
