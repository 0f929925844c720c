"""The shape of a walk: where the cameras went, and whether they circled something."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..capture.arrays import Floats
from ..capture.geometry import normalised
from ..capture.keyframe import Keyframe

_KEYFRAMES_WITH_POINTS = 40
_AIM = np.radians(20)  # a camera this far off still looks at a subject
_MIN_AIMED_SHARE = 0.7
_MIN_SWEEP = np.radians(40)


@dataclass(frozen=True)
class Survey:
    poses: Floats  # (K, 4, 4) world_from_camera
    points: Floats  # (N, 3): a sample of the keyframes' sparse points
    depths: Floats  # (N,): from how far each was seen

    @classmethod
    def of(cls, keyframes: Sequence[Keyframe], max_points: int) -> "Survey":
        chosen = [keyframes[index] for index in spread(len(keyframes), _KEYFRAMES_WITH_POINTS)]
        points = np.concatenate([keyframe.sparse_points for keyframe in chosen])
        depths = np.concatenate([keyframe.sparse_depths for keyframe in chosen])
        rows = spread(len(points), max_points)
        return cls(np.stack([keyframe.world_from_camera for keyframe in keyframes]), points[rows], depths[rows])

    @property
    def positions(self) -> Floats:
        return self.poses[:, :3, 3]


def find_focus(poses: Floats) -> Floats | None:
    """The point that cameras (K, 4, 4) circled, if there is one: most look at it, from many sides."""
    positions, gazes = poses[:, :3, 3], poses[:, :3, 2]
    across = np.eye(3) - gazes[:, :, None] * gazes[:, None, :]
    trust = np.ones(len(poses))
    for _ in range(5):
        right_side = np.einsum("k,kij,kj->i", trust, across, positions)
        focus: Floats = np.linalg.lstsq(np.einsum("k,kij->ij", trust, across), right_side)[0]
        towards = normalised(focus - positions)
        misses = np.arccos((towards * gazes).sum(axis=1).clip(-1, 1))
        trust = 1 / (1 + (misses / _AIM) ** 2) ** 2
    aimed = towards[misses < _AIM]
    if len(aimed) < _MIN_AIMED_SHARE * len(towards):
        return None
    aimed = aimed[spread(len(aimed), 200)]
    return focus if (aimed @ aimed.T).min() < np.cos(_MIN_SWEEP) else None


def spread(count: int, at_most: int) -> list[int]:
    """Evenly spaced indices into so many things."""
    indices: list[int] = np.linspace(0, count - 1, min(count, at_most)).round().astype(int).tolist()
    return indices
