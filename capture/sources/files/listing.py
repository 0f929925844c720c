"""Tells the photos of a walk from the other pictures that apps and tools keep with them, and puts them in order."""

import json
import re
import unicodedata
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import PurePosixPath

from PIL import Image

from ...errors import UserError
from .decoding import decoded, opened
from .entries import READING_ERRORS, Entry
from .masks import MaskFile, find_masks
from .photo import SUFFIXES

_SCAN_RECORD, _MAX_RECORD_BYTES = "scan.json", 1_000_000
_SCANS_OWN = {"thumbnail.jpg", "images", "segments", "sparse", "footage"}
_PROJECT_PHOTOS = re.compile(r"images(?:_(\d+))?", re.IGNORECASE)  # images_4 holds them at a quarter of the size
_PROJECT_MARKS = re.compile(r"sparse|colmap|transforms.*\.json|database\.db|poses_bounds\.npy")
_WALK = 3  # fewer photos than this, beside a project's, are its previews
_ROLES = (
    "(?:mask|matte|alpha|seg|segmentation|depth|disp|disparity|conf|confidence|normal|thumb|thumbnail|preview|cover"
    "|texture|textured)s?"
)
_ROLE_IN_NAME = re.compile(rf"(?<![a-z]){_ROLES}(?![a-z])", re.IGNORECASE)
_ROLE_FOLDER = re.compile(rf"(\w+_)?{_ROLES}(_?maps?|_?images)?(_\d+)?", re.IGNORECASE)
_LOSSLESS = {".png", ".tif", ".tiff", ".bmp"}
_ICON_SIDE = 320
_GLANCE_SIDE = 64
_GREY_SAY = 1 / 16  # a grey series is the photos only if it far outweighs the coloured ones


class _Verdict(Enum):
    """That a picture is not a photo of the walk."""

    SURE = auto()
    LIKELY = auto()  # so the user is told, unless it turns out to be a mask


@dataclass(frozen=True)
class Listing:
    photos: list[Entry]
    masks: dict[Entry, MaskFile]  # by photo
    warnings: list[str]


def list_photos(entries: list[Entry]) -> Listing:
    entries = sorted(_without_scans(entries), key=_natural_order)
    pictures = _without_twins([entry for entry in entries if entry.suffix in SUFFIXES])
    others = _outside_projects(entries, pictures)
    others |= _companions([picture for picture in pictures if picture not in others])
    photos = [picture for picture in pictures if picture not in others]
    masks = find_masks(photos, [picture for picture in pictures if picture in others], entries)
    mask_files = {mask.entry for mask in masks.values()}
    doubtful = [picture for picture in pictures if others.get(picture) is _Verdict.LIKELY and picture not in mask_files]
    return Listing([photo for photo in photos if photo not in mask_files], masks, _left_out(doubtful))


def _left_out(pictures: list[Entry]) -> list[str]:
    count = f"{len(pictures)} pictures" if len(pictures) > 1 else "1 picture"
    reason = "as neither photos of the walk nor their masks"
    return [f"Left out {count}, {reason}. The first is {first.name}." for first in pictures[:1]]


def _natural_order(entry: Entry) -> list[tuple[list[str | int], str]]:
    """IMG_2 before IMG_10, whatever the case, and however the file system spells accents."""

    def pieces(name: str) -> list[str | int]:
        parts = re.split(r"(\d{1,200})", unicodedata.normalize("NFC", name).casefold())
        return [int(part) if place % 2 else part for place, part in enumerate(parts)]

    name = entry.name
    return [(pieces(folder), folder) for folder in name.parent.parts] + [(pieces(name.stem), name.name)]


def _without_scans(entries: list[Entry]) -> list[Entry]:
    """Leaves out what walksplat wrote, wherever a scan was made among the photos."""
    scans = [entry.name.parent for entry in entries if entry.name.name == _SCAN_RECORD and _is_scan_record(entry)]
    own = {scan / name for scan in scans for name in _SCANS_OWN}
    return [entry for entry in entries if own.isdisjoint((entry.name, *entry.name.parents))] if own else entries


def _is_scan_record(entry: Entry) -> bool:
    with suppress(*READING_ERRORS, TypeError), entry.open() as file:
        return {"format", "state"} <= set(json.loads(file.read(_MAX_RECORD_BYTES)))
    return False


