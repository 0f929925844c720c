"""Which scans the server shows, and where they are. Only ids that pass through here become paths."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from datetime import datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any

from ...capture.atomic import sync
from ...capture.errors import UserError
from ..settings import Settings
from ..store.access import PRIVATE_FOLDER
from ..store.folder import RECORD, ScanFolder
from . import limits
from .errors import DISK_FULL, Refusal

_PRIVATE_FIELDS = {"clips": {"__all__": {"source"}}}  # paths on the box


class NoSuchScan(Refusal):
    def __init__(self) -> None:
        super().__init__(HTTPStatus.NOT_FOUND, "There is no such scan. It may have been deleted.")


class Library:
    """A data folder, with a scan in each of its folders. `scratch` holds uploads and exports for a while."""

    read_only = False

    def __init__(self, root: Path, scratch: Path) -> None:
        self._scratch = scratch
        self._root = root

    @property
    def scratch(self) -> Path:
        self._scratch.mkdir(PRIVATE_FOLDER, exist_ok=True)  # someone may have tidied it away
        return self._scratch

    @property
    def free_bytes(self) -> int:
        return shutil.disk_usage(self.scratch).free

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
        record = self.folder(scan_id).record().model_dump(mode="json", exclude=_PRIVATE_FIELDS)
        return {"id": scan_id, **record, "read_only": self.read_only}

    def folder(self, scan_id: str) -> ScanFolder:
        path = self._path(scan_id)
        if path is None or scan_id not in self:
            raise NoSuchScan
        return ScanFolder(path)

    def editable(self, scan_id: str) -> ScanFolder:
        if self.read_only:
            raise Refusal(HTTPStatus.FORBIDDEN, "A splat file can be viewed and exported, but not changed.")
        return self.folder(scan_id)

    def source(self, scan_id: str) -> Path:
        """What to export from."""
        return self.folder(scan_id).path

    def check_takes_scans(self) -> None:
        """Raises if it does not."""

    def create(self, settings: Settings) -> tuple[str, ScanFolder]:
        scan_id = _new_id()
        return scan_id, ScanFolder.create(self._root / scan_id, settings, _dated_name())

    @contextlib.contextmanager
    def draft(self, settings: Settings, name: str | None) -> Iterator[ScanFolder]:
        """A new scan that is out of sight, and is gone after the block unless it has been adopted."""
        path = self.scratch / _new_id()
        try:
            yield ScanFolder.create(path, settings, name or _dated_name())
        finally:
            shutil.rmtree(path, ignore_errors=True)

    def adopt(self, draft: ScanFolder) -> str:
        draft.path.rename(self._root / draft.path.name)
        sync(self._root)
        return draft.path.name

    def deletable(self, scan_id: str) -> ScanFolder:
        return self.folder(scan_id)

    def delete(self, scan_id: str) -> None:
        folder = self.deletable(scan_id)
        if folder.has_writer:
            raise Refusal(HTTPStatus.CONFLICT, "Another walksplat is working on this scan. Stop it first.")
        # First out of sight, in one step: a crash must not leave half a scan in the library.
        shutil.rmtree(folder.path.rename(self.scratch / f"deleted-{secrets.token_hex(4)}"))

    def check_room(self, needed_bytes: int = 0) -> None:
        if self.free_bytes < needed_bytes + limits.FREE_DISK_BYTES:
            raise Refusal(HTTPStatus.INSUFFICIENT_STORAGE, DISK_FULL)

    def _names(self) -> list[str]:
        return [_id_of(path) for path in self._root.iterdir()]

    def _path(self, scan_id: str) -> Path | None:
        """A visible folder directly in the data folder, and never a link."""
        if not scan_id or scan_id.startswith(".") or {"/", "\0"} & set(scan_id):
            return None
        path = self._root / scan_id
        if "\\x" in scan_id:
            path = next((each for each in self._root.iterdir() if _id_of(each) == scan_id), path)
        return None if os.path.islink(path) else path  # noqa: PTH114 (Path's raises on too long a name)


class OneScan(Library):
    """The one folder that `view` or `demo` shows. Its neighbours stay out of reach, and it cannot be deleted."""

    ID = "scan"

    def __init__(self, path: Path, scratch: Path, *, vacant: bool = False) -> None:
        super().__init__(path, scratch)
        self._vacant = vacant  # whether the first live scan is to fill it

    def check_takes_scans(self) -> None:
        raise Refusal(HTTPStatus.FORBIDDEN, "This server shows one scan. To make more, run `walksplat serve`.")

    def create(self, settings: Settings) -> tuple[str, ScanFolder]:
        if not self._vacant:
            self.check_takes_scans()
        self._vacant = False
        return self.ID, ScanFolder.create(self._root, settings)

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


def _id_of(folder: Path) -> str:
    """Its name. Bytes that are not UTF-8 are spelled out, as JSON and addresses cannot hold them."""
    return os.fsencode(folder.name).decode(errors="backslashreplace")


def _new_id() -> str:
    return f"{datetime.now().astimezone():%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"


def _dated_name() -> str:
    now = datetime.now().astimezone()
    return f"Scan {now.day} {now:%b %H:%M}"
