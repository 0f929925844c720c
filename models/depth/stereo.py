"""Multi-view stereo: a keyframe's dense depth, from coarse to fine, against the keyframes round it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ...capture.arrays import Floats, Ints, Picture, Pose
from ...capture.camera import Camera
from ...capture.geometry import invert, normalised
from .depth_map import DepthMap
from .patchmatch import CELL, MISMATCH, improve, packed
from .plain_regions import SKY_DISTANCE

_NOISE = np.random.default_rng(0).uniform(-1, 1, (4099, 4)).astype(np.float32)
_MATCHES = 0.95  # of the greatest cost
_SAME_COLOUR = 20.0  # levels, summed over the channels


@dataclass(frozen=True)
class StereoSettings:
    sweeps: tuple[int, ...] = 4, 3, 2  # at each level: the first is 40 cells across, and each next twice as fine
    sources: int = 4
    angle: float = 0.08  # radians of parallax that suit a source best
    spacing: float = 0.08  # between the keyframes that get a map: a baseline over the depth, plus half the rotation
    smoothness: float = 0.12  # the cost of leaving a neighbour's plane, against one source's 1 - NCC


@dataclass(frozen=True)
class StereoView:
    """An undistorted picture, at each level from the coarsest."""

    camera: Camera  # of the finest level
    world_from_camera: Pose
    grays: list[Ints]
    cells: list[Picture]  # each cell's RGB and weight

    @classmethod
    def of(cls, camera: Camera, world_from_camera: Pose, photo: Picture, levels: int) -> "StereoView":
        photos = [photo]
        for _ in range(levels + 1):
            photos.insert(0, cv2.resize(photos[0], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        grays = [packed(cv2.GaussianBlur(cv2.cvtColor(each, cv2.COLOR_RGBA2GRAY), (3, 3), 0.6)) for each in photos[2:]]
        return cls(camera, world_from_camera, grays, photos[:-2])


def match_planes(
    view: StereoView, sources: Sequence[StereoView], start: Floats, sparse: Floats, settings: StereoSettings
) -> DepthMap:
    """Depth with a confidence of one where the sources match at all, and otherwise zero.

    It starts from inverse depths for the coarsest cells, and from sparse points (N, 3) in camera axes.
    """
    planes = np.dstack([start, *np.gradient(start / CELL)[::-1]]).astype(np.float32)
    known = 1 / sparse[:, 2]
    least, most = np.median(known) / SKY_DISTANCE, 1.5 * np.quantile(known, 0.98)
    for level, sweeps in enumerate(settings.sweeps):
        camera = view.camera.resized(*view.grays[level].shape[::-1])
        if level:
            planes = _upsampled(planes)
        columns, rows = (camera.project(sparse) / CELL).clip(0, np.subtract(planes.shape[1::-1], 1)).astype(int).T
        wrong = np.abs(planes[rows, columns, 0] / known - 1) > 0.1
        planes[rows[wrong], columns[wrong]] = known[wrong, None] * [1, 0, 0]
        planes[..., 0] = np.maximum(planes[..., 0], least)
        warps = np.array([_warp(camera, invert(each.world_from_camera) @ view.world_from_camera) for each in sources])
        fading = 0.6 ** np.arange(sweeps)
        steps = [(12 * f / camera.focal, f / camera.focal, least, most, 1 / camera.focal) for f in fading]
        costs, variances = improve(
            view.grays[level],
            np.stack([each.grays[level] for each in sources]),
            warps.astype(np.float32),
            _bonds(view.cells[level], settings),
            np.array(steps, np.float32),
            _NOISE,
            planes,
        )
    planes[..., 1:] *= CELL
    matched, cells = (costs < _MATCHES * MISMATCH) & (view.cells[-1][..., 3] > 180), view.cells[-1]
    grid = camera.resized(*cells.shape[1::-1])
    return DepthMap(grid, view.world_from_camera, planes, matched.astype(np.float32), cells, variances)


def choose_sources(
    points: Floats, centre: Floats, poses: Floats, camera: Camera, count: int, angle: float
) -> list[int]:
    """The rows of the poses that see these points with enough parallax but not too much, each from another side."""
    offsets = points - poses[:, None, :3, 3]
    local = offsets @ poses[:, :3, :3]
    seen = (np.abs(local[..., :2]) * camera.focal < camera.centre * local[..., 2:]).all(axis=2)
    own, distances = points - centre, np.linalg.norm(offsets, axis=2)
    angles = np.linalg.norm(offsets / distances[..., None] - normalised(own), axis=2) + 1e-6
    zoom = np.log(distances / np.linalg.norm(own, axis=1))
    worth = seen * np.exp(-(np.log(angles / angle) ** 2) / 1.5 - 2 * zoom**2)
    baselines, chosen = poses[:, :3, 3] - centre, []
    novelty = np.ones(len(poses))
    for _ in range(count):
        scores = worth.mean(axis=1) * novelty
        if scores.max(initial=0) < 1e-3:
            break
        chosen.append(best := int(scores.argmax()))
        apart = np.linalg.norm(baselines - baselines[best], axis=1) / np.linalg.norm(baselines[best])
        novelty *= np.minimum(1, 0.6 * apart)
        worth = worth * (1 - 0.4 * worth[best])
    return chosen


def warm_up() -> None:
    """Compile the kernel, or load it from its cache."""
    view = StereoView.of(Camera(16, 16, 16.0), np.eye(4), np.zeros((16, 16, 4), np.uint8), 1)
    match_planes(view, [view], np.ones((4, 4)), np.array([[0.0, 0, 1]]), StereoSettings(sweeps=(1,)))


def _warp(camera: Camera, source_from_view: Pose) -> Floats:
    lens = np.array([[camera.focal, 0, camera.width / 2], [0, camera.focal, camera.height / 2], [0, 0, 1]])
    warp: Floats = lens @ np.c_[source_from_view[:3, :3] @ np.linalg.inv(lens), source_from_view[:3, 3]]
    return warp


def _upsampled(planes: Floats) -> Floats:
    fine = planes.repeat(2, axis=0).repeat(2, axis=1) * np.array([1, 0.5, 0.5], np.float32)
    rows, columns = (np.resize([-CELL / 2, CELL / 2], count) for count in fine.shape[:2])
    fine[..., 0] += fine[..., 1] * columns + fine[..., 2] * rows[:, None]
    return fine


def _bonds(cells: Picture, settings: StereoSettings) -> Floats:
    """How strongly each cell follows its neighbours to the left, above, to the right and below."""
    colour, bonds = cells[..., :3].astype(np.float32), np.zeros((*cells.shape[:2], 4), np.float32)
    across, down = (
        settings.smoothness * (0.25 + np.exp(-np.abs(np.diff(colour, axis=axis)).sum(axis=2) / _SAME_COLOUR))
        for axis in (1, 0)
    )
    bonds[:, 1:, 0], bonds[1:, :, 1], bonds[:, :-1, 2], bonds[:-1, :, 3] = across, down, across, down
    return bonds