def _without_twins(pictures: list[Entry]) -> list[Entry]:
    """Phones can export a photo twice, as HEIC and as JPEG. The JPEG is quicker to read."""
    jpegs = {each.name.with_suffix("") for each in pictures if each.suffix in (".jpg", ".jpeg")}
    return [each for each in pictures if not (each.suffix == ".heic" and each.name.with_suffix("") in jpegs)]


def _outside_projects(entries: list[Entry], pictures: list[Entry]) -> dict[Entry, _Verdict]:
    """The pictures that lie in a project but outside its images/."""
    marked = {part.parent for entry in entries for part in _lineage(entry) if _PROJECT_MARKS.fullmatch(part.name)}
    loose: defaultdict[PurePosixPath, int] = defaultdict(int)
    homes: defaultdict[PurePosixPath, set[tuple[int, PurePosixPath]]] = defaultdict(set)
    for picture in pictures:
        loose[picture.name.parent] += not _has_role(picture.name)
        for folder in picture.name.parents:
            if match := _PROJECT_PHOTOS.fullmatch(folder.name):
                homes[folder.parent].add((int(match[1] or 0), folder))
    outside = {}
    for picture in pictures:
        for part in _lineage(picture):
            project = part.parent
            if project in homes and (project in marked or loose[project] < _WALK) and part != min(homes[project])[1]:
                is_preview = part == picture.name and _has_role(part)
                outside[picture] = _Verdict.SURE if project in marked or is_preview else _Verdict.LIKELY
    return outside


def _lineage(entry: Entry) -> tuple[PurePosixPath, ...]:
    return entry.name, *entry.name.parents[:-1]


def _has_role(name: PurePosixPath) -> bool:
    """Whether a picture's path calls it something other than a photo. A photo of a carved mask may be so called too."""
    marked = _ROLE_IN_NAME.search(name.stem) or any(map(_ROLE_FOLDER.fullmatch, name.parent.parts))
    return bool(marked or (name.suffix.lower() == ".png" and PurePosixPath(name.stem).suffix.lower() in SUFFIXES))


@dataclass(frozen=True)
class _Series:
    """Pictures in one folder whose names differ only in their numbers. One header speaks for them all."""

    members: list[Entry]
    long_side: int  # 0 if none could be read
    is_grey: bool

    @classmethod
    def of(cls, members: list[Entry]) -> "_Series":
        for member in members[:_WALK]:
            with suppress(UserError), opened(member) as image:
                return cls(members, max(image.size), Image.getmodebase(image.mode) != "RGB")
        return cls(members, 0, False)

    def verdict(self, main: "_Series") -> _Verdict | None:
        """None if these are photos too."""
        first, is_small = self.members[0], 0 < 2 * self.long_side <= main.long_side
        if not _has_role(first.name) or _has_role(main.members[0].name):
            is_map = self.is_grey and first.suffix in _LOSSLESS and not main.is_grey
            return _Verdict.LIKELY if is_map or (is_small and self.long_side <= _ICON_SIDE) else None
        if is_small or len(self.members) == 1 < len(main.members) or not _is_colourful(first):
            return _Verdict.LIKELY if "mask" in str(first.name).casefold() else _Verdict.SURE
        return _Verdict.LIKELY if first.suffix in _LOSSLESS else None


def _companions(pictures: list[Entry]) -> dict[Entry, _Verdict]:
    """The masks, depths and previews, judged against the series that holds the most pixels."""
    by_pattern = defaultdict(list)
    for picture in pictures:
        by_pattern[picture.name.parent, re.sub(r"\d+", "0", picture.name.name)].append(picture)
    if len(by_pattern) < 2:
        return {}
    every_series = [_Series.of(members) for members in by_pattern.values()]
    plain = [series for series in every_series if not _has_role(series.members[0].name)]
    if sum(len(series.members) for series in plain) < 2:
        plain = every_series
    main = max(
        plain, key=lambda series: len(series.members) * series.long_side**2 * (_GREY_SAY if series.is_grey else 1)
    )
    verdicts = ((series, series.verdict(main)) for series in every_series if series is not main)
    return {member: verdict for series, verdict in verdicts if verdict for member in series.members}


def _is_colourful(picture: Entry) -> bool:
    """Whether it has more colours than a grey picture or a palette can."""
    with suppress(UserError), decoded(picture, _GLANCE_SIDE) as (image, size):
        return image.resize(size, Image.Resampling.NEAREST).convert("RGB").getcolors(256) is None
    return True
