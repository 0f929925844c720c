"""Videos, photos or a zip from a phone's gallery, written to the disk as they come."""

import asyncio
import re
import shutil
import tempfile
import unicodedata
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError

from ....capture.sources.files.photo import SUFFIXES
from .. import limits
from ..box import Box
from ..errors import Refusal

_CHUNK_BYTES = 1 << 18
_NAME_LENGTH = 56  # four bytes each at most, so it fits any file system with room for a number
_CLIP_SUFFIXES = ".zip .mp4 .mov .m4v .webm .mkv .avi .mts .m2ts .ts .3gp .mpg .mpeg .wmv".split()  # noqa: SIM905
_ALBUM = "The upload"  # what messages call a folder of photos


class UploadRoutes:
    def __init__(self, box: Box) -> None:
        self._box = box
        self._uploading = 0

    def table(self) -> list[web.RouteDef]:
        return [web.post("/api/uploads", self._upload), web.post("/api/scans/{id:[^/]+}/footage", self._upload)]

    async def _upload(self, request: web.Request) -> web.Response:
        scan_id = request.match_info.get("id")
        await self._check_welcome(request, scan_id)
        holder = Path(tempfile.mkdtemp(dir=self._box.library.scratch))
        self._uploading += 1
        try:
            files = await self._receive(request, holder / _ALBUM)
            sources = await asyncio.to_thread(_sources, list(files))
            self._box.library.check_room(request.content.total_bytes)
            if scan_id:
                await self._box.add_upload(scan_id, sources)
            else:
                given = files.get(holder / _ALBUM / sources[0].name)
                scan_id = await self._box.start_upload(sources, given and PurePosixPath(given).stem.strip())
        finally:
            self._uploading -= 1
            await asyncio.to_thread(shutil.rmtree, holder, ignore_errors=True)
        location = f"/api/scans/{quote(scan_id, safe='')}"
        return web.json_response({"id": scan_id}, status=HTTPStatus.CREATED, headers={"Location": location})

    async def _check_welcome(self, request: web.Request, scan_id: str | None) -> None:
        """Refuses what it can before the body is sent."""
        if request.content_type != "multipart/form-data":
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "An upload must be multipart/form-data.")
        if scan_id:
            await self._box.addable(scan_id)
        else:
            self._box.library.check_takes_scans()
        if self._uploading >= limits.UPLOADS_AT_ONCE:
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The box is taking other uploads. Try again in a minute.")
        _check_size(request.content_length or 0)
        self._box.check_queue()
        self._box.library.check_room(2 * (request.content_length or 0))  # as sent, and as kept

    async def _receive(self, request: web.Request, folder: Path) -> dict[Path, str]:
        """Each file, with the name that it came by."""
        folder.mkdir()
        files: dict[Path, str] = {}
        try:
            async with asyncio.timeout(limits.STALLED_SECONDS) as stall:
                async for part in await request.multipart():
                    if not isinstance(part, BodyPartReader) or not part.filename:
                        raise Refusal(HTTPStatus.BAD_REQUEST, "Every part of an upload must be a file with a name.")
                    if len(files) == limits.UPLOAD_FILES:
                        raise _too_large(f"An upload may hold {limits.UPLOAD_FILES} files at most.")
                    name = _own_name(part.filename)
                    files[path := _vacant_path(folder, name, len(files))] = name
                    with path.open("wb") as file:
                        while chunk := await part.read_chunk(_CHUNK_BYTES):
                            _check_size(request.content.total_bytes)
                            self._box.library.check_room()
                            await asyncio.to_thread(file.write, chunk)
                            stall.reschedule(asyncio.get_running_loop().time() + limits.STALLED_SECONDS)
        except (ValueError, AssertionError, HttpProcessingError, ConnectionError) as error:
            raise Refusal(HTTPStatus.BAD_REQUEST, "The upload is malformed or was cut short.") from error
        return {path: name for path, name in files.items() if not name.startswith(".")}


def _own_name(sent: str) -> str:
    """Without its folders, and without the escape that browsers give a quotation mark."""
    return unicodedata.normalize("NFC", re.split(r"[/\\]", sent)[-1].replace("%22", '"'))


def _vacant_path(folder: Path, given: str, number: int) -> Path:
    """Keeps what it can of the name: photos are taken in the order of their names, and messages name files."""
    name = re.sub(r"[\x00-\x1f\x7f\ud800-\udfff]", "_", given)[-_NAME_LENGTH:]
    name = name if given.startswith(".") else name.lstrip(".")
    path = folder / (name if name.strip(".") else ".file")
    while path.exists():  # an iPhone calls every photo image.jpg
        path = path.with_stem(f"{path.stem[:_NAME_LENGTH]}_{number}")
        number += limits.UPLOAD_FILES
    return path


def _sources(paths: list[Path]) -> list[Path]:
    """Each video or zip, moved out from among the photos, and then the folder of those."""
    photos = sum(path.suffix.lower() in SUFFIXES for path in paths)
    if not paths or photos == 1:
        advice = "Upload videos, many photos taken while moving, or a zip of those."
        raise Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, f"One photo is too few. {advice}" if photos else advice)
    album = paths[0].parent
    alone = [path for path in paths if not photos or path.suffix.lower() in _CLIP_SUFFIXES]
    if len(alone) > limits.UPLOAD_VIDEOS:
        raise _too_large(f"An upload may hold {limits.UPLOAD_VIDEOS} videos at most.")
    (others := album.with_name("others")).mkdir()
    return [path.rename(others / path.name) for path in alone] + [album] * bool(photos)


def _check_size(size: int) -> None:
    if size > limits.UPLOAD_BYTES:
        raise _too_large(f"An upload may be {limits.UPLOAD_BYTES / 1e9:g} GB at most. Trim the video.")


def _too_large(sentence: str) -> Refusal:
    return Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, sentence)
