"""A folder of photos as a source of frames."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from ...errors import UserError
from ...frame import Frame
from .photo import SUFFIXES, read_photo
from .read_ahead import map_ahead

_SECONDS_APART = 1.0
_MAX_THREADS = 4
_RAW_SUFFIXES = {".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"}
_VIDEO_SUFFIXES = {".mp4", ".mov", ".m4v", ".webm", ".mkv", ".avi"}


class Album:
    is_video = False

    def __init__(self, folder: Path, long_side: int) -> None:
        self._folder, self._long_side = folder, long_side
        self.warnings: list[str] = []
        entries = sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=_natural_order)
        self.paths = _without_twins([path for path in entries if path.suffix.lower() in SUFFIXES and path.is_file()])
        if not self.paths:
            raise UserError(f"{folder} holds no photos. {_advice(entries)}")
        self.count: int | None = len(self.paths)
        next(self._readable(map(self._read, range(len(self.paths)))))  # refuses a bad folder before any work begins

    def frames(self) -> Iterator[Frame]:
        """A photo that cannot be read leaves a gap in the indices, and a warning."""
        threads = min(_MAX_THREADS, os.cpu_count() or 1)
        return self._readable(map_ahead(self._read, range(len(self.paths)), threads))

    def _read(self, index: int) -> Frame | str:
        try:
            picture, focal_hint = read_photo(self.paths[index], self._long_side)
        except UserError as error:
            return str(error)
        return Frame(index, index * _SECONDS_APART, picture, focal_hint=focal_hint)

    def _readable(self, outcomes: Iterator[Frame | str]) -> Iterator[Frame]:
        faults = []
        for outcome in outcomes:
            if isinstance(outcome, Frame):
                yield outcome
            else:
                faults.append(outcome)
        if len(faults) == len(self.paths):
            raise UserError(f"No photo in {self._folder} can be used. {faults[0]}")
        self.warnings[:] = [f"Skipped {len(faults)} of {len(self.paths)} photos. {faults[0]}"] if faults else []


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    """IMG_2 before IMG_10, whatever the case, and however the file system spells accents."""
    parts = re.split(r"(\d+)", unicodedata.normalize("NFC", path.stem).casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], path.name


def _without_twins(paths: list[Path]) -> list[Path]:
    """Phones can export a photo twice, as HEIC and as JPEG. The JPEG is quicker to read."""
    jpegs = {path.stem for path in paths if path.suffix.lower() in (".jpg", ".jpeg")}
    return [path for path in paths if not (path.suffix.lower() == ".heic" and path.stem in jpegs)]


def _advice(entries: list[Path]) -> str:
    for path in entries:
        if path.suffix.lower() in _RAW_SUFFIXES:
            return "Raw files cannot be read: export them as JPEG."
        if path.suffix.lower() in _VIDEO_SUFFIXES:
            return f"To use a video, name the file: {path}"
    if folders := [path for path in entries if path.is_dir()]:
        return f"Folders inside it are not searched: name one, such as {folders[0]}"
    return "JPEG, HEIC, AVIF, PNG, WebP, TIFF and BMP are read."
