"""Masks, which say what to ignore in a photo: how other tools name them, and how they are read."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from posixpath import normpath

import numpy as np
from pydantic import BaseModel

from ...arrays import Picture
from ...errors import UserError
from .decoding import decoded
from .entries import READING_ERRORS, Entry

_FOLDER = re.compile(r"masks?(_\d+)?", re.IGNORECASE)
_INVERTED = "dynamic_mask_"  # instant-ngp's, which are white where something is to be ignored
_SHARED = "mask"
_MAX_PROJECT_BYTES = 64_000_000
_LOSSY = {"JPEG", "WEBP", "AVIF", "HEIF"}


@dataclass(frozen=True)
class MaskFile:
    entry: Entry
    inverted: bool = False


def find_masks(photos: list[Entry], others: list[Entry], entries: list[Entry]) -> dict[Entry, MaskFile]:
    """Each photo's mask, from among the other pictures. `entries` are all the files, for a project's own list."""
    by_stem = {_folded(other.name.with_suffix("")): other for other in reversed(others)}
    folders = sorted({folder for other in others for folder in other.name.parents if _FOLDER.fullmatch(folder.name)})
    by_name = {entry.name: entry for entry in entries}
    listed = dict(_listed(entries))
    masks = {}
    for photo in photos:
        if name := listed.get(photo.name) or listed.get(photo.name.with_suffix("")):
            if name not in by_name:  # only what was found under the input can be named
                raise UserError(f"The project lacks {str(name)!r}, the mask of {photo.name}.")
            masks[photo] = MaskFile(by_name[name])
        elif stem := next((s for s in map(_folded, _stems(photo.name, folders)) if s in by_stem), None):
            masks[photo] = MaskFile(by_stem[stem], by_stem[stem].name.name.startswith(_INVERTED))
    return masks


def read_mask(mask: MaskFile, long_side: int) -> Picture:
    """uint8 (H, W), at the file's size or at least at long_side: 255 for what is to be ignored, and otherwise 0.

    Zero in the file means ignore, as in COLMAP and Nerfstudio, so masks of 0 and 1 work. So does transparency.
    """
    with decoded(mask.entry, long_side) as (image, _):
        levels = np.asarray(image.convert("LA").getchannel("A")) if image.has_transparency_data else None
        if levels is None or levels.all():
            levels = np.asarray(image if image.mode.startswith(("I", "F")) else image.convert("L"))
        wanted = levels > (127 if image.format in _LOSSY else 0)
        ignored: Picture = (wanted == mask.inverted) * np.uint8(255)
        return ignored


def _stems(photo: PurePosixPath, folders: Iterable[PurePosixPath]) -> Iterator[PurePosixPath]:
    """Where a photo's mask may be, less its extension, the likeliest first."""
    marked = [f"{name}{joint}mask" for name in (photo.name, photo.stem) for joint in "._-"]
    marked += [f"mask_{photo.stem}", f"{_INVERTED}{photo.stem}"]
    yield from (photo.with_name(name) for name in (photo.name, *marked))
    mirrors = []
    for folder in sorted(folders, key=lambda folder: -len(folder.parts)):
        if photo.is_relative_to(folder.parent):  # masks/ mirrors images/, or the folder that it is in
            between = photo.parent.relative_to(folder.parent).parts
            mirrors += [folder.joinpath(*between), folder.joinpath(*between[1:])]
    numbered = re.sub(r"^\D+(?=\d)", "mask_", photo.stem)
    for mirror in mirrors:
        yield from (mirror / name for name in (photo.name, photo.stem, *marked, numbered))
    yield photo.with_name(numbered)
    yield from (folder / _SHARED for folder in (*mirrors, photo.parent))


def _folded(name: PurePosixPath) -> str:
    return str(name).casefold()


class _ProjectFrame(BaseModel):
    file_path: str = ""
    mask_path: str | None = None


class _Project(BaseModel):
    frames: list[_ProjectFrame] = []


def _listed(entries: list[Entry]) -> Iterator[tuple[PurePosixPath, PurePosixPath]]:
    """The photos and masks that Nerfstudio's transforms.json pairs."""
    for entry in entries:
        if entry.name.match("transforms*.json"):
            try:
                with entry.open() as file:
                    project = _Project.model_validate_json(file.read(_MAX_PROJECT_BYTES).decode("utf-8-sig"))
            except READING_ERRORS:
                raise UserError(f"{entry.name} is damaged, or it is not a Nerfstudio project's.") from None
            for frame in project.frames:
                if frame.mask_path:
                    yield _beside(entry, frame.file_path), _beside(entry, frame.mask_path)


def _beside(project: Entry, given: str) -> PurePosixPath:
    return PurePosixPath(normpath(project.name.parent / given.replace("\\", "/")))
