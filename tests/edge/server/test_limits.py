"""The limits that would take too long, or too much disk, to reach as they stand."""

import asyncio
import signal
from types import SimpleNamespace
from urllib.parse import urlsplit

import aiohttp
import pytest

from walksplat.capture.sources.live.encoded import Encoded
from walksplat.edge.client.connection import connect
from walksplat.edge.server import limits
from walksplat.edge.server.access.listening import Site
from walksplat.edge.server.box import Box
from walksplat.edge.server.errors import describe
from walksplat.edge.server.jobs.phone import Phone
from walksplat.edge.server.library import Library
from walksplat.edge.server.worker.child import call
from walksplat.edge.server.worker.messages import Setup
from walksplat.edge.settings import Settings


@pytest.mark.parametrize(
    ("limit", "value", "status"),
    [
        ("UPLOAD_BYTES", 10**6, 413),
        ("FREE_DISK_BYTES", 10**18, 507),
        ("UPLOADS_AT_ONCE", 0, 503),
        ("WAITING_JOBS", -1, 503),
    ],
)
def test_an_upload_of_undeclared_length_is_refused_and_leaves_nothing(tmp_path, monkeypatch, limit, value, status):
    monkeypatch.setattr(limits, limit, value)

    async def chunks():
        for _ in range(20):
            yield bytes(100_000)

    async def upload():
        site, form = Site("127.0.0.1", 0, "token"), aiohttp.FormData()
        form.add_field("files", chunks(), filename="long.mp4")
        box = Box(Library(tmp_path, tmp_path), Setup(Settings()), terminal=None)
        async with site.serving(box), connect(site.link, None) as session:
            return (await session.post("/api/uploads", data=form)).status

    assert asyncio.run(upload()) == status
    assert list(tmp_path.iterdir()) == []


def test_a_scan_ends_at_its_limit_and_when_its_recording_fails(tmp_path, monkeypatch):
    async def reason(footage):
        receivers = []
        link = SimpleNamespace(deliver_to=receivers.append, close=lambda: asyncio.sleep(0))
        phone = Phone(link, None, footage)
        receivers[0](Encoded("h264", b"frame", 0, hidden=True))
        await phone.end()
        return phone.reason_to_end()

    assert asyncio.run(reason(tmp_path)) is None
    assert "could not read or write" in asyncio.run(reason(tmp_path / "gone"))
    monkeypatch.setattr(limits, "SCAN_SECONDS", 0)
    (tmp_path / "other").mkdir()
    assert "reached the limit" in asyncio.run(reason(tmp_path / "other"))


def test_a_child_that_was_stopped_is_woken_and_one_that_hangs_is_ended(monkeypatch):
    monkeypatch.setattr(limits, "WAKING_SECONDS", 0.1)
    asyncio.run(call("signal:raise_signal", signal.SIGSTOP))
    monkeypatch.setattr(limits, "HUNG_SECONDS", 0.3)
    with pytest.raises(ChildProcessError, match="hung"):
        asyncio.run(call("time:sleep", 600))


@pytest.mark.parametrize("start", [b"", b"GET /api/scans HT", b"GET / HTTP/1.1\r\nHost: box\r\n\r\n"])
def test_a_connection_that_sends_no_request_is_closed(tmp_path, monkeypatch, start):
    monkeypatch.setattr(limits, "IDLE_SECONDS", 0.2)

    async def idle():
        site = Site("127.0.0.1", 0, "token")
        async with site.serving(Box(Library(tmp_path, tmp_path), Setup(Settings()), terminal=None)):
            reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(site.url).port)
            writer.write(start)
            await asyncio.wait_for(reader.read(), 20)
            writer.close()

    asyncio.run(idle())


def test_running_out_of_memory_is_named():
    assert "out of memory" in describe(MemoryError())
