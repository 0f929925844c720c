"""The map: keyframes, landmarks and their covisibility, in segments that each have a world of their own.

Landmarks are anchored inverse depths (Civera et al., 2008). Several maps in an atlas are as in ORB-SLAM3 (Campos et
al., 2021).
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ...arrays import Floats, Ints, Mask, Pose
from ...camera import Camera
from ...geometry import Similarity, invert
from ...saved_map import LANDMARK
from ..frontend.tracking_frame import TrackingFrame
from ..optimiser.bundle import FocalPrior
from ..settings import TrackerSettings

_CONVERGED = 0.15  # an inverse depth is known once one pixel of error changes it by less than this share
PRIOR_SIGMA = 3.0  # of an unknown one, over the typical: a subject may be many times nearer than its background
SAME_SPOT = 0.12  # the motion between two poses that show nearly the same view
_MAX_COVISIBLE = 80
_KEYFRAME_STATE = np.dtype([("pose", np.float64, (4, 4)), ("inverse_depth", np.float64)])


@dataclass(eq=False)
class MapKeyframe:
    """A keyframe of the map. The fitter's keyframes are chosen separately."""

    number: int
    frame: TrackingFrame
    segment: int
    ids: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # the landmarks that it sees
    pixels: Floats = field(default_factory=lambda: np.empty((0, 2)))
    observers: set[int] = field(default_factory=set)  # keyframes that see landmarks which it hosts
    scale: float = 1.0  # by how much its surroundings have grown since it was made


@dataclass(frozen=True)
class Landmarks:
    """Some landmarks, as the solvers take them."""

    hosts: Floats  # (N, 4, 4) world_from_camera
    points: Floats  # (N, 3)
    variances: Floats
    converged: Mask  # where the depth is known

    def seen_from(self, world_from_camera: Pose) -> tuple[Floats, Floats]:
        """Each one's position in camera axes times its inverse depth at the host (N, 3), and that inverse depth."""
        directions = np.einsum("nij,nj->ni", self.hosts[:, :3, :2], self.points[:, :2]) + self.hosts[:, :3, 2]
        offsets = (self.hosts[:, :3, 3] - world_from_camera[:3, 3]) * self.points[:, 2:]
        return (directions + offsets) @ world_from_camera[:3, :3], self.points[:, 2]

    def project(self, world_from_camera: Pose, camera: Camera) -> tuple[Floats, Floats, Mask]:
        """Pixels, inverse depths, and which are in the picture."""
        scaled, inverse_depths = self.seen_from(world_from_camera)
        widest = np.abs(camera.rays(np.zeros(2))[:2]) * 1.1  # Further out, a bent lens folds points back in.
        ahead = (np.abs(scaled[:, :2]) < widest * scaled[:, 2:]).all(axis=1) & (scaled[:, 2] > 1e-3)
        scaled[~ahead] = 0, 0, 1
        pixels = camera.project(scaled)
        inside = ahead & (np.abs(pixels - camera.centre) < camera.centre).all(axis=1)
        return pixels, inverse_depths / scaled[:, 2], inside


