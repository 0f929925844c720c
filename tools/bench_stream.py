"""What the splat stream costs and keeps on finished scans: python tools/bench_stream.py SCAN [SCAN ...]"""

import argparse
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from walksplat.capture.arrays import Floats
from walksplat.capture.camera import Camera
from walksplat.capture.keyframe import Keyframe
from walksplat.edge.store.folder import ScanFolder
from walksplat.export.formats.ply import read_ply
from walksplat.export.stream.decoder import StreamDecoder
from walksplat.export.stream.encoder import PREVIEW_SPLATS, StreamEncoder
from walksplat.export.stream.snapshot import encode_scene
from walksplat.export.stream.wire import HELLO
from walksplat.models.backends.cpu.backend import CpuBackend
from walksplat.models.gaussians import Gaussians

UP = np.array([0.0, -1, 0])
VIEWS = 12
PREVIEWS, PREVIEW_SECONDS = 90, 1 / 3


@contextmanager
def timed(milliseconds: list[float]) -> Iterator[None]:
    start = time.process_time()
    yield
    milliseconds.append(1000 * (time.process_time() - start))


def peak_megabytes(work: Callable[[], object]) -> float:
    """What the work allocates, beyond what was there before."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def pictures(gaussians: Gaussians, keyframes: list[Keyframe]) -> Floats:
    backend = CpuBackend()
    backend.append(gaussians)
    views = keyframes[:: -(-len(keyframes) // VIEWS)]
    return np.stack([backend.render(view.camera, view.world_from_camera).colour.clip(0, 1) for view in views])


def report_snapshot(scene: Gaussians, keyframes: list[Keyframe], spz_bytes: int) -> None:
    times: list[float] = []
    decoder = StreamDecoder()
    with timed(times):
        data = HELLO + encode_scene(scene)
    with timed(times):
        decoder.push(data)
        decoded = decoder.gaussians
    error = np.mean((pictures(scene, keyframes) - pictures(decoded, keyframes)) ** 2)
    print(
        f"  snapshot: {len(data) / len(scene):.1f} bytes a splat, {len(data) / spz_bytes:.2f} of scene.spz, "
        f"{-10 * np.log10(error):.1f} dB against scene.ply; CPU {times[0]:.0f} ms to encode, {times[1]:.0f} to decode"
    )
    print(f"  encoding it takes {peak_megabytes(lambda: encode_scene(scene)):.0f} MB")


def report_updates(scene: Gaussians, camera: Camera, path: Floats) -> None:
    """The worst case: a small scene is repeated up to the preview's limit, and every splat changes every time."""
    random, encoder = np.random.default_rng(0), StreamEncoder()
    ids = np.arange(max(len(scene), PREVIEW_SPLATS))
    scene = scene.with_degree(0)[ids % len(scene)]
    times: list[float] = []
    for index in range(PREVIEWS):
        scene = replace(scene, sh=scene.sh + 0.1 * random.standard_normal(scene.sh.shape, np.float32))
        with timed(times):
            encoder.update(ids, scene, camera, path, UP, now=index * PREVIEW_SECONDS)
    print(f"  update of {len(scene):,} splats: CPU median {np.median(times):.0f} ms, longest {max(times):.0f} ms")
    memory = peak_megabytes(lambda: encoder.update(ids, scene, camera, path, UP, now=PREVIEWS * PREVIEW_SECONDS))
    print(f"  an update takes {memory:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path, nargs="+")
    for path in parser.parse_args().scans:
        folder = ScanFolder.open(path)
        scene, keyframes = read_ply(folder.scene_path), folder.load(images=False).segments[0].keyframes
        print(f"{path.name}: {len(scene):,} splats of degree {scene.degree}")
        report_snapshot(scene, keyframes, folder.scene_path.with_suffix(".spz").stat().st_size)
        report_updates(scene, keyframes[0].camera, np.stack([keyframe.world_from_camera for keyframe in keyframes]))


if __name__ == "__main__":
    main()
