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
_MIN_SWEEP = np.radians(60)


@dataclass(frozen=True)
class Walk:
    poses: Floats  # (K, 4, 4) world_from_camera
    points: Floats  # (N, 3): a sample of the anchors
    depths: Floats  # (N,): from how far each was seen

    @classmethod
    def of(cls, keyframes: Sequence[Keyframe], max_points: int) -> "Walk":
        chosen = [keyframes[index] for index in spread(len(keyframes), _KEYFRAMES_WITH_POINTS)]
        points = np.concatenate([keyframe.anchors for keyframe in chosen])
        depths = np.concatenate([keyframe.anchor_depths for keyframe in chosen])
        rows = spread(len(points), max_points)
        return cls(np.stack([keyframe.world_from_camera for keyframe in keyframes]), points[rows], depths[rows])

    @property
    def positions(self) -> Floats:
        return self.poses[:, :3, 3]

    @property
    def gazes(self) -> Floats:
        return self.poses[:, :3, 2]

    def focus(self) -> Floats | None:
        """The point that the walk circled, if there is one: most cameras look at it, from many sides."""
        across = np.eye(3) - self.gazes[:, :, None] * self.gazes[:, None, :]
        trust = np.ones(len(across))
        for _ in range(5):
            pull = np.einsum("k,kij,kj->i", trust, across, self.positions)
            focus: Floats = np.linalg.lstsq(np.einsum("k,kij->ij", trust, across), pull)[0]
            towards = normalised(focus - self.positions)
            misses = np.arccos((towards * self.gazes).sum(axis=1).clip(-1, 1))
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
