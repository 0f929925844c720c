"""Times every request, and `view`, `refine`, `doctor` and `invite`, on a real scan and on large ones made from it.

Run it on Linux. Meanwhile it asks the server for nothing every 10 ms: the slowest answer bounds how long a live scan's
packets would have waited.
Memory is the peak of the server alone, or of a command, but at least this script's own.
"""

import argparse
import http.client
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from walksplat.edge.server import limits
from walksplat.edge.store.folder import ScanFolder
from walksplat.edge.store.scan import Scan, Segment

SCANS, SPLATS, KEYFRAMES, UPLOAD_MEGABYTES = 500, 2_000_000, 3000, 1000
WALKSPLAT = Path(sys.executable).with_name("walksplat")
TOKEN, QUICK = "bench", ("--quality", "fast", "--depth-model", "none")
MEGABYTE, PING_SECONDS = 1_000_000, 0.01


def enlarge(source: Path, path: Path, splats: int | None, keyframes: int | None) -> None:
    """Repeats the scan's Gaussians, smaller and scattered, or its keyframes."""
    original, random = ScanFolder.open(source), np.random.default_rng(0)
    segment, folder = original.load(images=False).segments[0], ScanFolder.create(path, original.record().settings)
    scene, views = segment.gaussians, []
    assert scene is not None
    if splats:
        scene, shrink = scene.with_degree(3)[random.integers(len(scene), size=splats)], np.log(splats / len(scene)) / 2
        offsets = np.einsum("nij,nj->ni", scene.rotations, scene.scales * random.normal(size=(splats, 3)))
        sh = scene.sh + 0.02 * random.standard_normal(scene.sh.shape, np.float32)
        scene = replace(scene, means=scene.means + offsets, log_scales=scene.log_scales - shrink, sh=sh)
    (path / "images").mkdir()
    for index in range(keyframes or len(segment.keyframes)):
        model = segment.keyframes[index % len(segment.keyframes)]
        shutil.copy(original.keyframe_path(model.frame.index), folder.keyframe_path(index))
        views.append(replace(model, frame=replace(model.frame, index=index, seconds=index / 6)))
    folder.save(Scan([Segment(views, {v.frame.index: (v.frame.seconds, v.world_from_camera) for v in views}, scene)]))
    shutil.copy(original.thumbnail_path, folder.thumbnail_path)
    folder.update(state="done", settings=replace(folder.record().settings, holdout=None))


def fill(source: Path, work: Path) -> Path:
    """A fresh data folder. The scans that it links to are made once."""
    shutil.rmtree(data := work / "data", ignore_errors=True)
    for name, sizes in {"small": (None, None), "dense": (SPLATS, None), "long": (None, KEYFRAMES)}.items():
        if not (work / name).exists():
            with ProcessPoolExecutor(1) as apart:  # or the commands would inherit this process's peak memory
                apart.submit(enlarge, source, work / name, *sizes).result()
        shutil.copytree(work / name, data / name, copy_function=os.link)
    for number in range(SCANS - 3):
        (data / str(number)).mkdir()
        for name in ("scan.json", "thumbnail.jpg"):
            shutil.copy(data / "small" / name, data / str(number))
    return data


