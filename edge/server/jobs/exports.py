"""Makes downloads on demand, one at a time, and keeps the last few."""

import asyncio
import secrets
from collections.abc import Hashable
from http import HTTPStatus
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ....export.options import ExportOptions
from .. import limits
from ..errors import Refusal
from ..library import Library
from ..worker.child import call
from .stream_cache import open_cached_stream, scene_time

_KEPT_FILES = 6
_BUSY = "The box is busy making other files. Try again in a minute."


class _Wanted(NamedTuple):
    scan_id: str
    suffix: str
    options: ExportOptions | None
    version: Hashable  # changes whenever the file would


class Exports:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._files: dict[_Wanted, Path] = {}  # oldest first
        self._making: dict[_Wanted, asyncio.Task[None]] = {}  # all who want one file wait for the same task
        self._turn = asyncio.Lock()

    async def open(self, scan_id: str, suffix: str, options: ExportOptions | None) -> BinaryIO:
        """Without options it is the scan's stream. The file is open, so it outlasts its place in the cache."""
        if options is None and (kept := await asyncio.to_thread(open_cached_stream, self._library.folder(scan_id))):
            return kept
        while not self._has(wanted := await asyncio.to_thread(self._as_of_now, scan_id, suffix, options)):
            if wanted not in self._making:
                if len(self._making) > limits.WAITING_EXPORTS:
                    raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, _BUSY)
                self._making[wanted] = asyncio.create_task(self._make(wanted))
            await self._making[wanted]
        self._files[wanted] = self._files.pop(wanted)
        return self._files[wanted].open("rb")

    async def forget(self, scan_id: str) -> None:
        await self._drop([wanted for wanted in self._files if wanted.scan_id == scan_id])

    def _has(self, wanted: _Wanted) -> bool:
        if wanted in self._files and not self._files[wanted].exists():  # someone has emptied the scratch folder
            del self._files[wanted]
        return wanted in self._files

    async def _make(self, wanted: _Wanted) -> None:
        scan_id, suffix, options, _ = wanted
        output = self._library.scratch / f"{secrets.token_hex(8)}{suffix}"
        try:
            async with self._turn:
                if options is None:
                    await call(f"{__package__}.scene_stream:write_stream", self._library.source(scan_id), output)
                else:
                    await call("walksplat.edge.exporting:export_scene", self._library.source(scan_id), output, options)
            # The scan may have been changed or deleted meanwhile.
            if wanted == await asyncio.to_thread(self._as_of_now, scan_id, suffix, options):
                self._files[wanted] = output
        finally:
            del self._making[wanted]
            if wanted not in self._files:
                await asyncio.to_thread(output.unlink, missing_ok=True)
        await self._drop(list(self._files)[:-_KEPT_FILES])

    async def _drop(self, unwanted: list[_Wanted]) -> None:
        for path in [self._files.pop(each) for each in unwanted]:
            await asyncio.to_thread(path.unlink, missing_ok=True)  # a large file takes a while

    def _as_of_now(self, scan_id: str, suffix: str, options: ExportOptions | None) -> _Wanted:
        folder = self._library.folder(scan_id)
        record = folder.record()
        edits = options and (record.scale, record.crop, record.name, record.view)  # a stream shows none
        return _Wanted(scan_id, suffix, options, (scene_time(folder), record.state, record.counts, edits))
