"""Makes a scan from the user's files, or adds them to one."""

import threading
from collections.abc import Sequence
from pathlib import Path

from ...capture.errors import UserError
from ...capture.sources.files.inputs import open_input
from ...capture.sources.sizes import MIN_SIDE
from ..events import Listener
from ..store.folder import ScanFolder
from ..store.record import ScanRecord
from .refining import refine
from .resources import Resources


def check_inputs(sources: Sequence[Path], realtime: bool = False) -> None:
    """Names a mistake before anything slow begins, and before any file is made."""
    if not sources:
        raise UserError("Name at least one video, or folder of photos.")
    for source in sources:
        if not open_input(source, MIN_SIDE).is_video and realtime:
            raise UserError(f"--realtime needs a video, and {source} holds photos.")


def add_files(
    folder: ScanFolder,
    sources: Sequence[Path],
    resources: Resources,
    listener: Listener,
    *,
    stop: threading.Event | None = None,
    realtime: bool = False,
) -> ScanRecord:
    """Remembers videos or folders of photos, and reads them. If one is refused, an earlier scan takes none of them."""
    was, clips = folder.record(), []
    was_empty = not (was.clips or folder.has_keyframes)
    try:
        for source in sources:
            clips.append(folder.footage.remember(source))
        for waiting in was.clips if was.finished else []:  # the same command again, after it was stopped
            if not waiting.read and waiting.sha256 in [clip.sha256 for clip in clips]:
                folder.footage.forget(waiting)
        return refine(folder, resources, listener, stop=stop, realtime=realtime)
    except UserError:
        for clip in [] if was_empty else clips:
            folder.footage.forget(clip)
        raise
