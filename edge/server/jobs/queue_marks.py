"""A mark in a scan's folder says that the box has promised to work on it, and outlasts the server."""

import contextlib
import time
from enum import StrEnum

from pydantic import BaseModel, Field, ValidationError

from ....capture.atomic import replacing
from ...store.access import PRIVATE_FILE
from ...store.folder import ScanFolder

_NAME = ".queued"


class Purpose(StrEnum):
    SCAN = "scan"  # making a scan's first scene
    ADD = "add"
    IMPROVE = "improve"


class Mark(BaseModel):
    purpose: Purpose
    since: float = Field(default_factory=time.time)
    crashes: int = 0  # how often the server has died while it was at this work


def read_mark(folder: ScanFolder) -> Mark | None:
    with contextlib.suppress(OSError, ValidationError):
        return Mark.model_validate_json((folder.path / _NAME).read_bytes())
    return None


def write_mark(folder: ScanFolder, mark: Mark | None) -> None:
    """On a full disk the work is still done, unless the server stops first. The scan then reads as interrupted."""
    with contextlib.suppress(OSError):
        if mark is None:
            (folder.path / _NAME).unlink()
            return
        with replacing(folder.path / _NAME) as temporary:
            temporary.touch(PRIVATE_FILE)
            temporary.write_text(mark.model_dump_json())
