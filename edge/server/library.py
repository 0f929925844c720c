"""Which scans the server shows, and where they are. Only ids that pass through here become paths."""

import contextlib
import os
import re
import secrets
import shutil
from datetime import datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any

from ...capture.errors import UserError
from ..settings import Settings
from ..store.folder import RECORD, ScanFolder
from . import limits
from .errors import DISK_FULL, Refusal

_ID = re.compile(r"[^./\x00-\x1f\ud800-\udfff][^/\x00-\x1f\ud800-\udfff]{0,62}")  # a folder's name, not hidden


class NoSuchScan(Refusal):
    def __init__(self) -> None:
        super().__init__(HTTPStatus.NOT_FOUND, "There is no such scan. It may have been deleted.")


class Library:
    """A data folder, with a scan in each of its folders. `scratch` holds uploads and exports for a while."""

    read_only = False

    def __init__(self, root: Path, scratch: Path) -> None:
        self.scratch = scratch
        self._root = root

    def __contains__(self, scan_id: str) -> bool:
        path = self._path(scan_id)
        return path is not None and os.path.isfile(path / RECORD)  # noqa: PTH113 (Path's raises on a foreign folder)

    def listing(self) -> list[dict[str, Any]]:
        """The fields of every scan, newest first."""
        scans = []
        for scan_id in self._names():
            with contextlib.suppress(UserError, OSError):  # one damaged folder must not hide the others
                scans.append(self.fields(scan_id))
        return sorted(scans, key=lambda scan: datetime.fromisoformat(scan["created"]), reverse=True)

    def fields(self, scan_id: str) -> dict[str, Any]:
        return {"id": scan_id, **self.folder(scan_id).record().model_dump(mode="json"), "read_only": self.read_only}

    def folder(self, scan_id: str) -> ScanFolder:
        path = self._path(scan_id)
        if path is None or scan_id not in self:
            raise NoSuchScan
        return ScanFolder(path)

    def source(self, scan_id: str) -> Path:
        """What to export from."""
        return self.folder(scan_id).path

    def create(self, settings: Settings, name: str | None = None) -> tuple[str, ScanFolder]:
        self.check_room()
        now = datetime.now().astimezone()
        scan_id = f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"
        return scan_id, ScanFolder.create(self._root / scan_id, settings, name or f"Scan {now.day} {now:%b %H:%M}")

    def deletable(self, scan_id: str) -> ScanFolder:
        return self.folder(scan_id)

    def delete(self, scan_id: str) -> None:
        folder = self.deletable(scan_id)
        if folder.has_writer:
            raise Refusal(HTTPStatus.CONFLICT, "Another walksplat is working on this scan. Stop it first.")
        # First out of sight, in one step: a crash must not leave half a scan in the library.
        shutil.rmtree(folder.path.rename(self.scratch / f"deleted-{secrets.token_hex(4)}"))

    def check_room(self, needed_bytes: int = 0) -> None:
        if shutil.disk_usage(self.scratch).free < needed_bytes + limits.FREE_DISK_BYTES:
            raise Refusal(HTTPStatus.INSUFFICIENT_STORAGE, DISK_FULL)

    def _names(self) -> list[str]:
        return [path.name for path in self._root.iterdir()]

    def _path(self, scan_id: str) -> Path | None:
        return self._root / scan_id if _ID.fullmatch(scan_id) and not (self._root / scan_id).is_symlink() else None


class OneScan(Library):
    """The one folder that `view` or `demo` shows. Its neighbours stay out of reach, and it cannot be deleted."""

    ID = "scan"

    def __init__(self, path: Path, scratch: Path, *, vacant: bool = False) -> None:
        super().__init__(path, scratch)
        self._vacant = vacant  # whether the first scan that arrives is to fill it

    def create(self, settings: Settings, name: str | None = None) -> tuple[str, ScanFolder]:
        if not self._vacant:
            raise Refusal(HTTPStatus.FORBIDDEN, "This server shows one scan. To make more, run `walksplat serve`.")
        self._vacant = False
        return self.ID, ScanFolder.create(self._root, settings, name)

    def deletable(self, scan_id: str) -> ScanFolder:
        raise Refusal(HTTPStatus.FORBIDDEN, "This scan is only being viewed. Delete its folder on the box instead.")

    def _names(self) -> list[str]:
        return [self.ID]

    def _path(self, scan_id: str) -> Path | None:
        return self._root if scan_id == self.ID else None


class OneFile(OneScan):
    """A splat file, shown as a scan that cannot be changed."""

    read_only = True

    def __init__(self, file: Path, scratch: Path) -> None:
        from ...export.formats import read_splats

        super().__init__(scratch / self.ID, scratch)
        self._file = file
        splats = len(read_splats(file))
        if not splats:
            raise UserError(f"{file} holds no splats.")
        ScanFolder.create(self._root, Settings(), file.stem).update(state="done", counts={"splats": splats})

    def source(self, scan_id: str) -> Path:
        self.folder(scan_id)
        return self._file
