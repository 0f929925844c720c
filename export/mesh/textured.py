"""A finished mesh, as the file formats take it."""

from dataclasses import dataclass, replace

import numpy as np

from ...capture.arrays import Floats, Ints


@dataclass(frozen=True)
class TexturedMesh:
    vertices: Floats  # (V, 3) in scene.ply's axes
    normals: Floats  # (V, 3), unit
    uvs: Floats  # (V, 2) from 0 to 1, with the texture's top left at zero
    faces: Ints  # (F, 3), anticlockwise from outside
    jpeg: bytes
    closed: bool = False  # whether no face can be seen from behind

    @property
    def uvs_from_below(self) -> Floats:
        return np.column_stack([self.uvs[:, 0], 1 - self.uvs[:, 1]])

    def with_back_faces(self) -> "TexturedMesh":
        """Each face again, turned over, for viewers that draw only fronts."""
        return replace(
            self,
            vertices=np.vstack([self.vertices, self.vertices]),
            normals=np.vstack([self.normals, -self.normals]),
            uvs=np.vstack([self.uvs, self.uvs]),
            faces=np.vstack([self.faces, self.faces[:, ::-1] + len(self.vertices)]),
            closed=True,
        )
