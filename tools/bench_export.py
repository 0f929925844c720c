"""Times exports of large scenes: python tools/bench_export.py [COUNT ...]

Each row is a whole `walksplat export` from a PLY with degree-3 harmonics: start-up, reading, writing and the
wait for the disk. The Gaussians are random, which is the worst case for compression.
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from walksplat.export.formats.ply import write_ply
from walksplat.export.options import MEDIA_TYPES
from walksplat.models.gaussians import Gaussians

COUNTS = (1_000_000, 2_000_000)
WALKSPLAT = Path(sys.executable).with_name("walksplat")


def write_random_scene(count: int, path: Path) -> None:
    normal = np.random.default_rng(0).standard_normal
    sh = 0.1 * normal((count, 16, 3), np.float32)
    sh[:, 0] *= 10
    write_ply(Gaussians(normal((count, 3)), normal((count, 3)) - 5, normal((count, 4)), 2 * normal(count), sh), path)


def main() -> None:
    print("| Gaussians | Format | Seconds | CPU seconds | Peak memory, MB | File, MB |\n|---|---|---|---|---|---|")
    for count in map(int, sys.argv[1:] or COUNTS):
        with TemporaryDirectory() as scratch:
            source = Path(scratch, "source.ply")
            with ProcessPoolExecutor(1) as apart:  # or the exports would inherit this process's peak memory
                apart.submit(write_random_scene, count, source).result()
            for suffix in MEDIA_TYPES:
                output, start = Path(scratch, f"out{suffix}"), time.perf_counter()
                child = subprocess.Popen([WALKSPLAT, "export", source, output], stdout=subprocess.DEVNULL)
                usage = os.wait4(child.pid, 0)[2]
                seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
                memory, size = usage.ru_maxrss / 1e3, output.stat().st_size / 1e6
                print(f"| {count:,} | {suffix} | {seconds:.1f} | {cpu:.1f} | {memory:.0f} | {size:.0f} |", flush=True)
                output.unlink()


if __name__ == "__main__":
    main()
