"""A video or photos from a phone's gallery, written to the disk as they come."""

import asyncio
import re
import shutil
import tempfile
from http import HTTPStatus
from pathlib import Path

from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError

from ....capture.sources.files.photo import SUFFIXES
from .. import limits
from ..box import Box
from ..errors import Refusal

_CHUNK_BYTES = 1 << 18
_NAME_LENGTH = 56  # four bytes each at most, so it fits any file system with room for a number
_ALBUM = "The upload"  # what messages call a folder of photos


class UploadRoutes:
    def __init__(self, box: Box) -> None:
        self._box = box
        self._uploading = 0

    def table(self) -> list[web.RouteDef]:
        return [web.post("/api/uploads", self._upload)]

    async def _upload(self, request: web.Request) -> web.Response:
        if request.content_type != "multipart/form-data":
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "An upload must be multipart/form-data.")
        if self._uploading >= limits.UPLOADS_AT_ONCE:
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The box is taking other uploads. Try again in a minute.")
        _check_size(request.content_length or 0)
        self._box.check_queue()
        self._box.library.check_room(request.content_length or 0)
        holder = Path(tempfile.mkdtemp(dir=self._box.library.scratch))
        self._uploading += 1
        try:
            source = _source(await self._receive(request, holder / _ALBUM))
            scan_id = await self._box.start_upload(holder, source, source.stem if source.is_file() else None)
        except BaseException:
            await asyncio.to_thread(shutil.rmtree, holder)
            raise
        finally:
            self._uploading -= 1
        return web.json_response(
            {"id": scan_id}, status=HTTPStatus.CREATED, headers={"Location": f"/api/scans/{scan_id}"}
        )

    async def _receive(self, request: web.Request, folder: Path) -> list[Path]:
        folder.mkdir()
        paths: list[Path] = []
        try:
            async with asyncio.timeout(limits.STALLED_SECONDS) as stall:
                async for part in await request.multipart():
                    if not isinstance(part, BodyPartReader) or not part.filename:
                        raise Refusal(HTTPStatus.BAD_REQUEST, "Every part of an upload must be a file with a name.")
                    if len(paths) == limits.UPLOAD_FILES:
                        raise _too_large(f"An upload may hold {limits.UPLOAD_FILES} photos at most.")
                    paths.append(_vacant_path(folder, part.filename, len(paths)))
                    with paths[-1].open("wb") as file:
                        while chunk := await part.read_chunk(_CHUNK_BYTES):
                            _check_size(request.content.total_bytes)
                            self._box.library.check_room()
                            await asyncio.to_thread(file.write, chunk)
                            stall.reschedule(asyncio.get_running_loop().time() + limits.STALLED_SECONDS)
        except (ValueError, AssertionError, HttpProcessingError, ConnectionError) as error:
            raise Refusal(HTTPStatus.BAD_REQUEST, "The upload is malformed or was cut short.") from error
        return [path for path in paths if not path.name.startswith(".")]


def _vacant_path(folder: Path, given: str, number: int) -> Path:
    """Keeps what it can of the name: photos are taken in the order of their names."""
    name = re.sub(r"[^\w.() -]", "_", re.split(r"[/\\]", given)[-1])[-_NAME_LENGTH:]
    path = folder / (name if name.strip(".") else "file")
    while path.exists():  # an iPhone calls every photo image.jpg
        path = path.with_stem(f"{path.stem[:_NAME_LENGTH]}_{number}")
        number += limits.UPLOAD_FILES
    return path


def _source(paths: list[Path]) -> Path:
    photos = sum(path.suffix.lower() in SUFFIXES for path in paths)
    if photos > 1:
        return paths[0].parent
    if photos or len(paths) != 1:
        raise Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, "Upload one video, or many photos taken while moving.")
    return paths[0]


def _check_size(size: int) -> None:
    if size > limits.UPLOAD_BYTES:
        raise _too_large(f"An upload may be {limits.UPLOAD_BYTES / 1e9:g} GB at most. Trim the video.")


def _too_large(sentence: str) -> Refusal:
    return Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, sentence)
