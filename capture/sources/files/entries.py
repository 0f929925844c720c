"""The files under a folder or in a zip, known by their paths inside it."""

import os
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from ...errors import UserError

MAX_ENTRIES = 100_000
READING_ERRORS = (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}


@dataclass(frozen=True)
class Entry:
    name: PurePosixPath
    file: Path  # itself, or the zip that holds it
    open: Callable[[], IO[bytes]] = field(compare=False, repr=False)

    @property
    def suffix(self) -> str:
        return self.name.suffix.lower()


def is_hidden(name: str) -> bool:
    """Whether a file or folder is an operating system's, which may hold copies of the user's pictures."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def folder_entries(root: Path) -> list[Entry]:
    """Links are followed, since projects often link to their pictures, but no folder is entered twice."""
    entries: list[Entry] = []
    seen: set[Path] = set()
    above = root.resolve().parents

    def refuse(error: OSError) -> None:
        raise UserError(f"{error.filename} cannot be read: {error.strerror}.")

    for parent, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        folder = Path(parent)
        if (real := folder.resolve()) in seen or real in above:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        inside = PurePosixPath(folder.relative_to(root))
        files = [folder / name for name in names if not is_hidden(name)]
        entries += [Entry(inside / file.name, file, partial(_read, file)) for file in files if file.is_file()]
        if len(entries) + len(seen) > MAX_ENTRIES:
            raise UserError(f"{root} holds more than {MAX_ENTRIES:,} files. Name the folder of one walk.")
    return entries


def _read(file: Path) -> IO[bytes]:
    return file.open("rb")
