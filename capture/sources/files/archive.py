"""Zips from strangers. They are read where they lie, and refused from their directory alone if they ask too much."""

import io
import shutil
import weakref
import zipfile
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath

from ...errors import UserError
from .entries import READING_ERRORS, Entry, is_hidden

MAX_FILES = 30_000
MAX_FILE_BYTES = 1_000_000_000
MAX_UNPACKED_BYTES = 16_000_000_000
_MAX_DIRECTORY_BYTES = 400 * MAX_FILES
_MAX_EXPANSION, _SMALL_BYTES = 100, 100_000_000  # photos hardly compress; a bomb does so a thousandfold
_ENCRYPTED = 1
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # zipfile bounds what these give at each step, but not others


def is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in (b"PK\3\4", b"PK\5\6") or path.suffix.lower() == ".zip"


def zip_entries(path: Path) -> list[Entry]:
    archive = _opened(path)
    return [Entry(name, path, partial(archive.open, member)) for name, member in _members(path, archive).items()]


def unpacked_bytes(path: Path) -> int:
    return sum(member.file_size for member in _members(path, _opened(path)).values())


def unpack(path: Path, folder: Path) -> None:
    """Writes plain files only, so no link can lead a later one out of the folder."""
    for entry in zip_entries(path):
        target = folder / entry.name
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with entry.open() as packed, target.open("xb") as file:
                shutil.copyfileobj(packed, file)
        except READING_ERRORS as error:
            cause = getattr(error, "strerror", None) or "it is damaged"
            raise UserError(f"{entry.name} cannot be unpacked from {path.name}: {cause}.") from None


class _ZipReader(io.BufferedReader):
    """zipfile reads a directory in one piece, and makes an object of each line, before we could count them."""

    is_listed = False

    def read(self, size: int | None = -1) -> bytes:
        if not self.is_listed and (size or 0) > _MAX_DIRECTORY_BYTES:
            raise _too_many(Path(self.name))
        return super().read(size)


def _opened(path: Path) -> zipfile.ZipFile:
    file = _ZipReader(io.FileIO(path))
    try:
        archive = zipfile.ZipFile(file)
    except BaseException as error:
        file.close()
        if isinstance(error, READING_ERRORS):
            raise UserError(f"{path} is not a zip, or it is cut short or damaged.") from None
        raise
    file.is_listed = True
    weakref.finalize(archive, file.close)
    return archive


def _members(path: Path, archive: zipfile.ZipFile) -> dict[PurePosixPath, zipfile.ZipInfo]:
    """zipfile gives no more of a file than the size that it states, so the stated sizes are a true bound."""
    if len(archive.infolist()) > MAX_FILES:
        raise _too_many(path)
    members = {}
    for member in archive.infolist():
        name = PureWindowsPath(member.filename)  # knows both kinds of slash, and drives
        if name.anchor or ".." in name.parts:
            raise UserError(f"{path} names a path outside itself: {member.filename!r}.")
        if member.filename.endswith(("/", "\\")) or not name.parts or any(map(is_hidden, name.parts)):
            continue
        if any(letter < " " for letter in member.filename):
            raise UserError(f"{path} holds a name with control characters: {member.filename!r}.")
        if member.flag_bits & _ENCRYPTED:
            raise UserError(f"{path} needs a password. Unpack it first.")
        if member.compress_type not in _METHODS:
            raise UserError(f"{path} is compressed in an unusual way. Unpack it first.")
        if member.file_size > MAX_FILE_BYTES:
            raise UserError(f"{path} holds {name.name}, which is above the limit of {MAX_FILE_BYTES / 1e9:g} GB.")
        members[PurePosixPath(*name.parts)] = member
    size = sum(member.file_size for member in members.values())
    most = min(MAX_UNPACKED_BYTES, max(_SMALL_BYTES, _MAX_EXPANSION * path.stat().st_size))
    if size > most:
        raise UserError(
            f"{path} would unpack to {size / 1e9:.1f} GB, and the limit for its size is {most / 1e9:.1f} GB."
        )
    return members


def _too_many(path: Path) -> UserError:
    return UserError(f"{path} holds more than the limit of {MAX_FILES:,} files.")
