"""What the tracker learns, written down as it goes, so that a scan outlives its process."""

import os
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Self

from ...capture.atomic import sync
from ...capture.frame import Frame
from ...capture.keyframe import Correction, Placement, Solution, Tracked
from . import pictures
from .access import PRIVATE_FILE, PRIVATE_FOLDER
from .scan import Span
from .schema import Entry, StoredKeyframe, StoredPlacement, StoredSparseDepths, pose_to_row

JOURNAL = "journal.jsonl"
_SYNC_SECONDS = 1.0


class Journal:
    """Appends a line for each frame. Once `add` returns, only a power cut can lose it, and only for a second or so.

    The caller's thread hands the bytes to the kernel; another waits for the disk.
    """

    def __init__(self, folder: Path) -> None:
        self._images = folder / pictures.IMAGES
        self._images.mkdir(PRIVATE_FOLDER, exist_ok=True)
        self._path = folder / JOURNAL
        self._path.touch(PRIVATE_FILE, exist_ok=False)
        self._file = self._path.open("ab", buffering=0)
        self._unsynced = [folder]
        self._begun: tuple[int, Span] | None = None
        self._disk = ThreadPoolExecutor(1, "journal")
        self._syncing: Future[None] = self._start_sync()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def begin(self, clip: int, span: Span) -> None:
        """The frames that follow are this clip's."""
        self._begun = clip, span

    def add(self, frame: Frame, tracked: Tracked) -> None:
        self._append(tracked, (frame.index, frame.seconds), {frame.index: tracked.placement}, {})
        if self._syncing.done() and time.monotonic() >= self._next_sync:
            synced, self._syncing = self._syncing, self._start_sync()
            synced.result()

    def finish(self, solution: Solution) -> None:
        """Records the tracker's last word, which a crash during the final fit would otherwise lose."""
        sparse_depths = {index: StoredSparseDepths.of(*seen) for index, seen in solution.sparse_depths.items()}
        self._append(solution.last, None, solution.placements, sparse_depths)
        self._syncing = self._start_sync()

    def close(self) -> None:
        if not self._file.closed:
            self._file.close()
            with self._disk:
                self._start_sync().result()

    def _append(
        self,
        tracked: Tracked,
        frame: tuple[int, float] | None,
        placements: Mapping[int, Placement | None],
        sparse_depths: dict[int, StoredSparseDepths],
    ) -> None:
        for keyframe in tracked.keyframes:
            self._unsynced.append(pictures.put_picture(keyframe.frame.image, self._images, keyframe.frame.index))
        entry = Entry(
            clip=self._begun,
            frame=frame,
            camera=tracked.camera,
            corrections={index: _stored(correction) for index, correction in tracked.corrections.items()},
            keyframes=[StoredKeyframe.of(keyframe) for keyframe in tracked.keyframes],
            anchors=sparse_depths,
            placements={index: _stored(placement) for index, placement in placements.items() if placement},
        )
        self._write(entry.model_dump_json(exclude_defaults=True).encode() + b"\n")
        self._begun = None

    def _write(self, line: bytes) -> None:
        start = self._file.seek(0, os.SEEK_END)
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError:
            self._file.truncate(start)  # half a line would spoil the next, if the disk finds room again
            raise

    def _start_sync(self) -> Future[None]:
        paths, self._unsynced = [*self._unsynced, self._images, self._path], []
        self._next_sync = time.monotonic() + _SYNC_SECONDS
        return self._disk.submit(_sync_all, paths)


def _sync_all(paths: list[Path]) -> None:
    for path in paths:
        with suppress(FileNotFoundError):  # the finished scan has taken the journal's place
            sync(path)


def _stored(placement: Placement) -> StoredPlacement:
    depth_scale = placement.depth_scale if isinstance(placement, Correction) else 1.0
    return StoredPlacement(
        segment=placement.segment, pose=pose_to_row(placement.world_from_camera), depth_scale=depth_scale
    )