class Atlas:
    def __init__(self, camera: Camera, focal_prior: FocalPrior, settings: TrackerSettings) -> None:
        self.camera, self.settings = camera, settings
        self.focal_prior = focal_prior
        self.keyframes: list[MapKeyframe] = []
        self.segments: dict[int, list[MapKeyframe]] = {}  # those whose depths are known
        self.landmarks = np.zeros(1024, LANDMARK)
        self.moved: set[int] = set()  # keyframes whose pose changed since someone last cleared this
        self._states = np.zeros(16, _KEYFRAME_STATE)
        self._landmark_count = 0

    @property
    def poses(self) -> Floats:
        """Every keyframe's world_from_camera, by number."""
        return self._states["pose"]

    @property
    def inverse_depths(self) -> Floats:
        """The typical inverse depth of what each keyframe sees, by number."""
        return self._states["inverse_depth"]

    def pose(self, keyframe: MapKeyframe) -> Pose:
        pose: Pose = self.poses[keyframe.number].copy()
        return pose

    def add_keyframe(
        self, frame: TrackingFrame, segment: int, world_from_camera: Pose, inverse_depth: float
    ) -> MapKeyframe:
        keyframe = MapKeyframe(len(self.keyframes), frame, segment)
        if keyframe.number == len(self._states):
            self._states = np.concatenate([self._states, np.zeros_like(self._states)])
        self._states[keyframe.number] = world_from_camera, inverse_depth
        self.keyframes.append(keyframe)
        if segment in self.segments:
            self.segments[segment].append(keyframe)
        return keyframe

    def discard(self, keyframes: list[MapKeyframe]) -> None:
        """Free keyframes that never got depths, as far as they and their landmarks are the newest."""
        while self.keyframes and self.keyframes[-1] in keyframes:
            hosted = self.landmarks["host"][: self._landmark_count] == self.keyframes[-1].number
            count = int(hosted.sum())
            if not hosted[len(hosted) - count :].all():
                return
            self.keyframes.pop()
            self._landmark_count -= count
            self.landmarks[self._landmark_count : len(hosted)] = 0

    def add_landmarks(self, host: MapKeyframe, pixels: Floats, steps: Floats) -> Ints:
        """New landmarks. Their depths are unknown, and start as those of the known ones beside them."""
        typical = self.inverse_depths[host.number]
        guesses, known = np.full(len(pixels), typical), self.points(host.ids)
        _, inverse_depths, inside = known.project(self.pose(host), self.camera)
        if (usable := inside & known.converged).sum() >= 3 and len(pixels):
            guesses = np.median(inverse_depths[usable][KDTree(host.pixels[usable]).query(pixels, 3)[1]], axis=1)
        ids = np.arange(self._landmark_count, self._landmark_count + len(pixels))
        self._landmark_count += len(pixels)
        while self._landmark_count > len(self.landmarks):
            self.landmarks = np.concatenate([self.landmarks, np.zeros_like(self.landmarks)])
        self.landmarks["host"][ids], self.landmarks["sample_step"][ids] = host.number, steps
        self.landmarks["point"][ids] = np.c_[self.camera.rays(pixels)[:, :2], guesses]
        self.landmarks["variance"][ids], self.landmarks["normal"][ids] = (PRIOR_SIGMA * typical) ** 2, (0, 0, 1)
        self.observe(host, ids, pixels)
        return ids

    def restore_landmarks(self, landmarks: NDArray[np.void], observations: Iterable[tuple[Ints, Floats]]) -> None:
        """Takes those of a saved map, with each keyframe's ids and pixels."""
        self.landmarks, self._landmark_count = np.concatenate([landmarks, self.landmarks]), len(landmarks)
        for keyframe, (ids, pixels) in zip(self.keyframes, observations, strict=True):
            self.observe(keyframe, ids.astype(np.int64), pixels.astype(np.float64))
        self.landmarks["observations"][: len(landmarks)] = landmarks["observations"]

    def observe(self, keyframe: MapKeyframe, ids: Ints, pixels: Floats) -> None:
        new = ~np.isin(ids, keyframe.ids)
        keyframe.ids, keyframe.pixels = (
            np.concatenate([keyframe.ids, ids[new]]),
            np.concatenate([keyframe.pixels, pixels[new]]),
        )
        self.landmarks["observations"][ids[new]] += 1
        for host in np.unique(self.landmarks["host"][ids]):
            self.keyframes[host].observers.add(keyframe.number)

    def forget(self, keyframe: MapKeyframe, wrong: Mask) -> None:
        self.landmarks["observations"][keyframe.ids[wrong]] -= 1
        keyframe.ids, keyframe.pixels = keyframe.ids[~wrong], keyframe.pixels[~wrong]

    def points(self, ids: Ints) -> Landmarks:
        chosen = self.landmarks.take(ids)
        points, variances = np.ascontiguousarray(chosen["point"]), np.ascontiguousarray(chosen["variance"])
        scale = np.maximum(points[:, 2], 0.5 * self.inverse_depths[chosen["host"]])
        converged = (variances < (_CONVERGED * scale) ** 2) & (chosen["observations"] >= 2)
        return Landmarks(self.poses[chosen["host"]], points, variances, converged)

    def covisible(self, ids: Ints) -> list[tuple[MapKeyframe, int]]:
        """The covisibility graph's edges: keyframes that observe some of these landmarks, and how many, most first."""
        if not len(ids):
            return []
        hosts = np.unique(self.landmarks["host"][ids])
        numbers = sorted(set[int]().union(*(self.keyframes[host].observers for host in hosts)))
        older = numbers[:-_MAX_COVISIBLE]  # A much visited place must not cost more with every visit.
        keyframes = [
            self.keyframes[number] for number in older[:: 1 + len(older) // _MAX_COVISIBLE] + numbers[-_MAX_COVISIBLE:]
        ]
        shared = np.isin(np.concatenate([keyframe.ids for keyframe in keyframes]), ids, kind="table")
        owners = np.repeat(np.arange(len(keyframes)), [len(keyframe.ids) for keyframe in keyframes])
        counts = np.bincount(owners[shared], minlength=len(keyframes))
        return [(keyframes[i], int(counts[i])) for i in np.argsort(-counts, kind="stable") if counts[i]]

    def local_keyframes(self, keyframe: MapKeyframe, count: int = 8) -> list[MapKeyframe]:
        """A keyframe and those most covisible with it."""
        return [other for other, _ in self.covisible(keyframe.ids)[:count]] or [keyframe]

    def set_camera(self, camera: Camera, keyframes: list[MapKeyframe], everything: bool = False) -> None:
        """Take a better lens, and aim the landmarks again that only their hosts have seen, or all of them."""
        self.camera = camera
        for keyframe in keyframes:
            its = self.landmarks[keyframe.ids]
            stale = (its["host"] == keyframe.number) & (everything | (its["observations"] == 1))
            self.landmarks["point"][keyframe.ids[stale], :2] = camera.rays(keyframe.pixels[stale])[:, :2]

    def transform_keyframes(self, moves: Iterable[tuple[MapKeyframe, Similarity]]) -> None:
        """Move keyframes, each with the landmarks that it hosts."""
        scales = np.ones(len(self.keyframes))
        for keyframe, move in moves:
            self.poses[keyframe.number] = move.pose(self.poses[keyframe.number])
            scales[keyframe.number] = move.scale
            keyframe.scale *= move.scale
            self.moved.add(keyframe.number)
        self.inverse_depths[: len(scales)] /= scales
        by_landmark = scales[self.landmarks["host"]]
        self.landmarks["point"][:, 2] /= by_landmark
        self.landmarks["variance"] /= by_landmark**2


def motion_between(first: Pose, second: Pose, inverse_depth: float) -> float:
    """Roughly the angle by which the view changed. A rotation shows less that is new than a translation does."""
    relative = invert(first) @ second
    rotation = np.linalg.norm(cv2.Rodrigues(relative[:3, :3])[0])
    return float(np.linalg.norm(relative[:3, 3]) * inverse_depth + 0.5 * rotation)
