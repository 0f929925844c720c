"""The limits that would take too long, or too much disk, to reach as they stand."""

import asyncio
from types import SimpleNamespace

import aiohttp
import pytest
from av import VideoFrame

from support.media import blotches
from walksplat.capture.sources.conform import Conformer
from walksplat.capture.sources.live.webrtc import Arrival
from walksplat.edge.client.connection import connect
from walksplat.edge.server import limits
from walksplat.edge.server.access.listening import Site
from walksplat.edge.server.box import Box
from walksplat.edge.server.errors import describe
from walksplat.edge.server.jobs.phone import Phone
from walksplat.edge.server.library import Library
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


def phone_after(stamps):
    """A phone that has sent frames at these times, by its own clock."""
    receivers = []
    phone = Phone(SimpleNamespace(deliver_to=receivers.append, oversized=False))
    for seconds in stamps:
        receivers[0](Arrival(SimpleNamespace(time=seconds), None))
    return phone


def test_a_scan_ends_at_its_limit(monkeypatch):
    phone = phone_after([0])
    assert phone.reason_to_end() is None
    monkeypatch.setattr(limits, "SCAN_SECONDS", 0)
    assert "reached the limit" in phone.reason_to_end()


def test_a_box_that_drops_most_frames_says_so():
    phone = phone_after(index / 30 for index in range(300))
    assert phone.too_fast_for(100) is None
    assert "only 30 of 300 frames" in phone.too_fast_for(30)


@pytest.mark.parametrize(
    ("browser", "long_side", "shape"),
    [(True, 640, (360, 640, 3)), (True, 1920, (720, 1280, 3)), (False, 640, (180, 320, 3))],
)
def test_a_browser_that_starts_small_does_not_keep_the_scan_small(browser, long_side, shape):
    receivers, conformer = [], Conformer(long_side)
    phone = Phone(SimpleNamespace(deliver_to=receivers.append, may_start_small=browser))
    frames = phone.frames(long_side)
    for size in [(320, 180), (1280, 720)]:
        receivers[0](Arrival(VideoFrame.from_ndarray(blotches(*size), "rgb24"), None))
        frame = conformer.conform(next(frames))
        assert frame.image.shape == shape and frame.blank is None


def test_running_out_of_memory_is_named():
    assert "out of memory" in describe(MemoryError())
