"""Replaces a set of files and folders as one, whenever the process stops and however full the disk is.

    .saving/new       being written; the old set stands
    .saving/whole     complete and on the disk, so the swap will happen; the old set is moving to .saving/old
    .saving/arriving  the old set is gone; the new one is moving in

The folder itself never holds parts of both sets, and whoever comes next completes a swap that was cut off.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ...capture.atomic import sync
from .access import PRIVATE_FOLDER, locked, seal

SAVING = ".saving"


class Swap:
    def __init__(self, folder: Path, names: Sequence[str]) -> None:
        """`names` leave in their order and arrive in reverse, so the first is there only if all the others are."""
        self._folder, self._names, self._work = folder, names, folder / SAVING
        self._new, self._whole, self._arriving, self._old = (
            self._work / stage for stage in ("new", "whole", "arriving", "old")
        )

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yields an empty folder to fill. For one writer at a time."""
        self._clear()
        try:
            for folder in (self._work, self._new, self._old):
                folder.mkdir(PRIVATE_FOLDER)
            yield self._new
            seal(self._new)
            with locked(self._folder):
                self._new.rename(self._whole)
                self._complete()
        finally:
            self._clear()

    @contextmanager
    def holding_still(self) -> Iterator[None]:
        """The set is whole, and is not swapped during the block."""
        while True:
            self.settle()
            with locked(self._folder, shared=True):
                if not self._has_begun():
                    yield
                    return

    def settle(self) -> None:
        """Waits for a swap that has begun, or completes it if its writer has died."""
        if self._has_begun():
            with locked(self._folder):
                self._complete()

    def _clear(self) -> None:
        with locked(self._folder):
            self._complete()
            shutil.rmtree(self._work, ignore_errors=True)

    def _has_begun(self) -> bool:
        return self._whole.exists() or self._arriving.exists()

    def _complete(self) -> None:
        """Only renames and deletes, which take no room."""
        if self._whole.exists():
            sync(self._work)
            self._move(self._names, self._folder, self._old)
            self._whole.rename(self._arriving)
        if self._arriving.exists():
            sync(self._work)
            self._move(self._names[::-1], self._arriving, self._folder)
            shutil.rmtree(self._work)

    def _move(self, names: Sequence[str], source: Path, target: Path) -> None:
        target.mkdir(PRIVATE_FOLDER, exist_ok=True)  # some ways of copying a scan drop empty folders
        for name in names:
            if (source / name).exists():
                (source / name).rename(target / name)
        sync(self._folder)
