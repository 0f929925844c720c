"""Opens what a user names as input: a video file, a folder or zip of photos, or the recording of a live walk."""

from collections.abc import Container, Iterator
from pathlib import Path
from typing import Protocol

from ...errors import UserError
from ...frame import Frame
from ..live.recorded import Recorded, is_recorded
from .album import Album
from .archive import is_zip, zip_entries
from .entries import folder_entries
from .photo import SUFFIXES
from .recording import Recording


class Input(Protocol):
    is_video: bool
    count: int | None  # as its header says, so good for a progress bar only
    files: list[Path]  # all that it reads from the disk
    warnings: list[str]  # complete once the frames have run out

    def frames(self, only: Container[int] | None = None) -> Iterator[Frame]:
        """Upright sRGB pictures without bars, from the start, or only those with these indices.

        Their sizes may differ: see `Conformer`.
        """


def open_input(path: Path, long_side: int) -> Input:
    """Raises UserError unless there is at least one frame to read."""
    try:
        if is_recorded(path):
            return Recorded(path, long_side)
        if path.is_dir():
            return Album(path, folder_entries(path), long_side)
        if not path.exists():
            raise UserError(f"{path} does not exist.")
        if not path.is_file():
            raise UserError(f"{path} is neither a file nor a folder.")
        if not path.stat().st_size:
            raise UserError(f"{path} is empty.")
        if path.suffix.lower() in SUFFIXES:
            raise UserError(f"{path} is one photo. A scan needs a video, or a folder of photos taken while moving.")
        return Album(path, zip_entries(path), long_side) if is_zip(path) else Recording(path, long_side)
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
