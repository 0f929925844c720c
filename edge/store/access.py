"""Who may touch a scan: its owner alone, and one writer at a time."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...capture.atomic import sync

PRIVATE_FILE = 0o600
PRIVATE_FOLDER = 0o700


def seal(folder: Path) -> None:
    """Makes a folder and all in it private, and waits until they are on the disk."""
    for path in (*folder.rglob("*"), folder):
        path.chmod(PRIVATE_FOLDER if path.is_dir() else PRIVATE_FILE)
        sync(path)


@contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Locks a file or folder against other threads and processes. The kernel lets go when the holder dies.

    Shared locks write nothing, so a scan on a read-only disk can be read. Without `wait`, raises BlockingIOError.
    """
    descriptor = os.open(path, os.O_RDONLY if shared or path.is_dir() else os.O_RDWR | os.O_CREAT, PRIVATE_FILE)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


def is_locked(path: Path) -> bool:
    try:
        with locked(path, shared=True, wait=False):
            return False
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
