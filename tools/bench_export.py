"""Times whole `walksplat export` and `walksplat render` commands on generated scans of any size."""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

WALKSPLAT = Path(sys.executable).with_name("walksplat")
COMMANDS = (
    "export scan out.ply",
    "export scan out.spz",
    "export scan out.sog",
    "export scan out.glb",
    "export scan out.usdz",
    "export scan out.spz --crop subject",
    "export scan out.spz --preset ar",
    "export scan out.spz --preset ar --crop subject",
    "export scan out.spz --max-splats 20000",
    "export scan out.spz --max-mb 1",
    "export scan out.glb --mesh",
    "export scan out.usdz --mesh --crop subject --max-mb 1",
    "export scan/scene.ply out.spz",
    "export scan/scene.spz out.ply",
    "export scan.stream out.ply",
    "export scan/scene.ply out.spz --preset ar",
    "export scan/scene.ply out.sog --max-mb 1",
    "export scan/scene.ply out.glb --mesh",
    "render scan out.png",
    "render scan out.mp4",
    "render scan/scene.ply out.png",
)
KEYFRAME_EVERY = 6
VIEWS_OF_A_PLACE = 15


def generate(count: int, folder: Path) -> None:
    """The demo's walk, with Gaussians of degree 3 strewn over its true surfaces in place of a fit."""
    import numpy as np

    from walksplat.capture.geometry import transform
    from walksplat.capture.synthetic.walk import demo_walk
    from walksplat.edge.server.jobs.scene_stream import scene_stream
    from walksplat.edge.settings import Settings
    from walksplat.edge.store.folder import ScanFolder
    from walksplat.edge.store.scan import Scan, Segment
    from walksplat.export.stream.wire import HELLO
    from walksplat.models.gaussians import Gaussians
    from walksplat.models.harmonics import DC
    from walksplat.models.morton import morton_order

    walk, random, parts = demo_walk(), np.random.default_rng(0), []
    camera, keyframes = walk.camera, walk.keyframes(KEYFRAME_EVERY)
    share = -(-count // len(keyframes))
    spacing = np.sqrt(camera.width * camera.height / share / VIEWS_OF_A_PLACE) / camera.focal
    for keyframe in keyframes:
        pixels = random.random((share, 2)) * (camera.width, camera.height)
        columns, rows = pixels.astype(int).T
        depths = walk.depth(keyframe.frame.index)[rows, columns, None]
        sh = 0.05 * random.standard_normal((share, 16, 3), np.float32)
        sh[:, 0] = (keyframe.frame.image[rows, columns] / 255 - 0.5) / DC
        means = transform(keyframe.world_from_camera, camera.rays(pixels) * depths)
        log_scales = np.log(spacing * depths) + random.normal(0, 0.4, (share, 3))
        parts.append(Gaussians(means, log_scales, random.normal(size=(share, 4)), random.normal(1, 2, share), sh))
    scene = Gaussians.concatenate(parts)[:count]
    trajectory = {index: (index / walk.fps, pose) for index, pose in enumerate(walk.poses)}
    scan = ScanFolder.create(folder / "scan", Settings())
    with scan.writing():
        scan.save(Scan([Segment(keyframes, trajectory, scene[morton_order(scene.means)])]))
        scan.update(state="done")
    (folder / "scan.stream").write_bytes(HELLO + scene_stream(scan.path))


def measure(command: str, folder: Path) -> str:
    start = time.perf_counter()
    child = subprocess.Popen([WALKSPLAT, *command.split()], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"walksplat {command} failed")
    seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    size = (folder / command.split()[2]).stat().st_size
    return f"{seconds:.1f} | {cpu:.1f} | {usage.ru_maxrss * 1024 / 1e6:.0f} | {size / 1e6:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[100_000, 2_000_000], help="of Gaussians")
    parser.add_argument("--keep", type=Path, help="a folder that keeps each COUNT/scan, for later runs")
    parser.add_argument("--only", nargs="+", default=[""], help="run the commands that hold one of these texts")
    arguments = parser.parse_args()
    print("| Gaussians | Command | Seconds | CPU seconds | Peak MB | File, MB |\n|---|---|---|---|---|---|")
    with TemporaryDirectory() as scratch:
        for count in arguments.counts:
            folder = (arguments.keep or Path(scratch)) / str(count)
            if not folder.exists():
                with ProcessPoolExecutor(1) as apart:  # or the commands would inherit this process's peak memory
                    apart.submit(generate, count, folder).result()
            for command in COMMANDS:
                if any(text in command for text in arguments.only):
                    print(f"| {count:,} | {command} | {measure(command, folder)} |", flush=True)


if __name__ == "__main__":
    main()
