"""Wavefront OBJ: a mesh, with its material and its texture in two more files."""

import io
import os
import re
import zipfile
from pathlib import Path

import numpy as np

from ...capture.atomic import replacing
from ..mesh.textured import TexturedMesh
from .axes import RIGHT_UP_BACK


def write_obj(mesh: TexturedMesh, path: Path) -> None:
    """The mesh itself comes last, so that it never names files that are not there."""
    for name, content in _files(mesh, path.name).items():
        with replacing(path.with_name(name)) as temporary:
            temporary.write_bytes(content)


def write_zipped_obj(mesh: TexturedMesh, path: Path) -> None:
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in _files(mesh, "model.obj").items():
            archive.writestr(name, content)


def _files(mesh: TexturedMesh, name: str) -> dict[str, bytes]:
    stem = re.sub(r"^-|[\s#\\]", "_", Path(name).stem)  # what the format takes for an option, a gap or a comment
    material, texture = f"{stem}.mtl", f"{stem}.texture.jpg"  # a photo of the thing may well be called {stem}.jpg
    # A position is listed once, though the texture has a seam there: the surface stays in one piece.
    positions, first, corners = np.unique(mesh.vertices, axis=0, return_index=True, return_inverse=True)
    text = io.StringIO()
    text.write(f"# metres, y up\nmtllib {material}\no scan\n")
    np.savetxt(text, positions * RIGHT_UP_BACK, "v %.8g %.8g %.8g")
    np.savetxt(text, mesh.normals[first] * RIGHT_UP_BACK, "vn %.4f %.4f %.4f")
    np.savetxt(text, mesh.uvs_from_below, "vt %.5f %.5f")
    text.write("usemtl scan\n")
    indices = np.stack([corners[mesh.faces], mesh.faces, corners[mesh.faces]], axis=2).reshape(-1, 9)
    np.savetxt(text, indices + 1, "f" + " %d/%d/%d" * 3)
    return {
        texture: mesh.jpeg,
        material: os.fsencode(f"newmtl scan\nKd 1 1 1\nKs 0 0 0\nillum 1\nmap_Kd {texture}\n"),
        name: os.fsencode(text.getvalue()),
    }
