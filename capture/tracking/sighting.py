"""What is kept of every posed frame: enough to solve its pose again."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints, Pose
from ..geometry import invert
from .atlas import Atlas, Node
from .resection import MIN_INLIERS, locate


@dataclass(frozen=True)
class Sighting:
    node: Node  # the keyframe with which it moves
    node_from_camera: Pose  # in the keyframe's original scale
    ids: Ints
    pixels: Floats

    @classmethod
    def of(cls, atlas: Atlas, node: Node, world_from_camera: Pose, ids: Ints, pixels: Floats) -> "Sighting":
        relative = invert(atlas.pose(node)) @ world_from_camera
        relative[:3, 3] /= node.scale
        return cls(node, relative, ids.astype(np.int32), pixels.astype(np.float32))

    def pose(self, atlas: Atlas) -> Pose:
        relative = self.node_from_camera.copy()
        relative[:3, 3] *= self.node.scale
        return atlas.pose(self.node) @ relative

    def resolved(self, atlas: Atlas, index: int) -> "Sighting":
        """With the pose of this, frame `index`, solved again from the landmarks as they are now."""
        if self.node.shot.index == index:
            return self
        kept = atlas.landmarks["sightings"][self.ids] >= 1
        fix = locate(atlas.camera, atlas.points(self.ids[kept]), self.pixels[kept], self.pose(atlas))
        if fix.inliers.sum() < MIN_INLIERS:
            return self
        return Sighting.of(atlas, self.node, fix.world_from_camera, self.ids, self.pixels)
