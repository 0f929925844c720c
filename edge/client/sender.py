"""Acts as the phone: sends a video to a box through WHIP."""

import asyncio
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import aiohttp

from ...capture.camera import Camera
from ...capture.errors import UserError
from ...capture.keyframe import Advice
from ...capture.sources.files.inputs import open_input
from ...capture.sources.live.outgoing import Outgoing
from ...capture.sources.live.webrtc import with_mux_only
from ..events import Finishing, Listener, Notice, Tracking
from .connection import check_reply

_MAX_LONG_SIDE = 1920
_CONNECT_SECONDS = 15.0
_POLL_SECONDS = 0.5
_RUNNING = ("live", "finishing")

Scan = dict[str, Any]  # as GET /api/scans/ID gives it


def showing(listener: Listener) -> Callable[[Scan], None]:
    """Turns a box's answers back into the events that the terminal shows."""
    problem = None

    def show(scan: Scan) -> None:
        nonlocal problem
        if scan["problem"] != problem and (problem := scan["problem"]):
            listener(Notice(problem))
        status = scan["progress"] or {}
        if "fraction" in status:
            listener(Finishing(status["fraction"], status["seconds_left"], status["splats"]))
        elif "frames" in status:
            counts = {key: status[key] for key in ("frames", "posed", "keyframes", "splats", "last_keyframe")}
            camera, advice = Camera(**status["camera"]), Advice(status["advice"])
            listener(Tracking(status["received"] - 1, camera=camera, world_from_camera=None, advice=advice, **counts))

    return show


def outcome(scan: Scan) -> str:
    """A line about a scan that has ended well."""
    if scan["state"] != "done":
        raise UserError(scan["problem"] or f"Scan {scan['id']} was interrupted. The box has kept what it had.")
    counts = scan["counts"]
    made = f"Scan {scan['id']} is on the box: {counts['splats']:,} splats, {counts['posed']} frames posed."
    return "\n".join([made, *scan["warnings"]])


def count_frames(video: Path) -> int | None:
    """Refuses a file that cannot be read, so that the box need not start a scan to find that out."""
    return open_input(video, _MAX_LONG_SIDE).count


async def send(video: Path, box: aiohttp.ClientSession, show: Callable[[Scan], None]) -> str:
    """Plays the video into a new scan, and returns its id. The scan is finished even if this is cancelled."""
    outgoing = Outgoing()
    try:
        scan_id = await start(outgoing, box, video)
        try:
            await _keep_sending(outgoing, box, scan_id, show)
        finally:
            async with box.delete(f"/whip/{scan_id}") as response:
                await check_reply(response)
    finally:
        await outgoing.peer.close()
    return scan_id


async def start(outgoing: Outgoing, box: aiohttp.ClientSession, video: Path) -> str:
    offer = with_mux_only(await outgoing.offer(await _own_address(box)))
    async with box.post("/whip", data=offer.encode(), headers={"Content-Type": "application/sdp"}) as response:
        await check_reply(response)
        answer = await response.text()
    # Pixels that the box would shrink away only cost time at both ends.
    long_side = min(int(response.headers.get("Walksplat-Max-Size", _MAX_LONG_SIDE)), _MAX_LONG_SIDE)
    source = await asyncio.to_thread(open_input, video, long_side)
    await outgoing.play(answer, source.frames())
    return response.headers["Location"].rpartition("/")[2]


async def follow(box: aiohttp.ClientSession, scan_id: str, show: Callable[[Scan], None]) -> Scan:
    """Returns the scan once the box has ended it."""
    while (scan := await _fetch(box, scan_id))["state"] in _RUNNING:
        show(scan)
        await asyncio.sleep(_POLL_SECONDS)
    return scan


async def _keep_sending(
    outgoing: Outgoing, box: aiohttp.ClientSession, scan_id: str, show: Callable[[Scan], None]
) -> None:
    deadline = time.monotonic() + _CONNECT_SECONDS
    while (scan := await _fetch(box, scan_id))["state"] == "live":
        show(scan)
        if outgoing.peer.connectionState in ("failed", "closed") or (not outgoing.sent and time.monotonic() > deadline):
            raise UserError(scan["problem"] or "The video connection to the box was lost.")
        await asyncio.wait([outgoing.played], timeout=_POLL_SECONDS)
        if outgoing.played.done():
            outgoing.played.result()
            return


async def _fetch(box: aiohttp.ClientSession, scan_id: str) -> Scan:
    async with box.get(f"/api/scans/{scan_id}") as response:
        await check_reply(response)
        scan: Scan = await response.json()
    return scan


async def _own_address(box: aiohttp.ClientSession) -> str:
    """The address of ours that leads to the box."""
    async with box.get("/whip") as response:
        await check_reply(response)
    url = response.url
    found = await asyncio.get_running_loop().getaddrinfo(url.host, url.port, type=socket.SOCK_DGRAM)
    family, kind, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    with socket.socket(family, kind) as probe:
        probe.connect(address)  # for UDP this only looks up the route
        return str(probe.getsockname()[0])
