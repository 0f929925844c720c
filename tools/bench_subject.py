"""Measures cut-outs and their meshes: against the generated still life's true outline, or on scans of real things."""

import argparse
import shlex
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import trimesh
from bench_surfaces import WALKS, alignment  # type: ignore[import-not-found]
from scipy.spatial import KDTree

from walksplat.capture.arrays import Floats, Mask, Pose
from walksplat.capture.camera import Camera
from walksplat.capture.geometry import Similarity, invert, look_at, transform
from walksplat.capture.synthetic.courtyard import courtyard
from walksplat.capture.synthetic.interiors import ROOM
from walksplat.capture.synthetic.mesh_builder import at, heading
from walksplat.capture.synthetic.paths import orbit
from walksplat.capture.synthetic.render import render
from walksplat.capture.synthetic.still_life import TABLE_RADIUS
from walksplat.capture.synthetic.walk import Walk
from walksplat.edge import api
from walksplat.edge.exporting import load_scene
from walksplat.export.budget import ExportScene
from walksplat.export.formats.axes import LEFT_UP_FORWARD
from walksplat.export.options import Crop, ExportOptions
from walksplat.export.viewpoints import Viewpoints

CAMERA = Camera(640, 480, 520.0)
FRAMES, RADIUS = 120, 2.0  # from there the whole table is in the picture
NEW_HEIGHTS, NEW_AZIMUTHS, NEW_DISTANCE = (0.4, 0.9, 1.35, 1.9, 2.8), np.radians([17, 107, 197, 287]), 2.1
NEAR_FLOOR, NEAR_WALL = 0.05, 0.1  # metres


def cut(scan: Path) -> ExportScene:
    start = time.process_time()
    scene = load_scene(scan, ExportOptions(crop=Crop.SUBJECT))
    print(f"{scan.name}: {len(scene.gaussians):,} Gaussians in {time.process_time() - start:.0f} CPU seconds")
    return scene


def meshed(scene: ExportScene) -> trimesh.Trimesh:
    start = time.process_time()
    ours = scene.surface.textured()
    mesh = trimesh.Trimesh(ours.vertices, ours.faces)
    faces_at_edges = np.unique(mesh.edges_sorted, axis=0, return_counts=True)[1]
    print(
        f"  mesh: {len(mesh.faces):,} triangles in {time.process_time() - start:.0f} CPU seconds,"
        f" {mesh.body_count} pieces, {np.sum(faces_at_edges != 2)} open or non-manifold edges"
    )
    return mesh


def measure_real(scan: Path, metres: float) -> None:
    scene = cut(scan)
    opacities, heights = scene.gaussians.opacities, -metres * scene.gaussians.means[:, 1]
    print(f"  opacity within 5 cm of the floor: {100 * opacities[heights < NEAR_FLOOR].sum() / opacities.sum():.1f} %")
    mesh = meshed(scene)
    soles = mesh.submesh([np.flatnonzero(mesh.triangles[..., 1].min(axis=1) > mesh.bounds[1, 1] - 1e-6)], append=True)
    print(f"  feet on the flat base: {0 if isinstance(soles, list) else soles.body_count}")


def measure_generated(scan: Path, seed: int, quality: api.Quality) -> None:
    walk = Walk(courtyard(seed), CAMERA, orbit(FRAMES, radius=RADIUS, seed=seed))
    if not scan.exists():
        with api.scan(scan, api.Settings(quality=quality, depth_model="none")) as session:
            for frame in walk.frames():
                session.add(frame.image)
            session.finish()
    world, scene = true_from_scan(walk, scan), cut(scan)
    mesh, everywhere = meshed(scene), []
    mesh.vertices, gaussians = world.points(mesh.vertices), scene.gaussians.transformed(world)
    for height in NEW_HEIGHTS:
        poses = [look_at(NEW_DISTANCE * heading(angle) + at(0, height, 0), at(0, 0.65, 0)) for angle in NEW_AZIMUTHS]
        renders, truths = Viewpoints(CAMERA, poses).renders(gaussians), [true_outline(walk, pose) for pose in poses]
        scores = [
            (iou(drawn.alpha > 0.5, truth), iou(silhouette(mesh, pose), truth))
            for drawn, pose, truth in zip(renders, poses, truths, strict=True)
        ]
        everywhere += scores
        print("  IoU from {:.1f} m high: splats {:.3f}, mesh {:.3f}".format(height, *np.mean(scores, axis=0)))
    print("  IoU from all: splats {:.3f}, mesh {:.3f}".format(*np.mean(everywhere, axis=0)))


