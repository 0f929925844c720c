"""Puts uploaded files into a scan. Strangers' files can take much memory, so it is not for the server's process."""

from pathlib import Path

from ....capture.errors import UserError
from ...store.folder import ScanFolder


def keep_all(scan: Path, sources: list[Path]) -> None:
    """Keeps every source as a clip, or none."""
    footage, clips = ScanFolder(scan).footage, []
    try:
        for source in sources:
            clips.append(footage.keep(source))
    except BaseException as error:
        for clip in clips:
            footage.forget(clip)
        if isinstance(error, UserError):
            raise UserError(str(error).replace(f"{source.parent}/", "")) from None
        raise
