"""Copies footage without its sound, location or other tags, and without encoding its pictures again where it can."""

import io
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition
from PIL import ExifTags, Image

from ...capture.errors import UserError
from ...capture.sources.files.archive import unpack
from ...capture.sources.files.decoding import decoded, opened
from ...capture.sources.files.entries import Entry, folder_entries
from ...capture.sources.files.inputs import open_input
from ...capture.sources.files.photo import SUFFIXES, read_photo
from ...capture.sources.sizes import MIN_SIDE

# JPEG's tag segments, and the starts of the three that say how to read its colours: JFIF, ICC and Adobe.
_TAG_MARKERS = {*range(0xE0, 0xF0), 0xFE}
_COLOUR_TAGS = (b"JFIF\0", b"ICC_PROFILE\0", b"Adobe")
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_END_OF_IMAGE = 0xD9
_LARGEST_FIT = 4096


@dataclass(frozen=True)
class Copied:
    frames: int | None = None  # of a video, counted
    warnings: tuple[str, ...] = ()  # about damage that the copy no longer shows


def copy_scrubbed(source: Path, folder: Path) -> Copied:
    """Makes one file or folder in `folder`."""
    if open_input(source, MIN_SIDE).is_video:
        return _copy_video(source, folder / source.name)
    if source.is_dir():
        _copy_album(source, folder / source.name)
        return Copied()
    with tempfile.TemporaryDirectory(dir=folder) as unpacked:
        unpack(source, Path(unpacked))
        _copy_album(Path(unpacked), folder / source.name)
    return Copied()


def _copy_album(source: Path, target: Path) -> None:
    """Only what is read: the photos, their masks, and any project file that names those."""
    used = set(open_input(source, MIN_SIDE).files)
    for entry in folder_entries(source):
        if entry.file in used or entry.name.match("transforms*.json"):
            (target / entry.name).parent.mkdir(parents=True, exist_ok=True)
            if entry.suffix in SUFFIXES:
                _copy_photo(entry, target / entry.name)
            else:
                shutil.copyfile(entry.file, target / entry.name)


def _copy_video(source: Path, target: Path) -> Copied:
    """Copies the video tracks' packets. The new container keeps their rotation and colours, and nothing else."""
    try:
        with av.open(str(source.resolve())) as given:
            stated = sum(track.frames for track in _tracks(given))
            # A muxer refuses a packet that is shown before it is decoded, and a trimmed iPhone video has those.
            leads = [
                0 if None in (each.dts, each.pts) else (each.dts or 0) - (each.pts or 0) for each in _packets(given)
            ]
        lead, copied = max([0, *leads]), Counter[int]()
        with av.open(str(source.resolve())) as given, av.open(str(target.absolute()), "w", _muxer(given)) as copy:
            copies = {track.index: copy.add_stream_from_template(track, opaque=True) for track in _tracks(given)}
            for packet in _packets(given):
                copied[packet.stream_index] += 1
                packet.stream = copies[packet.stream_index]
                packet.dts = None if packet.dts is None else packet.dts - lead
                copy.mux(packet)
    except (av.FFmpegError, ValueError) as error:
        if isinstance(error, OSError):
            raise
        raise UserError(f"{source.name} cannot be copied without its sound. Convert it to MP4.") from error
    warnings = (f"{source.name} is cut short: it has {copied.total()} of {stated} frames.",)
    return Copied(max(copied.values(), default=0), warnings if copied.total() < stated else ())


def _muxer(container: InputContainer) -> str:
    """The same kind of container, since that is sure to take the codec."""
    return {"mpeg": "vob"}.get(container.format.name, container.format.name.split(",")[0])


def _tracks(container: InputContainer) -> list[av.VideoStream]:
    videos = container.streams.video
    return [track for track in videos if track.codec_context and not track.disposition & Disposition.attached_pic]


def _packets(container: InputContainer) -> Iterator["av.Packet[Any]"]:
    with suppress(av.FFmpegError):  # damage that the demuxer cannot pass
        yield from (packet for packet in container.demux(*_tracks(container)) if packet.size and not packet.is_corrupt)


def _copy_photo(entry: Entry, target: Path) -> None:
    """The name stays, since masks are found by it, even where the format changes: readers go by the content."""
    try:
        content = _without_tags(entry)
    except UserError:
        content = b""  # it keeps its frame number, and will be reported as damaged
    target.write_bytes(content)


def _without_tags(entry: Entry) -> bytes:
    copy = io.BytesIO()
    with opened(entry) as image:
        if image.format in ("JPEG", "MPO"):
            return b"".join(_jpeg_without_tags(entry.file.read_bytes(), _needed_exif(image)))
        if image.format in ("HEIF", "AVIF") and not image.has_transparency_data:  # as PNG they would grow tenfold
            exif = _needed_exif(image)
            exif[ExifTags.Base.Orientation] = 1
            picture = Image.fromarray(read_photo(entry, _LARGEST_FIT).picture)
            picture.save(copy, "JPEG", quality=95, subsampling="4:4:4", exif=exif)
            return copy.getvalue()
    with decoded(entry, _LARGEST_FIT) as (image, _):
        storable = image.convert("RGB") if image.mode in ("CMYK", "YCbCr") else image
        storable.save(copy, "PNG", exif=_needed_exif(image), compress_level=1)
    return copy.getvalue()


def _needed_exif(image: Image.Image) -> Image.Exif:
    """Which way up it is, and its focal length."""
    given, needed = image.getexif(), Image.Exif()
    needed[ExifTags.Base.Orientation] = given.get(ExifTags.Base.Orientation, 1)
    if focal := given.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm):
        needed.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = focal
    return needed


def _jpeg_without_tags(data: bytes, exif: Image.Exif) -> Iterator[bytes]:
    """The first picture's segments. What follows it goes too: a motion photo has a video there, with sound."""
    tags = exif.tobytes()
    yield data[:2] + b"\xff\xe1" + (len(tags) + 2).to_bytes(2) + tags
    position = 2
    while marker := _MARKER.search(data, position):
        yield data[position : marker.start()]  # the coded picture, after a scan's header
        kind, content = data[marker.start() + 1], marker.end() + 2
        if kind == _END_OF_IMAGE:
            yield marker[0]
            return
        position = marker.end() + int.from_bytes(data[marker.end() : content])
        if kind not in _TAG_MARKERS or data.startswith(_COLOUR_TAGS, content):
            yield data[marker.start() : position]
    yield data[position:]
