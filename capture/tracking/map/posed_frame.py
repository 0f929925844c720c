"""Every posed frame's pose, relative to its reference keyframe, and the observations to solve it again."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Ints, Pose
from ...geometry import invert
from ..optimiser.pnp import MIN_INLIERS, solve_pnp
from .atlas import Atlas, MapKeyframe


@dataclass(frozen=True)
class PosedFrame:
    keyframe: MapKeyframe  # the keyframe with which it moves
    keyframe_from_camera: Pose  # in the keyframe's original scale
    ids: Ints
    pixels: Floats

    @classmethod
    def of(
        cls, atlas: Atlas, keyframe: MapKeyframe, world_from_camera: Pose, ids: Ints, pixels: Floats
    ) -> "PosedFrame":
        relative = invert(atlas.pose(keyframe)) @ world_from_camera
        relative[:3, 3] /= keyframe.scale
        return cls(keyframe, relative, ids.astype(np.int32), pixels.astype(np.float32))

    def pose(self, atlas: Atlas) -> Pose:
        relative = self.keyframe_from_camera.copy()
        relative[:3, 3] *= self.keyframe.scale
        return atlas.pose(self.keyframe) @ relative

    def resolved(self, atlas: Atlas, index: int) -> "PosedFrame":
        """With the pose of this, frame `index`, solved again from the landmarks as they are now."""
        if self.keyframe.frame.index == index or len(self.ids) < MIN_INLIERS:
            return self
        kept = atlas.landmarks["observations"][self.ids] >= 1
        fit = solve_pnp(atlas.camera, atlas.points(self.ids[kept]), self.pixels[kept], self.pose(atlas))
        if fit.inliers.sum() < MIN_INLIERS:
            return self
        return PosedFrame.of(atlas, self.keyframe, fit.world_from_camera, self.ids, self.pixels)
