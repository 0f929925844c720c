"""Feeds a video forwards and backwards many times over, to see whether time a frame or memory grows with the scan.

python tools/bench_long.py VIDEO OUT [--laps 10] [--depth-model M]
"""

import argparse
import json
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from walksplat.capture.sources.files.inputs import open_input
from walksplat.edge import api


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--laps", type=int, default=10)
    parser.add_argument("--depth-model")
    arguments = parser.parse_args()
    settings = api.Settings(api.Quality.FAST, max_size=640, depth_model=arguments.depth_model, holdout=8)

    with tempfile.TemporaryDirectory() as scratch, api.scan(arguments.out, settings) as session:
        paths = []  # on disk, so that the input does not count as the scan's memory
        for frame in open_input(arguments.video, 640).frames():
            paths.append(Path(scratch, f"{frame.index}.npy"))
            np.save(paths[-1], frame.image)
        for lap in range(arguments.laps):
            start, own = time.perf_counter(), time.thread_time()
            for path in paths[:: -1 if lap % 2 else 1]:
                session.add(np.load(path))
            print(
                f"lap {lap + 1}: {time.perf_counter() - start:.1f} s, tracking {time.thread_time() - own:.1f}; "
                f"{len(session.gaussians):,} splats, peak {peak_megabytes():.0f} MB",
                flush=True,
            )
        start = time.perf_counter()
        session.finish()
    print(f"finished in {time.perf_counter() - start:.1f} s, peak {peak_megabytes():.0f} MB")
    record = json.loads((arguments.out / "scan.json").read_text())
    print(record["counts"], record["timings"])


if __name__ == "__main__":
    main()
