"""Times one training step on a finished scan, beside the probe's step on the same scene and views.

    python tools/bench_step.py SCAN [--probe ../shared/probe]

For AVX2 alone: NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES= python tools/bench_step.py SCAN
"""

import argparse
import importlib
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numba
import numpy as np

from walksplat.capture.geometry import invert
from walksplat.capture.keyframe import Keyframe
from walksplat.edge.store.folder import ScanFolder
from walksplat.models.backends.base import Rates, Step, View
from walksplat.models.backends.cpu.backend import CpuBackend
from walksplat.models.gaussians import Gaussians

VIEWS, ROUNDS = 8, 7


def our_step(gaussians: Gaussians, keyframes: list[Keyframe]) -> Callable[[int], object]:
    backend = CpuBackend()
    backend.append(gaussians)
    for i, keyframe in enumerate(keyframes):
        backend.add_view(i, View(np.pad(keyframe.frame.image, ((0, 0), (0, 0), (0, 1)), constant_values=255)))
    neutral, still = np.array([[1.0, 1, 1], [0, 0, 0]]), Rates(0, 0, 0, 0, 0, 0)
    return lambda i: backend.step(Step(i, keyframes[i].camera, keyframes[i].world_from_camera, neutral, still))


def probe_step(folder: Path, g: Gaussians, keyframes: list[Keyframe]) -> Callable[[int], object]:
    sys.path.append(str(folder))
    numba.config.CACHE_DIR = os.path.join(tempfile.gettempdir(), "probe-cache")  # noqa: PTH118
    scene = importlib.import_module("step").Scene(
        np.c_[g.means, g.log_scales, g.quaternions, g.opacity_logits, g.colours]
    )
    views = [
        (
            invert(each.world_from_camera).astype(np.float32),
            np.array([each.camera.focal, each.camera.focal, *each.camera.centre], np.float32),
            np.ascontiguousarray(each.frame.image.transpose(2, 0, 1), np.float32) / 255,
        )
        for each in keyframes
    ]
    return lambda i: scene.step(*views[i], np.zeros(5, np.float32))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scan", type=Path)
    parser.add_argument("--probe", type=Path)
    arguments = parser.parse_args()
    folder = ScanFolder.open(arguments.scan)
    segment = folder.load(images=False).segments[0]
    assert segment.gaussians is not None
    keyframes = [folder.with_picture(each) for each in segment.keyframes[:: len(segment.keyframes) // VIEWS][:VIEWS]]
    steps = {f"degree {degree}": our_step(segment.gaussians.with_degree(degree), keyframes) for degree in (0, 3)}
    if arguments.probe:
        steps["probe, degree 0"] = probe_step(arguments.probe, segment.gaussians, keyframes)

    # Taking turns, so that a busy moment hits all alike. On one thread the clock ignores other processes.
    clock = time.process_time if numba.get_num_threads() == 1 else time.perf_counter
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(ROUNDS):
        for name, step in steps.items():
            start = clock()
            for i in range(VIEWS):
                step(i)
            times[name].append((clock() - start) / VIEWS)
    camera = keyframes[0].camera
    print(f"{len(segment.gaussians):,} Gaussians, {camera.width}x{camera.height}, {numba.get_num_threads()} threads")
    for name, seconds in times.items():
        print(f"  {name:<16} {1e3 * np.median(seconds):6.1f} ms a step")


if __name__ == "__main__":
    main()