def true_from_scan(walk: Walk, scan: Path) -> Similarity:
    poses = {index: pose for index, (_, pose) in api.load_scan(scan).trajectory.items()}
    found: Similarity = alignment(poses, walk)
    return found


def measure_room(scan: Path, command: str) -> None:
    """Of each true wall and the floor, where the walk saw it: how much has a mesh near it, and how flat that is."""
    walk = WALKS["room"]()
    with TemporaryDirectory() as scratch:
        subprocess.run([*shlex.split(command), "export", scan, f"{scratch}/room.glb", "--mesh"], check=True)
        stored = trimesh.sample.sample_surface(trimesh.load_mesh(f"{scratch}/room.glb"), 500_000, seed=0)[0]
    ours = true_from_scan(walk, scan).points(stored * LEFT_UP_FORWARD)
    rays = walk.camera.rays(walk.camera.pixel_grid())[::8, ::8]
    seen = [transform(walk.poses[i], rays * walk.depth(i)[::8, ::8, None]) for i in range(1, len(walk), 5)]
    true = np.reshape(seen, (-1, 3))
    gaps, nearest = KDTree(ours).query(true, distance_upper_bound=NEAR_WALL)
    walls = [(axis, side * length / 2) for axis, length in zip((0, 2), ROOM, strict=True) for side in (-1, 1)]
    for name, planes in ("floor", [(1, 0.0)]), ("walls", walls):
        covered, bumps = [], []
        for axis, place in planes:
            on_it = np.abs(true[:, axis] - place) < 0.002
            covered.append(np.isfinite(gaps[on_it]))
            points = ours[nearest[on_it & np.isfinite(gaps)]]
            points -= points.mean(axis=0)
            bumps.append(np.abs(points @ np.linalg.eigh(points.T @ points)[1][:, 0]))
        whole, bump = np.concatenate(covered).mean(), 1000 * np.median(np.concatenate(bumps))
        print(f"  {name}: {whole:.0%} has a mesh within {NEAR_WALL} m, a median of {bump:.1f} mm from its own plane")


def true_outline(walk: Walk, pose: Pose) -> Mask:
    points = transform(pose, CAMERA.rays(CAMERA.pixel_grid()) * render(walk.scene, CAMERA, pose, 0)[1][..., None])
    on_subject: Mask = (np.hypot(points[..., 0], points[..., 2]) < 1.2 * TABLE_RADIUS) & (points[..., 1] < -0.002)
    return on_subject


def silhouette(mesh: trimesh.Trimesh, pose: Pose, oversampling: int = 4) -> Mask:
    pixels: Floats = CAMERA.project(transform(invert(pose), mesh.vertices))
    picture = np.zeros((oversampling * CAMERA.height, oversampling * CAMERA.width), np.uint8)
    for corners in (oversampling * pixels).astype(np.int32)[mesh.faces]:
        cv2.fillConvexPoly(picture, corners, (1,))
    return picture[oversampling // 2 :: oversampling, oversampling // 2 :: oversampling] > 0


def iou(first: Mask, second: Mask) -> float:
    return float((first & second).sum() / (first | second).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path, nargs="*", help="of real things. Without any, the still life is scanned")
    parser.add_argument("--metres", type=float, default=1.0, help="the true length of one unit in those scans")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--quality", type=api.Quality, default=api.Quality.BALANCED)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the generated scans, for later runs")
    parser.add_argument("--room", type=Path, help="measure only this scan of bench_surfaces.py's room")
    parser.add_argument("--command", default="walksplat", help="another version's, to mesh the room with")
    arguments = parser.parse_args()
    if arguments.room:
        measure_room(arguments.room, arguments.command)
        return
    for scan in arguments.scans:
        measure_real(scan, arguments.metres)
    with TemporaryDirectory() as scratch:
        for seed in [] if arguments.scans else arguments.seeds:
            measure_generated((arguments.keep or Path(scratch)) / f"still-life-{seed}", seed, arguments.quality)


if __name__ == "__main__":
    main()
