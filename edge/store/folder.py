"""A scan on disk. docs/scan-format.md describes the files."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

from ...capture.arrays import Picture
from ...capture.atomic import TEMPORARY_PREFIX, replacing
from ...capture.errors import UserError
from ...capture.keyframe import Keyframe
from ...capture.saved_map import SavedMap
from ..settings import Settings
from . import pictures, results
from .access import PRIVATE_FILE, PRIVATE_FOLDER, is_locked, locked
from .footage import FOOTAGE, Footage
from .journal import JOURNAL, Journal
from .map_file import MAP, read_map
from .record import FORMAT, MAX_NAME_LENGTH, Counts, ScanRecord, State, printable, read_record
from .replay import replay
from .scan import Scan, Span
from .swap import SAVING, Swap

RECORD = "scan.json"
_WRITER_LOCK = ".writer.lock"
_RECORD_LOCK = ".record.lock"
_WORK = ".work"  # a later run's pictures, until it saves
_CONTENT = (*results.NAMES, JOURNAL)
_LOCK_TRIES, _LOCK_PAUSE_SECONDS = 10, 0.02


@dataclass(frozen=True)
class DiskUse:
    """In bytes."""

    total: int
    footage: int  # the part that dropping the footage would free


class ScanFolder:
    """Any process may read and `update`. The journal and `save` are for whoever is `writing()`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.footage = Footage(self)
        self._swap = Swap(path, _CONTENT)
        self._is_writer = False

    @classmethod
    def create(cls, path: Path, settings: Settings, name: str | None = None) -> "ScanFolder":
        """Starts a scan, overwriting nothing but an earlier attempt that kept no keyframe and no footage."""
        folder = cls(path)
        name = printable(name or path.resolve().name)[:MAX_NAME_LENGTH] or "Scan"
        record = ScanRecord(state=State.LIVE, name=name, settings=settings)
        folder.check_vacant()
        path.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        if not any(path.iterdir()):  # a folder that holds other things keeps its own permissions
            path.chmod(PRIVATE_FOLDER)
        with locked(path / _RECORD_LOCK):
            folder.check_vacant()
            (path / JOURNAL).unlink(missing_ok=True)
            folder._write_record(record)
        return folder

    @classmethod
    def open(cls, path: Path) -> "ScanFolder":
        if not (path / RECORD).is_file():
            raise UserError(
                f"{path} is not a scan folder: " + (f"it has no {RECORD}." if path.exists() else "it does not exist.")
            )
        folder = cls(path)
        folder.record()
        return folder

    @property
    def scene_path(self) -> Path:
        return self.path / results.SCENE

    @property
    def thumbnail_path(self) -> Path:
        return self.path / results.THUMBNAIL

    def keyframe_path(self, index: int) -> Path:
        """Where a keyframe's picture is, in whichever segment, or for the writer its newest. It need not exist."""
        relative = Path(pictures.IMAGES, pictures.picture_name(index))
        saved, new = self.path / relative, self.path / _WORK / relative
        places = chain([new] * self._is_writer, [saved], self.path.glob(f"{results.SEGMENTS}/*/{relative}"), [new])
        return next(filter(Path.exists, places), saved)

    @property
    def has_results(self) -> bool:
        """Whether a `save` has completed."""
        with self.holding_still():
            return self._holds_results()

    @property
    def has_keyframes(self) -> bool:
        return any(self.path.glob(f"{pictures.IMAGES}/*"))

    @property
    def has_writer(self) -> bool:
        return is_locked(self.path / _WRITER_LOCK)

    def record(self) -> ScanRecord:
        """scan.json, with the state that is true now: not running without a writer, nor done with a clip unread."""
        self._swap.settle()
        record = read_record(self.path / RECORD)
        if record.state.running and not self.has_writer:
            record = read_record(self.path / RECORD)  # its writer may have ended properly just now
            if record.state.running:
                record = record.changed(state=State.DONE if record.finished else State.INTERRUPTED)
        if record.state is State.DONE and record.awaits_reading:
            return record.changed(state=State.INTERRUPTED)
        return record

    def update(self, **fields: object) -> ScanRecord:
        """Changes some fields of scan.json. Other processes' changes to other fields are kept."""
        if fields.get("state") == State.DONE:
            fields["finished"] = datetime.now(UTC)
        self.amend(lambda record: record.changed(**fields))
        return self.record()

    def amend(self, change: Callable[[ScanRecord], ScanRecord]) -> ScanRecord:
        """Replaces scan.json by a function of what it holds, while no other process can change it."""
        with locked(self.path / _RECORD_LOCK):
            self._write_record(record := change(read_record(self.path / RECORD)))
        return record

    def disk_use(self) -> DiskUse:
        return DiskUse(_bytes_under(self.path), _bytes_under(self.footage.root))

    def check_whole(self, name: str) -> None:
        """Raises a UserError that names a scene file if it is missing or was cut short."""
        results.check_whole(self.path / name)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Makes the caller the scan's only writer, until the block ends or its process dies."""
        with ExitStack() as held:
            for _ in range(_LOCK_TRIES):  # a reader's glance at the lock holds it for a moment
                try:
                    held.enter_context(locked(self.path / _WRITER_LOCK, wait=False))
                    break
                except BlockingIOError:
                    time.sleep(_LOCK_PAUSE_SECONDS)
            else:
                raise UserError(f"Another walksplat is working on {self.path}.")
            with locked(self.path / _RECORD_LOCK):
                for leftover in self.path.glob(f"{TEMPORARY_PREFIX}*"):
                    leftover.unlink()
            self.footage.tidy()
            shutil.rmtree(self.path / _WORK, ignore_errors=True)
            held.callback(shutil.rmtree, self.path / _WORK, ignore_errors=True)
            held.callback(setattr, self, "_is_writer", False)
            self._is_writer = True
            yield

    def holding_still(self) -> AbstractContextManager[None]:
        """No `save` replaces the files during the block, so what it reads belongs together."""
        return self._swap.holding_still()

    def journal(self) -> Journal:
        """Starts a journal. Over an earlier scan, which stands until the next `save`, it is a throwaway one."""
        if self.has_keyframes or self._holds_results():
            return Journal(self._work_folder())
        (self.path / JOURNAL).unlink(missing_ok=True)
        return Journal(self.path)

    def revise_picture(self, index: int, picture: Picture) -> None:
        """Gives a keyframe another picture: for the writer at once, and for others from the next `save`."""
        pictures.put_picture(picture, self._work_folder() / pictures.IMAGES, index)

    def save(self, scan: Scan, thumbnail: Picture | None = None, saved_map: SavedMap | None = None) -> None:
        """Replaces the journal or the earlier results, all at once or not at all, and updates the counts."""
        with self._swap.replacing() as staged:
            warnings = results.write_results(scan, staged, self.keyframe_path, saved_map)
            if thumbnail is not None:
                pictures.write_picture(thumbnail, staged / results.THUMBNAIL)
        scene, spans = scan.segments[0], _spans(scan, 0).values()
        counts = Counts(
            frames=sum(span.frames for span in spans),
            unread=sum(span.unread for span in spans),
            posed=len(scene.trajectory),
            keyframes=len(scene.keyframes),
            splats=len(scene.gaussians or ()),
            segments=len(scan.segments),
        )
        lasting = [warning for warning in self.record().warnings if not warning.startswith(results.MISSING_FILE)]
        self.update(format=FORMAT, counts=counts, warnings=lasting + warnings)

    def load_map(self) -> SavedMap | None:
        """None for a scan of format 1, or one that has no results."""
        with self.holding_still():
            return read_map(self.path / MAP) if (self.path / MAP).exists() else None

    def load(self, images: bool = True) -> Scan:
        """The saved scan, or else the journalled one. Without `images`, pictures are black and take no memory."""
        with self.holding_still():
            scan = self._load_unread()
            if not images:
                return scan
            read = [replace(part, keyframes=list(map(self.with_picture, part.keyframes))) for part in scan.segments]
            return replace(scan, segments=read)

    def with_picture(self, keyframe: Keyframe) -> Keyframe:
        """Reads one picture of a scan that was loaded without them."""
        image = pictures.read_picture(self.keyframe_path(keyframe.frame.index), keyframe.camera)
        return replace(keyframe, frame=replace(keyframe.frame, image=image))

    def _load_unread(self) -> Scan:
        record = read_record(self.path / RECORD)
        if (self.path / JOURNAL).exists():
            return replay(self.path)
        if record.state is not State.DONE and not self._holds_results():
            return Scan([])
        scan = results.read_results(self.path)
        return replace(scan, spans=_spans(scan, record.counts.frames))

    def _work_folder(self) -> Path:
        for folder in (self.path / _WORK, self.path / _WORK / pictures.IMAGES):
            folder.mkdir(PRIVATE_FOLDER, exist_ok=True)
        return self.path / _WORK

    def _holds_results(self) -> bool:
        return (self.path / results.POSES).exists() or self.scene_path.exists()

    def _write_record(self, record: ScanRecord) -> None:
        with replacing(self.path / RECORD) as temporary:
            temporary.touch(PRIVATE_FILE)
            temporary.write_bytes(record.model_dump_json(indent=2).encode() + b"\n")

    def check_vacant(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is a file, and a scan needs a folder.")
        taken = [name for name in (*_CONTENT, SAVING, FOOTAGE, _WORK) if os.path.lexists(self.path / name)]
        if (self.path / RECORD).exists():
            if not self._is_empty_attempt(taken):
                raise UserError(f"{self.path} holds another scan. Choose another folder.")
        elif taken:
            raise UserError(f"{self.path} already holds {taken[0]}, which a scan would replace. Choose another folder.")

    def _is_empty_attempt(self, taken: list[str]) -> bool:
        try:
            state = read_record(self.path / RECORD).state
        except UserError:
            return False
        has_content = set(taken) - {JOURNAL, pictures.IMAGES, FOOTAGE, _WORK} or self.has_keyframes
        return not (state is State.DONE or has_content or any(self.footage.root.glob("*")) or self.has_writer)


def _spans(scan: Scan, frames: int) -> dict[int, Span]:
    """A scan of format 1 has none, and is one clip of so many frames, without footage."""
    if scan.spans:
        return scan.spans
    seconds = {index: row[0] for segment in scan.segments for index, row in segment.trajectory.items()}
    frames, length = max(frames, len(seconds)), 1 + max(seconds, default=0)
    return {0: Span(0, max(frames, length), 0.0, max(seconds.values(), default=0.0), frames, frames)}


def _bytes_under(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # a writer has just moved it
                total += os.lstat(Path(parent, name)).st_size
    return total
