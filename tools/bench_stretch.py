"""Scores views away from the walked path, by holding out a whole stretch from the middle of a capture.

    python tools/bench_stretch.py INPUT OUT [--share 0.1] [--depth-model M]

It writes the scan to OUT, and OUT/stretch.jpg with photos above renders.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from walksplat.capture.sources.files.inputs import open_input
from walksplat.edge.scanning.live import Scanner
from walksplat.edge.scanning.resources import prepare
from walksplat.edge.settings import Settings
from walksplat.edge.store.folder import ScanFolder
from walksplat.edge.store.pictures import write_picture
from walksplat.models.backends.cpu.backend import CpuBackend
from walksplat.models.fitting.undistort import pinhole_for, undistorted

SIZE, SCORED = 640, 9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("input", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--share", type=float, default=0.1)
    parser.add_argument("--depth-model")
    arguments = parser.parse_args()
    source = open_input(arguments.input, SIZE)
    assert source.count
    stretch = range(*(round(source.count * (1 + side * arguments.share) / 2) for side in (-1, 1)))
    scored = {stretch[round(i)] for i in np.linspace(0, len(stretch) - 1, SCORED)}

    resources = prepare(Settings(max_size=SIZE, depth_model=arguments.depth_model), lambda _: None)
    folder, photos = ScanFolder.create(arguments.out, resources.settings), {}
    with Scanner(folder, resources, lambda _: None) as scanner:
        for frame in source.frames():
            scanner.add(replace(frame, held_out=frame.index in stretch))
            if frame.index in scored:
                photos[frame.index] = frame.image
        scanner.finish()

    scene, backend = folder.load(images=False).segments[0], CpuBackend()
    assert scene.gaussians is not None
    backend.append(scene.gaussians)
    lens = replace(scene.keyframes[0], moving=None)
    pinhole, pairs = pinhole_for(lens.camera), []
    for index, picture in photos.items():
        photo = undistorted(picture, lens, pinhole)
        render = backend.render(pinhole, scene.trajectory[index][1]).colour.clip(0, 1) * 255
        error = np.mean((render - photo[..., :3])[photo[..., 3] > 0] ** 2)
        print(f"frame {index}: {10 * np.log10(255**2 / error):.1f} dB")
        pairs.append(np.vstack([photo[..., :3], render.astype(np.uint8)]))
    write_picture(np.hstack(pairs[::2]), arguments.out / "stretch.jpg")


if __name__ == "__main__":
    main()
