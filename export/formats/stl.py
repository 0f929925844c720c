"""Binary STL, as slicers for 3D printers expect it: millimetres, z up, and no colour."""

import struct
from pathlib import Path

import numpy as np

from ...capture.atomic import replacing
from ...capture.geometry import normalised
from ..mesh.textured import TexturedMesh

_HEADER = b"walksplat: millimetres, z up".ljust(80)
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])
_FROM_SCENE = 1000 * np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])


def write_stl(mesh: TexturedMesh, path: Path) -> None:
    corners = (mesh.vertices @ _FROM_SCENE.T)[mesh.faces]
    triangles = np.zeros(len(corners), _TRIANGLE)
    triangles["corners"] = corners
    triangles["normal"] = normalised(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
    with replacing(path) as temporary:
        temporary.write_bytes(_HEADER + struct.pack("<I", len(triangles)) + triangles.tobytes())
