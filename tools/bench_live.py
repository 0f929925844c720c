"""Sends a video at its own rate to a real server on loopback, watches the stream, and reports how live it was.

Run it on idle cores, on Linux. The sender and the viewer share those cores with the box, which a phone would not.
"""

import argparse
import asyncio
import re
import secrets
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import aiohttp
import numpy as np

from walksplat.capture.sources.live.outgoing import Outgoing
from walksplat.edge.client import sender
from walksplat.edge.client.connection import connect
from walksplat.edge.store.folder import ScanFolder
from walksplat.export.stream.wire import PREFIX, Kind, parse_status, split

SIDEWAYS = 0.01  # of the scene's depth: the camera has moved once it is this far from where it began
WINDOW_SECONDS = 5.0


class TimedOutgoing(Outgoing):
    def __init__(self) -> None:
        super().__init__()
        self.sent_at: list[float] = []

    async def recv(self) -> Any:
        packet = await super().recv()
        self.sent_at.append(time.monotonic())
        return packet


@dataclass
class Viewing:
    """What a viewer got, and when. It decodes no splat, to leave the cores to the box."""

    statuses: list[tuple[float, dict[str, Any]]] = field(default_factory=list)  # each with all keys so far
    sizes: list[tuple[float, int]] = field(default_factory=list)
    first_splats: float = np.nan

    async def watch(self, box: aiohttp.ClientSession, scan_id: str, path: Path) -> None:
        unread, status = b"", dict[str, Any]()
        async with box.get(f"/api/scans/{scan_id}/stream") as response:
            with path.open("wb") as file:
                async for data in response.content.iter_any():
                    file.write(data)
                    unread, now = unread + data, time.monotonic()
                    for kind, message in split(unread):
                        unread = unread[len(message) :]
                        self.sizes.append((now, len(message)))
                        if kind == Kind.STATUS:
                            status = status | parse_status(message[PREFIX.size :])
                            self.statuses.append((now, status))
                        elif kind in (Kind.PART, Kind.UPDATE) and np.isnan(self.first_splats):
                            self.first_splats = now

    def keyframe_latencies(self, sent_at: list[float]) -> list[float]:
        """From sending a keyframe's picture to receiving the first update that was made after it was seeded."""
        frames = {
            status["keyframes"]: status["last_keyframe"] for _, status in self.statuses if status.get("keyframes")
        }
        return [
            next((when for when, status in self.statuses if status.get("previewed", 0) >= count), self.statuses[-1][0])
            - sent_at[frame]
            for count, frame in frames.items()
        ]

    def megabits_per_second(self, start: float, end: float) -> float:
        return sum(size for when, size in self.sizes if start <= when < end) * 8e-6 / (end - start)


def first_sideways_frame(folder: ScanFolder) -> int:
    """Frame 0 if the walk's start has no pose, since the camera may then have been moving all along."""
    segment = folder.load(images=False).segments[0]
    if 0 not in segment.trajectory:
        return 0
    reach = SIDEWAYS * np.median(segment.keyframes[0].sparse_depths)
    start = segment.trajectory[0][1][:3, 3]
    return min(index for index, (_, pose) in segment.trajectory.items() if np.linalg.norm(pose[:3, 3] - start) > reach)


def usage(server_pid: int) -> dict[str, tuple[float, float]]:
    """The peak megabytes and the CPU seconds of the server and its worker."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            status, ticks = (process / "status").read_text(), (process / "stat").read_text().rpartition(")")[2].split()
        except OSError:
            continue
        if server_pid in (int(process.name), int(ticks[1])):
            peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024
            found["server" if int(process.name) == server_pid else "worker"] = peak, sum(map(int, ticks[11:13])) / 100
    return found


def report(folder: ScanFolder, viewing: Viewing, sent_at: list[float]) -> None:
    record, last = folder.record(), viewing.statuses[-1][1]
    if record.state != "done":
        sys.exit(f"The scan is {record.state}: {record.problem}")
    start, end, counts = sent_at[0], sent_at[-1], record.counts
    moved = first_sideways_frame(folder)
    latencies = viewing.keyframe_latencies(sent_at)
    windows = np.arange(start, max(start + 1e-3, end - WINDOW_SECONDS), 0.5)
    busiest = max(viewing.megabits_per_second(when, when + WINDOW_SECONDS) for when in windows)
    print(f"device, depth model   {record.device}, {record.depth_model}")
    print(f"frames                {len(sent_at)} sent in {end - start:.1f} s, {last['received']} received, ", end="")
    print(f"{counts.frames} tracked, {counts.posed} posed")
    print(f"scene                 {counts.splats} splats, {counts.keyframes} keyframes, {counts.segments} segments")
    print(f"first splats          {viewing.first_splats - sent_at[moved]:.2f} s after sideways motion (frame {moved})")
    print(f"keyframe to viewer    median {np.median(latencies):.2f} s, 95 % {np.percentile(latencies, 95):.2f} s")
    print(
        f"stream while live     {viewing.megabits_per_second(start, end):.2f} Mbit/s, {busiest:.2f} in its busiest 5 s"
    )
    print(f"last frame to done    {viewing.statuses[-1][0] - end:.1f} s")


async def measure(box: aiohttp.ClientSession, server_pid: int, video: Path, out: Path) -> None:
    outgoing, viewing = TimedOutgoing(), Viewing()
    before, own_before = usage(server_pid), time.process_time()
    scan_id = await sender.start(outgoing, box, video)
    watching = asyncio.create_task(viewing.watch(box, scan_id, out / f"{scan_id}.stream"))
    await asyncio.wait([outgoing.played, watching], return_when=asyncio.FIRST_COMPLETED)
    live, own = usage(server_pid), time.process_time() - own_before
    await box.delete(f"/whip/{scan_id}")
    await outgoing.peer.close()
    await watching
    report(ScanFolder.open(out / scan_id), viewing, outgoing.sent_at)
    for name, (peak, _) in usage(server_pid).items():
        print(f"{name:<21} {peak:.0f} MB at its peak, {live[name][1] - before[name][1]:.1f} s of CPU while live")
    print(f"sender and viewer     {own:.1f} s of CPU while live")
    print(f"files                 {out / scan_id}  {out / scan_id}.stream\n", flush=True)


async def main(video: Path, out: Path, scans: int, flags: list[str]) -> None:
    token = secrets.token_hex(16)
    serve = ["serve", "--host", "127.0.0.1", "--port", "0", "--data", str(out), "--token", token, *flags]
    walksplat = Path(sys.executable).with_name("walksplat")
    server = await asyncio.create_subprocess_exec(walksplat, *serve, stdout=asyncio.subprocess.PIPE)
    assert server.stdout
    try:
        while not (url := re.search(r"Listening on (\S+),", (await server.stdout.readline()).decode())):
            if server.stdout.at_eof():
                sys.exit("The server did not start.")
        draining = asyncio.create_task(server.stdout.read())
        async with connect(url[1], token) as box:
            for _ in range(scans):
                await measure(box, server.pid, video, out)
        draining.cancel()
    finally:
        if server.returncode is None:
            server.terminate()
        await server.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `walksplat serve`.")
    parser.add_argument("video", type=Path)
    parser.add_argument("out", type=Path, help="the server's data folder")
    parser.add_argument("--scans", type=int, default=1, help="how many in a row, on the same server")
    arguments, serve_flags = parser.parse_known_args()
    asyncio.run(main(arguments.video, arguments.out, arguments.scans, serve_flags))
