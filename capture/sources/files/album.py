"""A folder or a zip of photos as a source of frames."""

import os
from collections.abc import Container, Iterator
from pathlib import Path

import cv2

from ...errors import UserError
from ...frame import Frame
from ..bars import WHOLE
from .entries import Entry
from .framing import find_framing
from .listing import list_photos
from .photo import read_photo
from .read_ahead import map_ahead

_SECONDS_APART = 1.0
_MAX_THREADS = 4
_RAW_SUFFIXES = {".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"}
_VIDEO_SUFFIXES = {".mp4", ".mov", ".m4v", ".webm", ".mkv", ".avi"}


class Album:
    is_video = False

    def __init__(self, path: Path, entries: list[Entry], long_side: int) -> None:
        self._path, self._long_side = path, long_side
        self._listing = list_photos(entries)
        self._photos = self._listing.photos
        if not self._photos:
            raise UserError(f"{path} holds no photos. {_advice(path, entries)}")
        masks = list(self._listing.masks.values())
        self.files = list(dict.fromkeys(entry.file for entry in self._photos + [mask.entry for mask in masks]))
        self.count: int | None = len(self._photos)
        self.warnings = list(self._listing.warnings)
        self._framing = find_framing(self._photos, masks)
        next(self._readable(map(self._read, range(len(self._photos)))))  # refuses a bad folder before any work begins

    def frames(self, only: Container[int] | None = None) -> Iterator[Frame]:
        """A photo that cannot be read leaves a gap in the indices, and a warning."""
        wanted = [index for index in range(len(self._photos)) if only is None or index in only]
        return self._readable(map_ahead(self._read, wanted, min(_MAX_THREADS, os.cpu_count() or 1)))

    def _read(self, index: int) -> Frame | str:
        entry = self._photos[index]
        window = self._framing.windows.get(entry, WHOLE)
        try:
            photo = read_photo(entry, self._long_side, window, self._listing.masks.get(entry))
        except UserError as error:
            return str(error)
        picture, alpha, wanted, framing = photo.picture, photo.alpha, photo.wanted, self._framing
        matte, blank = alpha if framing.is_cut_out else None, None
        if wanted is not None and framing.is_outlined:
            picture = cv2.multiply(picture, cv2.merge([wanted] * 3), scale=1 / 255)
            matte = wanted if matte is None else cv2.multiply(matte, wanted, scale=1 / 255)
        for cover, is_matte in ((alpha, framing.is_cut_out), (wanted, framing.is_outlined)):
            if cover is not None and not is_matte:
                blank = (cover < 255) | (False if blank is None else blank)
        seconds = index * _SECONDS_APART
        return Frame(index, seconds, picture, focal_hint=photo.focal_hint, blank=blank, matte=matte)

    def _readable(self, outcomes: Iterator[Frame | str]) -> Iterator[Frame]:
        faults, count = [], len(self._photos)
        for outcome in outcomes:
            if isinstance(outcome, Frame):
                yield outcome
            else:
                faults.append(outcome)
        if len(faults) == count:
            raise UserError(f"No photo in {self._path} can be used. {faults[0]}")
        skipped = [f"Skipped {len(faults)} of {count} photos. {faults[0]}"] if faults else []
        self.warnings[:] = self._listing.warnings + skipped


def _advice(path: Path, entries: list[Entry]) -> str:
    if any(entry.name.match("images/*.jpg") and len(entry.name.parts) == 2 for entry in entries):
        return f"It is a scan. To start again from its keyframes, name {path / 'images'}"
    for entry in entries:
        if entry.suffix in _RAW_SUFFIXES:
            return "Raw files cannot be read: export them as JPEG."
        if entry.suffix in {*_VIDEO_SUFFIXES, ".zip"}:
            if entry.file == path:
                return f"To use {entry.name}, unpack it first."
            return f"To use a video or a zip, name the file: {entry.file}"
    return "JPEG, HEIC, AVIF, PNG, WebP, TIFF and BMP are read."
