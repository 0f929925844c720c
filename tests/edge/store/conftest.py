import resource
from contextlib import contextmanager

import pytest

from support.scans import frame_at, map_of, small_scan
from walksplat.edge.settings import Settings
from walksplat.edge.store.folder import ScanFolder
from walksplat.edge.store.record import State


@pytest.fixture
def folder(tmp_path):
    return ScanFolder.create(tmp_path / "séjour 1", Settings(holdout=8))


@pytest.fixture
def finished(folder):
    folder.save(small_scan(), frame_at(0).image, map_of(small_scan()))
    folder.update(state=State.DONE)
    return folder


@pytest.fixture
def full_disk():
    """Within the block, the kernel refuses to grow any file past a size."""

    @contextmanager
    def limited(size):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limited
