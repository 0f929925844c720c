"""Rigid poses and similarities."""

from dataclasses import dataclass, field

import numpy as np

from .arrays import Floats, Pose


def make_pose(rotation: Floats, translation: Floats) -> Pose:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation, translation
    return pose


def invert(pose: Pose) -> Pose:
    return make_pose(pose[:3, :3].T, -pose[:3, :3].T @ pose[:3, 3])


def transform(pose: Pose, points: Floats) -> Floats:
    return points @ pose[:3, :3].T + pose[:3, 3]


def normalised(vectors: Floats) -> Floats:
    unit: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-20)
    return unit


def quaternion_product(left: Floats, right: Floats) -> Floats:
    """Hamilton products (N, 4) of wxyz quaternions. Either side may be a single one."""
    (a, b, c, d), (w, x, y, z) = left.T, right.T
    real = a * w - b * x - c * y - d * z
    vector = a * x + b * w + c * z - d * y, a * y - b * z + c * w + d * x, a * z + b * y - c * x + d * w
    return np.stack([real, *vector], axis=1)


def look_at(eye: Floats, target: Floats) -> Pose:
    """The world_from_camera of a level camera, in a world where +y is down."""
    forward = normalised(target - eye)
    right = normalised(np.cross([0.0, 1.0, 0.0], forward))
    return make_pose(np.stack([right, np.cross(forward, right), forward], axis=1), eye)


@dataclass(frozen=True)
class Similarity:
    """x -> scale * rotation @ x + translation."""

    rotation: Floats = field(default_factory=lambda: np.eye(3))
    translation: Floats = field(default_factory=lambda: np.zeros(3))
    scale: float = 1.0

    @classmethod
    def carrying(cls, old: Pose, new: Pose, scale: float = 1.0) -> "Similarity":
        """What takes a camera from one world_from_camera to another, and scales its surroundings about it."""
        rotation = new[:3, :3] @ old[:3, :3].T
        return cls(rotation, new[:3, 3] - scale * rotation @ old[:3, 3], scale)

    @classmethod
    def between(cls, old: Floats, new: Floats) -> "Similarity":
        """What best takes poses (N, 4, 4) to the same cameras' poses in another world.

        The rotation comes from their axes, since the positions along a straight walk would leave it open.
        """
        left, _, right = np.linalg.svd(np.einsum("nij,nkj->ik", new[:, :3, :3], old[:, :3, :3]))
        rotation = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
        centres = [poses[:, :3, 3].mean(axis=0) for poses in (old, new)]
        spreads = [np.linalg.norm(poses[:, :3, 3] - centre) for poses, centre in zip((old, new), centres, strict=True)]
        scale = float(spreads[1] / spreads[0]) if min(spreads) > 0 else 1.0
        return cls(rotation, centres[1] - scale * rotation @ centres[0], scale)

    def inverse(self) -> "Similarity":
        return Similarity(self.rotation.T, -self.rotation.T @ self.translation / self.scale, 1 / self.scale)

    def points(self, points: Floats) -> Floats:
        return self.scale * (points @ self.rotation.T) + self.translation

    def pose(self, world_from_camera: Pose) -> Pose:
        return make_pose(self.rotation @ world_from_camera[:3, :3], self.points(world_from_camera[:3, 3]))
