import shutil

import pytest

from support.serving import Server
from support.walks import orbit_walk


@pytest.fixture(scope="session")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "Grüne Vase.mp4"
    orbit_walk(count=40, degrees=40).write_video(path)
    return path


@pytest.fixture(scope="session")
def _shared_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture(scope="session")
def finished_scan(_shared_server, video, tmp_path_factory):
    """A scan folder to copy."""
    scan = _shared_server.wait_for_state(_shared_server.upload(video), "done")
    return shutil.move(_shared_server.data / scan["id"], tmp_path_factory.mktemp("finished") / "scan")


@pytest.fixture
def server(_shared_server):
    """Idle, with an empty library. No test may make it log a traceback or its token."""
    logged = len(_shared_server.log)
    yield _shared_server
    _shared_server.delete_all()
    assert "Traceback" not in _shared_server.log[logged:]
    assert _shared_server.token not in _shared_server.log
    assert not list((_shared_server.data / ".scratch").iterdir())


@pytest.fixture
def scan_id(server, finished_scan):
    """A finished scan in the server's library."""
    return shutil.copytree(finished_scan, server.data / "a-scan").name
