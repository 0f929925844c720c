"""A live walk on disk, as it was received.

The compressed frames are in one IVF file for each codec, and `frames.jsonl` has a line for each, in the order of time.
The files only grow, so a recording that was cut off is whole up to there.
"""

import struct
from collections.abc import Container, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from ...atomic import sync
from ...frame import Frame
from .encoded import Codec, Decoder, Encoded, Vector, picture_of

_TABLE = "frames.jsonl"
_FILES: dict[Codec, tuple[str, bytes]] = {
    "h264": ("h264.ivf", b"H264"),
    "vp8": ("vp8.ivf", b"VP80"),
    "mjpeg": ("held.ivf", b"MJPG"),
}
# IVF is the plainest container that FFmpeg and VLC play. It needs no index, and no picture size.
_FILE_HEADER = struct.Struct("<4sHH4s4xII8x")  # signature, version, this size, codec, ticks and seconds of the clock
_FRAME_HEADER = struct.Struct("<IQ")  # bytes, time
_TICKS = 90_000
_MAX_FRAME_BYTES = 1 << 26


class _Line(BaseModel):
    index: NonNegativeInt | None  # None: only to be decoded
    seconds: float = Field(allow_inf_nan=False)
    codec: Codec
    offset: NonNegativeInt
    size: int = Field(ge=0, le=_MAX_FRAME_BYTES)
    is_key: bool = False
    up: Vector | None = None
    least_side: NonNegativeInt = 0


class Recorder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[str, BinaryIO] = {}

    def write(self, index: int | None, frame: Encoded) -> None:
        name, code = _FILES[frame.codec]
        if name not in self._files:
            self._append(name, _FILE_HEADER.pack(b"DKIF", 0, _FILE_HEADER.size, code, _TICKS, 1))
        size = len(frame.data)
        end = self._append(name, _FRAME_HEADER.pack(size, round(frame.seconds * _TICKS)) + frame.data)
        line = _Line.model_validate(vars(frame) | {"index": index, "offset": end - size, "size": size})
        self._append(_TABLE, line.model_dump_json(exclude_defaults=True).encode() + b"\n")

    def close(self) -> None:
        """Returns once all is on the disk."""
        with ExitStack() as files:
            for name, file in self._files.items():
                files.enter_context(file)
                sync(self._folder / name)
        sync(self._folder)

    def _append(self, name: str, data: bytes) -> int:
        if name not in self._files:
            self._files[name] = (self._folder / name).open("xb")
        file = self._files[name]
        file.write(data)
        file.flush()
        return file.tell()


class Recorded:
    """An Input. Each frame has the index, the time and the gravity that it had live."""

    is_video = True

    def __init__(self, folder: Path, long_side: int) -> None:
        self._folder, self._long_side = folder, long_side
        self._lines = list(_whole_lines(folder))
        self.count: int | None = sum(line.index is not None for line in self._lines)
        self.files = sorted(folder.iterdir())
        self.warnings: list[str] = []

    def frames(self, only: Container[int] | None = None) -> Iterator[Frame]:
        """With `only`, just the frames of those indices, which is quicker."""
        decoder, damaged = Decoder(), 0
        with ExitStack() as stack:
            codecs = {line.codec for line in self._lines}
            files = {codec: stack.enter_context((self._folder / _FILES[codec][0]).open("rb")) for codec in codecs}
            for line in self._lines:
                files[line.codec].seek(line.offset)
                data = files[line.codec].read(line.size)
                decoded = decoder.decode(Encoded(line.codec, data, line.seconds, line.is_key))
                if line.index is None:
                    continue
                if decoded is None:
                    damaged += 1
                elif only is None or line.index in only:
                    picture = picture_of(decoded, self._long_side, line.least_side)
                    yield Frame(line.index, line.seconds, picture, None if line.up is None else np.array(line.up))
        self.warnings[:] = [f"{damaged} of the live walk's frames could not be decoded."] if damaged else []


def is_recorded(path: Path) -> bool:
    return (path / _TABLE).is_file() and any((path / name).is_file() for name, _ in _FILES.values())


def _whole_lines(folder: Path) -> Iterator[_Line]:
    """Those that were written to the end, and whose frames were too."""
    sizes = {codec: path.stat().st_size for codec, (name, _) in _FILES.items() if (path := folder / name).exists()}
    with suppress(FileNotFoundError), (folder / _TABLE).open("rb") as table:
        for text in table:
            with suppress(ValidationError):
                line = _Line.model_validate_json(text)
                if line.offset + line.size <= sizes.get(line.codec, -1):
                    yield line
