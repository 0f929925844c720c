"""A scan's footage: the clips that it keeps under footage/, and the user's own files that it remembers."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote_to_bytes

from ...capture.atomic import TEMPORARY_PREFIX, sync
from ...capture.errors import UserError
from ...capture.sources.files.inputs import Input, open_input
from ...capture.sources.sizes import MIN_SIDE
from .access import PRIVATE_FOLDER, seal
from .record import FORMAT, Clip, ClipKind, ScanRecord
from .scrubbing import copy_scrubbed

if TYPE_CHECKING:
    from .folder import ScanFolder

FOOTAGE = "footage"
_ABANDONED_SECONDS = 3600


class Footage:
    """Any process may register a clip, even while another writes the scan."""

    def __init__(self, folder: "ScanFolder") -> None:
        self._folder, self.root = folder, folder.path / FOOTAGE

    def path(self, clip: Clip) -> Path:
        """The folder of a kept clip."""
        return self.root / str(clip.number)

    def keep(self, source: Path) -> Clip:
        """Copies in a video, or a folder or zip of photos, without sound or location. It is on the disk on return."""
        with self._staging() as staged:
            copied = copy_scrubbed(source, Path(staged))
            seal(Path(staged))
            return self._register(ClipKind.UPLOAD, Path(staged), name=source.name, **asdict(copied))

    def start_recording(self) -> Clip:
        """A live walk, whose recorder fills its `path`."""
        with self._staging() as staged:
            return self._register(ClipKind.LIVE, Path(staged), name="The live walk")

    def remember(self, source: Path) -> Clip:
        """Notes where the user's video or photos are, and what they hold, without copying them."""
        digest, source = _digest(open_input(source, MIN_SIDE).files), source.resolve()
        places = source, os.path.relpath(source, self._folder.path.resolve())
        return self._register(
            ClipKind.FILE, None, name=source.name, sha256=digest, source=[quote(os.fsencode(each)) for each in places]
        )

    def open(self, clip: Clip, long_side: int) -> Input:
        """Raises a UserError that says so if the clip was dropped, has gone or has changed."""
        if clip.dropped:
            raise UserError(f"{clip.name} was dropped from the scan's footage.")
        if clip.kind is ClipKind.FILE:
            return self._open_remembered(clip, long_side)
        path = self.path(clip)
        source = open_input(path if clip.kind is ClipKind.LIVE else next(path.glob("*"), path), long_side)
        source.count = clip.frames or source.count  # some containers let it only be guessed
        return source

    def forget(self, clip: Clip) -> None:
        """Takes out a clip that the scene owes nothing to."""
        self._change([clip], lambda _: None)
        shutil.rmtree(self.path(clip), ignore_errors=True)

    def mark_read(self, clips: Iterable[Clip]) -> None:
        self._change(clips, lambda clip: clip.model_copy(update={"read": True}))

    def drop(self) -> None:
        """Deletes the kept clips. The scene, its keyframes and its map stay."""
        with self._folder.writing():
            record = self._folder.record()
            kept = [clip for clip in record.clips if clip.kind is not ClipKind.FILE]
            if record.awaits_reading:
                raise UserError("Part of this scan's footage has not been read yet. Finish the scan first.")
            self._change(kept, lambda clip: clip.model_copy(update={"dropped": True}))
            for clip in kept:
                shutil.rmtree(self.path(clip), ignore_errors=True)

    def tidy(self) -> None:
        """Deletes copies that were cut off long ago. A newer one may be another process's, and still going on."""
        for staged in self.root.glob(f"{TEMPORARY_PREFIX}*"):
            with suppress(OSError):
                if time.time() - staged.stat().st_mtime > _ABANDONED_SECONDS:
                    shutil.rmtree(staged)

    def _staging(self) -> tempfile.TemporaryDirectory[str]:
        self.root.mkdir(PRIVATE_FOLDER, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=self.root)

    def _register(self, kind: ClipKind, staged: Path | None, **fields: object) -> Clip:
        def registered(record: ScanRecord) -> ScanRecord:
            number = 1 + max((clip.number for clip in record.clips), default=0)
            clip = Clip.model_validate({"number": number, "kind": kind} | fields)
            if staged:
                shutil.rmtree(self.path(clip), ignore_errors=True)  # left by a process that died just here
                staged.rename(self.path(clip))
                sync(self.root)
            return record.changed(clips=[*record.clips, clip], format=FORMAT)

        return self._folder.amend(registered).clips[-1]

    def _change(self, clips: Iterable[Clip], changed: Callable[[Clip], Clip | None]) -> None:
        numbers = {clip.number for clip in clips}

        def amended(record: ScanRecord) -> ScanRecord:
            clips = [changed(clip) if clip.number in numbers else clip for clip in record.clips]
            return record.changed(clips=[clip for clip in clips if clip])

        self._folder.amend(amended)

    def _open_remembered(self, clip: Clip, long_side: int) -> Input:
        places = [self._folder.path.resolve() / os.fsdecode(unquote_to_bytes(place)) for place in clip.source]
        for place in filter(os.path.exists, places):
            with suppress(UserError, OSError):
                if _digest((source := open_input(place, long_side)).files) == clip.sha256:
                    return source
        fate = "has changed since it was added" if any(map(os.path.exists, places)) else "has gone"
        raise UserError(f"{places[0] if places else clip.name} {fate}.")


def _digest(files: Iterable[Path]) -> str:
    """Of their content alone, since a copy has other times."""
    whole = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()
