"""A finished mesh, as the file formats take it."""

from dataclasses import dataclass

from ...capture.arrays import Floats, Ints


@dataclass(frozen=True)
class TexturedMesh:
    vertices: Floats  # (V, 3) in scene.ply's axes
    normals: Floats  # (V, 3), unit
    uvs: Floats  # (V, 2) from 0 to 1, with the texture's top left at zero
    faces: Ints  # (F, 3), anticlockwise from outside
    jpeg: bytes
