"""Makes downloads on demand, one at a time, and keeps the last few."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Hashable
from http import HTTPStatus
from pathlib import Path
from typing import BinaryIO

from ...export.options import ExportOptions
from ..store.folder import ScanFolder
from . import limits
from .child import call
from .library import Library, NoSuchScan
from .refusal import Refusal

_KEPT_FILES = 6


class Exports:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._files: dict[tuple[Hashable, ...], Path] = {}  # by scan id and all else that shapes it; oldest first
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def open(self, scan_id: str, suffix: str, options: ExportOptions | None) -> BinaryIO:
        """Without options it is the scan's stream. The file is open, so it outlasts its place in the cache."""
        version = await asyncio.to_thread(_version, self._library.folder(scan_id))
        key = (scan_id, version, suffix, options)
        if key not in self._files:
            async with self._in_turn():
                if key not in self._files:
                    self._files[key] = await self._make(self._library.source(scan_id), suffix, options)
            if scan_id not in self._library:  # it was deleted meanwhile
                self.forget(scan_id)
                raise NoSuchScan
        self._files[key] = self._files.pop(key)
        while len(self._files) > _KEPT_FILES:
            self._files.pop(next(iter(self._files))).unlink()
        return self._files[key].open("rb")

    def forget(self, scan_id: str) -> None:
        for key in [key for key in self._files if key[0] == scan_id]:
            self._files.pop(key).unlink()

    @contextlib.asynccontextmanager
    async def _in_turn(self) -> AsyncIterator[None]:
        if self._waiting > limits.WAITING_EXPORTS:
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The box is busy making other files. Try again in a minute.")
        self._waiting += 1
        try:
            async with self._turn:
                yield
        finally:
            self._waiting -= 1

    async def _make(self, source: Path, suffix: str, options: ExportOptions | None) -> Path:
        output = self._library.scratch / f"{secrets.token_hex(8)}{suffix}"
        if options is None:
            await call(f"{__package__}.saved:write_stream", source, output)
        else:
            await call("walksplat.edge.exporting:export_scene", source, output, options)
        return output


def _version(folder: ScanFolder) -> Hashable:
    """Changes whenever an export of this scan would."""
    record = folder.record()
    saved_at = folder.scene_path.stat().st_mtime_ns if folder.scene_path.exists() else None
    return saved_at, record.state, record.counts, record.scale, record.crop
