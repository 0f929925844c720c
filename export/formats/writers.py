"""Picks a file's format by its extension. USD loads only when it is asked for."""

from pathlib import Path

from ...capture.errors import UserError
from ...models.gaussians import Gaussians
from ..mesh.textured import TexturedMesh
from ..options import MESH_SUFFIXES, SPLAT_SUFFIXES
from .glb import write_glb, write_mesh_glb
from .obj import write_obj, write_zipped_obj
from .ply import write_ply
from .sog import write_sog
from .spz import write_spz
from .stl import write_stl


def checked_suffix(path: Path, mesh: bool = False) -> str:
    suffixes = MESH_SUFFIXES if mesh else SPLAT_SUFFIXES
    if path.suffix.lower() not in suffixes:
        kind = "a mesh" if mesh else "a splat file"
        raise UserError(f"cannot write {path.name}: the name of {kind} ends in one of {', '.join(suffixes)}")
    return path.suffix.lower()


def write_splats(gaussians: Gaussians, path: Path) -> None:
    if (suffix := checked_suffix(path)) == ".usdz":
        from .usdz import write_usdz

        return write_usdz(gaussians, path)
    return {".ply": write_ply, ".spz": write_spz, ".sog": write_sog, ".glb": write_glb}[suffix](gaussians, path)


def write_mesh(mesh: TexturedMesh, path: Path) -> None:
    if (suffix := checked_suffix(path, mesh=True)) == ".usdz":
        from .usdz import write_mesh_usdz

        return write_mesh_usdz(mesh, path)
    return {".glb": write_mesh_glb, ".obj": write_obj, ".zip": write_zipped_obj, ".stl": write_stl}[suffix](mesh, path)
