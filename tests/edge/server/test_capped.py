"""Refusals by a server, and by its worker, that have too little memory to hold what they refuse."""

import contextlib
import io
import re
import resource
import shutil
import socket
import struct
import sys
import zlib
from fractions import Fraction
from pathlib import Path
from urllib.parse import urlsplit

import av
import numpy as np
import pytest
from PIL import Image

from support.phones import Phone
from support.serving import wait_until
from walksplat.capture.frame import Frame
from walksplat.edge.server import limits
from walksplat.edge.server.jobs.stream_cache import cache_stream, scene_time
from walksplat.edge.store.folder import ScanFolder
from walksplat.export.stream.wire import HELLO, status_message

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can cap a running process")

HEADROOM_BYTES = 300_000_000
HUGE_BYTES = 2 * HEADROOM_BYTES
PIECE = bytes(1_000_000)
SDP = "Content-Type: application/sdp"
FORM = "Content-Type: multipart/form-data; boundary=b"


@contextlib.contextmanager
def capping(pid):
    used = 1024 * int(re.search(r"VmSize:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    before = resource.prlimit(pid, resource.RLIMIT_AS)
    resource.prlimit(pid, resource.RLIMIT_AS, (used + HEADROOM_BYTES, before[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_AS, before)


@pytest.fixture
def capped(server):
    """Both the server and its worker, which must outlive the test."""
    worker = server.worker_pid()
    with capping(server.process.pid), capping(worker):
        yield server
    assert server.worker_pid() == worker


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


def photo_that_claims(side, kind):
    """A small picture with another size in its header."""
    Image.new("RGB", (64, 64)).save(file := io.BytesIO(), kind)
    data = bytearray(file.getvalue())
    if kind == "PNG":
        struct.pack_into(">II", data, 16, side, side)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    else:
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side, side)
    return bytes(data)


def video_of(side, pictures):
    with av.open(file := io.BytesIO(), "w", "matroska") as container:
        stream = container.add_mux_stream("mjpeg", 30, width=side, height=side)
        container.start_encoding()
        for index, picture in enumerate(pictures):
            packet = av.Packet(picture)
            packet.stream, packet.time_base, packet.pts, packet.dts = stream, Fraction(1, 30), index, index
            container.mux(packet)
    return file.getvalue()


def why_not(server, files):
    """Whether they are refused at once, or when their turn comes."""
    reply = server.post_files(files)
    if reply.status == 422:
        return reply.json()["error"]
    scan = server.wait_for_state(reply.json()["id"], "failed")
    return " ".join([scan["problem"], *scan["warnings"]])


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_oversized_photos_are_refused(capped, kind):
    assert "megapixels" in why_not(capped, [(f"{name}.{kind}", photo_that_claims(30_000, kind)) for name in "ab"])


def test_no_oversized_frame_is_decoded_whatever_the_header_says(capped):
    def failed(side, *pictures):
        return why_not(capped, [("a.mkv", video_of(side, pictures))])

    small, huge = photo_that_claims(64, "JPEG"), photo_that_claims(16_000, "JPEG")
    for side in (16_000, 64):
        assert re.search("megapixels|no frame that can be decoded", failed(side, huge))
    assert "1 of its frames could not be decoded" in failed(64, *[small] * 30, huge)


def test_scans_at_once_are_limited_and_each_knows_its_place(capped, finished_scan):
    waiting = [
        shutil.copytree(finished_scan, capped.data / str(place)).name for place in range(limits.WAITING_JOBS + 1)
    ]
    with Phone(capped) as phone:
        assert [phone.post().status for _ in range(2)] == [201, 503]
        statuses = [capped.request("POST", f"/api/scans/{scan_id}/refine").status for scan_id in waiting]
        assert statuses == [202] * limits.WAITING_JOBS + [503]
        assert capped.post_files([("a.mp4", b"x")]).status == 503
        for cancelled in range(limits.WAITING_JOBS):
            places = [capped.scan(scan_id)["progress"]["ahead"] for scan_id in waiting[cancelled:-1]]
            assert places == list(range(1, limits.WAITING_JOBS + 1 - cancelled))
            assert capped.request("DELETE", f"/api/scans/{waiting[cancelled]}/refine").status == 204
    assert {(capped.scan(scan_id)["state"], capped.scan(scan_id)["problem"]) for scan_id in waiting} == {("done", None)}


def test_viewers_are_limited_and_one_that_leaves_frees_its_place(capped):
    with Phone(capped) as phone, contextlib.ExitStack() as viewers:
        path = f"/api/scans/{phone.start()}/stream"
        statuses = [viewers.enter_context(capped.open("GET", path)).status for _ in range(limits.VIEWERS + 1)]
        assert statuses == [200] * limits.VIEWERS + [503]
        viewers.close()
        wait_until(lambda: viewers.enter_context(capped.open("GET", path)).status == 200, seconds=30)


def test_every_viewer_at_once_gets_a_scene_that_could_not_be_held_for_each(capped, scan_id):
    folder, filler = ScanFolder(capped.data / scan_id), status_message(filler="x" * len(PIECE))
    cache_stream(folder, filler * (HUGE_BYTES // len(PIECE) // limits.VIEWERS), scene_time(folder))
    with contextlib.ExitStack() as stack:
        viewers = [
            stack.enter_context(capped.open("GET", f"/api/scans/{scan_id}/stream")) for _ in range(limits.VIEWERS)
        ]
        assert {(viewer.status, viewer.read(len(HELLO + filler))) for viewer in viewers} == {(200, HELLO + filler)}
