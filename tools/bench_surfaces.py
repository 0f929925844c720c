"""Scores whole scans of generated walks from where nobody walked, against the true pictures and depths.

    python tools/bench_surfaces.py OUT [--walks orbit room corridor] [--command 'walksplat'] [-- FLAGS...]

It films each walk into OUT once, scans it with `--holdout 8` and the flags, and writes OUT/WALK.png with true views,
renders and errors. Views off the walk are a metre to one side and half a metre higher or lower, turned back to what the
walk looked at. Only pixels whose surface the walk saw count.
"""

import argparse
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from walksplat.capture.arrays import Floats, Mask, Picture, Pose
from walksplat.capture.camera import Camera
from walksplat.capture.geometry import Similarity, invert, look_at, transform
from walksplat.capture.synthetic import paths
from walksplat.capture.synthetic.courtyard import courtyard
from walksplat.capture.synthetic.interiors import CORRIDOR, corridor, room
from walksplat.capture.synthetic.walk import Walk
from walksplat.capture.tracking.optimiser.pnp import pose_from_opencv
from walksplat.edge import api
from walksplat.export.quantise import to_bytes
from walksplat.models.backends.cpu.backend import CpuBackend

CAMERA, HOLDOUT, VIEWS, WRONG = Camera(640, 360, 480.0), 8, 12, 0.05
WALKS: dict[str, Callable[[], Walk]] = {
    "orbit": lambda: Walk(courtyard(1), CAMERA, paths.orbit(160), 10),
    "room": lambda: Walk(room(), CAMERA, paths.round_the_walls(200), 10),
    "corridor": lambda: Walk(corridor(), CAMERA, paths.ahead(160, 9), 10),
}


def alignment(trajectory: dict[int, Pose], walk: Walk) -> Similarity:
    """The true world from the scan's. Rotations settle the roll about a straight path."""
    found, true = np.array(list(trajectory.values())), np.array([walk.poses[index] for index in trajectory])
    rotation = Rotation.from_matrix(true[:, :3, :3] @ found[:, :3, :3].transpose(0, 2, 1)).mean().as_matrix()
    ours, theirs = found[:, :3, 3] @ rotation.T, true[:, :3, 3]
    scale = float(np.sqrt(theirs.var(axis=0).sum() / ours.var(axis=0).sum()))
    return Similarity(rotation, theirs.mean(axis=0) - scale * ours.mean(axis=0), scale)