@dataclass
class Server:
    pid: int
    port: int
    token: str

    def ask(self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None) -> bytes:
        """Reads the whole answer, and returns its last megabyte."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.request(method, path, body, {"Authorization": f"Bearer {self.token}", **(headers or {})})
        with connection.getresponse() as response:
            last = b""
            while piece := response.read(MEGABYTE):
                last = piece
        connection.close()
        assert response.status < 300, (path, last)
        return last

    def wait(self, scan_id: str) -> None:
        while json.loads(self.ask("GET", f"/api/scans/{scan_id}"))["progress"]:
            time.sleep(0.2)

    def cpu_seconds(self) -> float:
        """With that of the helping processes that have ended."""
        return sum(map(int, Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:15])) / 100

    def row(self, label: str, work: Callable[[], object], times: int = 1) -> None:
        done, waits = threading.Event(), [0.0]

        def ping() -> None:
            while not done.wait(PING_SECONDS):
                asked = time.perf_counter()
                self.ask("GET", "/whip")
                waits.append(time.perf_counter() - asked)

        Path(f"/proc/{self.pid}/clear_refs").write_text("5")  # forgets the peak so far
        cpu, start = self.cpu_seconds(), time.perf_counter()
        with ThreadPoolExecutor() as threads:
            threads.submit(ping)
            try:
                for _ in range(times):
                    work()
            finally:
                done.set()
            seconds, cpu = (time.perf_counter() - start) / times, (self.cpu_seconds() - cpu) / times
        peak = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0]) / 1e3
        print(f"| {label} | {seconds:.3f} | {cpu:.3f} | {1e3 * max(waits):.0f} | {peak:.0f} |", flush=True)


@contextmanager
def serving(*arguments: object) -> Iterator[Server]:
    with subprocess.Popen([WALKSPLAT, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            found = next(filter(None, (re.search(r":(\d+)/(?:#token=(\w+))?", line) for line in process.stdout)))
            threading.Thread(target=process.stdout.read, daemon=True).start()
            yield Server(process.pid, int(found[1]), found[2] or TOKEN)
        finally:
            process.terminate()
            process.wait()


def crowd(server: Server, scan_id: str) -> None:
    with ThreadPoolExecutor(limits.VIEWERS) as threads:
        list(threads.map(partial(server.ask, "GET"), [f"/api/scans/{scan_id}/stream"] * limits.VIEWERS))


def upload(server: Server) -> None:
    head = b'--b\r\nContent-Disposition: form-data; name="files"; filename="noise.mp4"\r\n\r\n'
    pieces = [head, *[os.urandom(MEGABYTE)] * UPLOAD_MEGABYTES, b"\r\n--b--\r\n"]
    answer = server.ask("POST", "/api/uploads", pieces, {"Content-Type": "multipart/form-data; boundary=b"})
    server.wait(json.loads(answer)["id"])


def live(server: Server, video: Path, watch: Callable[[Server, str], None]) -> None:
    send = [str(WALKSPLAT), "send", str(video), f"http://127.0.0.1:{server.port}", "--token", TOKEN]
    with subprocess.Popen(send, stdout=subprocess.DEVNULL):
        while (newest := json.loads(server.ask("GET", "/api/scans"))[0])["state"] != "live":
            time.sleep(0.5)
        watch(server, newest["id"])
    server.row("  its stream afterwards", partial(server.ask, "GET", f"/api/scans/{newest['id']}/stream"))


def time_requests(data: Path, video: Path) -> None:
    print("| Request | Seconds | CPU seconds | Slowest ping, ms | Peak MB |\n|---|---|---|---|---|")
    with serving("serve", "--host", "127.0.0.1", "--port", 0, "--data", data, "--token", TOKEN, *QUICK) as server:
        get = partial(partial, server.ask, "GET")
        server.row("Nothing, for a second", partial(time.sleep, 1))
        for path in ("/", "/api/scans", "/api/scans/long", "/api/scans/long/thumbnail.jpg"):
            server.row(path, get(path), times=20)
        server.row("A keyframe", get("/api/scans/long/keyframes/2999.jpg"), times=20)
        server.row("PATCH", partial(server.ask, "PATCH", "/api/scans/long", '{"name": "Long"}'), times=20)
        for name in ("small", "long", "dense"):
            for what in ("stream", "stream", "scene.spz", "scene.ply", "scene.glb"):
                server.row(f"{name}/{what}", get(f"/api/scans/{name}/{what}"))
        server.row(f"{limits.VIEWERS} viewers of dense", partial(crowd, server, "dense"))
        server.row(f"Upload of {UPLOAD_MEGABYTES} MB", partial(upload, server))
        for name in ("long", "dense"):
            server.row(f"DELETE {name}", partial(server.ask, "DELETE", f"/api/scans/{name}"))
        server.row("A live scan", partial(live, server, video, Server.wait))
        server.row(f"A live scan, with {limits.VIEWERS} viewers", partial(live, server, video, crowd))


def time_views(data: Path) -> None:
    for source in ("small", "long", "dense", "dense/scene.ply"):
        start = time.perf_counter()
        with serving("view", data / source) as server:
            print(f"| view {source}: listening | {time.perf_counter() - start:.1f} | {server.cpu_seconds():.1f} |")
            server.row("  its stream", partial(server.ask, "GET", "/api/scans/scan/stream"))


def time_command(*arguments: object) -> None:
    start, child = time.perf_counter(), subprocess.Popen([WALKSPLAT, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(f"| {' '.join(map(str, arguments[:2]))} | {seconds:.1f} | {cpu:.1f} | | {usage.ru_maxrss / 1e3:.0f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path, help="a finished scan folder")
    parser.add_argument("video", type=Path, help="to send as a live scan")
    parser.add_argument("work", type=Path, help="a folder for 3 GB, which later runs reuse")
    parser.add_argument("--only", choices=("requests", "view", "commands"))
    given = parser.parse_args()
    if given.only in (None, "requests"):
        time_requests(fill(given.scan, given.work), given.video)
        time_command("invite", "--data", given.work / "data")
    if given.only in (None, "view"):
        time_views(fill(given.scan, given.work))
    if given.only in (None, "commands"):
        time_command("doctor", *QUICK)
        library = fill(given.scan, given.work)
        for scan in ("small", "long", "dense"):
            time_command("refine", library / scan, *QUICK)
