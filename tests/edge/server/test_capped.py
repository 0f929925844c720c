"""Refusals by a server that has too little memory to hold what it refuses."""

import contextlib
import re
import resource
import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

from support.phones import Phone
from walksplat.capture.frame import Frame
from walksplat.edge.server import limits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can cap a running process")

HEADROOM_BYTES = 300_000_000
HUGE_BYTES = 2 * HEADROOM_BYTES
PIECE = bytes(1_000_000)
SDP = "Content-Type: application/sdp"
FORM = "Content-Type: multipart/form-data; boundary=b"


@pytest.fixture
def capped(server):
    pid = server.process.pid
    used = 1024 * int(re.search(r"VmSize:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    before = resource.prlimit(pid, resource.RLIMIT_AS)
    resource.prlimit(pid, resource.RLIMIT_AS, (used + HEADROOM_BYTES, before[1]))
    yield server
    resource.prlimit(pid, resource.RLIMIT_AS, before)


def status_of(server, target, headers, pieces, token=None):
    """Sends the whole body, for as long as the server takes it, before it looks at the answer."""
    address = urlsplit(server.url)
    head = [f"{target} HTTP/1.1", "Host: box", f"Authorization: Bearer {token or server.token}", *headers, "", ""]
    with socket.create_connection((address.hostname, address.port), timeout=30) as connection:
        with contextlib.suppress(ConnectionError):
            connection.sendall("\r\n".join(head).encode())
            for piece in pieces:
                connection.sendall(piece)
        return int(connection.recv(4096).split()[1])


@pytest.mark.parametrize(
    ("target", "kind", "length", "token", "status"),
    [
        ("POST /whip", SDP, HUGE_BYTES, None, 413),
        ("POST /whip", SDP, HUGE_BYTES, "wrong", 401),
        ("POST /api/uploads", FORM, limits.UPLOAD_BYTES + 1, None, 413),
        ("POST /api/uploads", FORM, HUGE_BYTES, None, 400),
    ],
    ids=["offer", "no token", "upload", "upload without parts"],
)
def test_a_huge_body_is_refused(capped, target, kind, length, token, status):
    pieces = [PIECE] * (HUGE_BYTES // len(PIECE))
    assert status_of(capped, target, [kind, f"Content-Length: {length}"], pieces, token) == status
    assert capped.scans() == []


def test_too_many_files_are_refused(capped):
    assert capped.post_files([(f"{number}.jpg", b"x") for number in range(limits.UPLOAD_FILES + 1)]).status == 413


def test_an_oversized_frame_ends_its_scan(capped):
    with Phone(capped, iter([Frame(0, 0, np.zeros((3200, 3200, 3), np.uint8))])) as phone:
        assert "megapixels" in capped.wait_for_state(phone.start(), "failed")["problem"]
