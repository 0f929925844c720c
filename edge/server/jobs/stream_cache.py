"""A finished scan's stream, kept in its folder so that it opens at once. It holds while its time is the scene's."""

import contextlib
import io
import os
from typing import BinaryIO

from ....capture.atomic import replacing
from ....export.stream.wire import HELLO
from ...store.access import PRIVATE_FILE
from ...store.folder import ScanFolder

_NAME = ".viewer.stream"
_OUTDATED_NAME = ".scene.stream"  # without a layout


def scene_time(folder: ScanFolder) -> int | None:
    return folder.scene_path.stat().st_mtime_ns if folder.scene_path.exists() else None


def cache_stream(folder: ScanFolder, messages: bytes, made_from: int) -> None:
    """`made_from` is the `scene_time` from before the scene was read."""
    with contextlib.suppress(OSError), replacing(folder.path / _NAME) as temporary:  # it can be made again
        temporary.touch(PRIVATE_FILE)
        temporary.write_bytes(HELLO + messages)
        os.utime(temporary, ns=(made_from, made_from))
        (folder.path / _OUTDATED_NAME).unlink(missing_ok=True)


def open_cached_stream(folder: ScanFolder) -> BinaryIO | None:
    """None if there is none of this scene, in this version of the stream's format."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as unwanted:
        file = unwanted.enter_context((folder.path / _NAME).open("rb"))
        if os.fstat(file.fileno()).st_mtime_ns == scene_time(folder) and file.read(len(HELLO)) == HELLO:
            file.seek(0)
            unwanted.pop_all()
            return file
    return None


def read_cached_stream(folder: ScanFolder) -> bytes:
    """Empty if there is none."""
    with open_cached_stream(folder) or io.BytesIO() as file:
        return file.read()