def off_the_walk(walk: Walk, indices: list[int], half_width: float) -> Iterator[Pose]:
    for turn, index in enumerate(indices):
        pose, side = walk.poses[index], (-1) ** turn
        eye = pose[:3, 3] + 0.87 * side * pose[:3, 0] + [0, 0.5 * (-1) ** (turn // 2), 0]
        eye[0] = np.clip(eye[0], -half_width, half_width)
        yield look_at(eye, pose[:3, 3] + pose[:3, 2] * np.median(walk.depth(index)))


def located(backend: CpuBackend, camera: Camera, photo: Picture, pose: Pose) -> Pose:
    """The photo's pose in the scene, by flow and PnP, so that the path's drift does not count against the surfaces."""
    flow: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    for _ in range(2):
        render = backend.render(camera, pose)
        grays = [cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (to_bytes(255 * render.colour), photo)]
        corners = cv2.goodFeaturesToTrack(grays[0], 800, 0.005, 6)[:, 0]
        x, y = corners.astype(int).T
        points = camera.rays(corners + 0.5) * render.depth[y, x, None]
        rays = camera.rays(corners + 0.5 + flow.calc(*grays, None)[y, x])[:, :2].copy()
        _, rotation, translation, _ = cv2.solvePnPRansac(
            points, rays, np.eye(3), None, reprojectionError=1.5 / camera.focal
        )
        pose = pose @ invert(pose_from_opencv(rotation, translation))
    return pose


def seen(points: Floats, walked: list[tuple[Pose, Floats]]) -> Mask:
    """Where at least two of the walk's views saw these points."""
    views = np.zeros(points.shape[:-1])
    for pose, depth in walked:
        local = transform(invert(pose), points)
        there = cv2.remap(depth, CAMERA.project(local).astype(np.float32) - 0.5, None, cv2.INTER_NEAREST)
        views += np.abs(there - local[..., 2]) < 0.02 * local[..., 2]
    return views >= 2


class Judge:
    def __init__(self, walk: Walk, half_width: float) -> None:
        self.held_out = [HOLDOUT * round(i) for i in np.linspace(1, len(walk) // HOLDOUT - 2, VIEWS)]
        self.walk, self.away = walk, replace(walk, poses=list(off_the_walk(walk, self.held_out, half_width)))
        self.on_truth = [walk.render(index) for index in self.held_out]
        self.off_truth = [self.away.render(index) for index in range(VIEWS)]
        walked, rays = (
            [(walk.poses[i], walk.depth(i)) for i in range(1, len(walk), 5)],
            CAMERA.rays(CAMERA.pixel_grid()),
        )
        self.masks = [
            seen(transform(pose, rays * depth[..., None]), walked)
            for pose, (_, depth) in zip(self.away.poses, self.off_truth, strict=True)
        ]

    def score(self, scene: api.Segment, sheet: Path) -> str:
        assert scene.gaussians is not None
        poses = {index: pose for index, (_, pose) in scene.trajectory.items()}
        world, backend = alignment(poses, self.walk), CpuBackend()
        backend.append(scene.gaussians.transformed(world))
        camera = replace(scene.keyframes[0].camera.resized(CAMERA.width, CAMERA.height), radial=0.0)
        on, off, wrong, pairs = [], [], [], []
        for row, index in enumerate(self.held_out):
            found, (photo, depth) = world.pose(poses[index]), self.on_truth[row]
            render = backend.render(camera, found)
            on.append(psnr(render.colour, photo / 255))
            wrong.append(np.mean(np.abs(render.depth / depth - 1) > WRONG))
            photo, mask = self.off_truth[row][0], self.masks[row]
            guess = found @ invert(self.walk.poses[index]) @ self.away.poses[row]
            colour = backend.render(camera, located(backend, camera, photo, guess)).colour
            off.append(psnr(colour[mask], photo[mask] / 255))
            error = 4 * np.abs(255 * colour - photo) * mask[..., None]
            pairs.append(np.vstack([photo, to_bytes(255 * colour), to_bytes(error)]))
        cv2.imwrite(str(sheet), np.hstack(pairs[::3])[..., ::-1])
        return f"on the walk {np.mean(on):.2f} dB, off it {np.mean(off):.2f} dB, {np.mean(wrong):.1%} of depths wrong"


def psnr(render: Floats, photo: Floats) -> float:
    return float(-10 * np.log10(np.mean((render.clip(0, 1) - photo) ** 2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--walks", nargs="+", choices=WALKS, default=list(WALKS))
    parser.add_argument("--command", default="walksplat", help="another version's, to compare with")
    arguments, flags = parser.parse_known_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.walks:
        walk, video, scan = WALKS[name](), arguments.out / f"{name}.mp4", arguments.out / f"{name}-scan"
        if not video.exists():
            walk.write_video(video)
        shutil.rmtree(scan, ignore_errors=True)
        command = [*shlex.split(arguments.command), "reconstruct", video, "--out", scan, "--holdout", str(HOLDOUT)]
        subprocess.run([*command, *(flag for flag in flags if flag != "--")], check=True, stdout=subprocess.DEVNULL)
        judge = Judge(walk, CORRIDOR[0] / 2 - 0.25 if name == "corridor" else np.inf)
        print(f"{name}: {judge.score(api.load_scan(scan), arguments.out / f'{name}.png')}", flush=True)


if __name__ == "__main__":
    main()
