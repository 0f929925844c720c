"""What an export may be asked for. Imports nothing heavy, as the command line declares its flags from this."""

from dataclasses import dataclass, replace
from enum import StrEnum
from math import isfinite
from pathlib import Path
from typing import TypeAlias

from ..capture.errors import UserError

_BYTES = "application/octet-stream"  # a SOG too: told that it is a zip, Safari renames it
MEDIA_TYPES = {
    ".ply": _BYTES,
    ".spz": _BYTES,
    ".sog": _BYTES,
    ".glb": "model/gltf-binary",
    ".usdz": "model/vnd.usdz+zip",
    ".stl": "model/stl",
    ".zip": "application/zip",
    ".html": "text/html",
    ".mp4": "video/mp4",
    ".webm": "video/webm",
    ".jpg": "image/jpeg",
}
SPLAT_SUFFIXES = (".ply", ".spz", ".sog", ".glb", ".usdz")
MESH_SUFFIXES = (".glb", ".usdz", ".obj", ".stl", ".zip")
SHARED_SUFFIXES = (".html", ".zip", ".mp4", ".webm", ".jpg")
_MESH_ONLY_SUFFIXES = (".obj", ".stl")
MAX_SCALE = 1e6

Corners: TypeAlias = tuple[float, float, float, float, float, float]  # x, y, z of one, then of the opposite one


class Preset(StrEnum):
    AR = "ar"


class Crop(StrEnum):
    NONE = "none"
    SUBJECT = "subject"  # what the walk circled, cut out
    BOX = "box"  # the box stored with the scan


@dataclass(frozen=True)
class ExportOptions:
    preset: Preset | None = None
    crop: Crop | None = None  # None: the stored box, if there is one
    mesh: bool = False
    max_splats: int | None = None
    max_mb: float | None = None  # millions of bytes
    scale: float | None = None  # metres per scene unit, in place of the stored one
    flip: bool = False  # for a splat file that another tool wrote upside down
    box: Corners | None = None  # in scene.ply's axes and units, in place of the stored one
    height: float | None = None  # metres: the true height of what is exported, in place of a scale

    def __post_init__(self) -> None:
        if self.max_splats is not None and self.max_splats < 1:
            raise UserError("the most splats must be 1 or more")
        if self.max_mb is not None and not 0 < self.max_mb < float("inf"):
            raise UserError("the most megabytes must be a number above 0")
        if self.scale is not None and not 1 / MAX_SCALE <= self.scale <= MAX_SCALE:
            raise UserError(f"the scale must be from {1 / MAX_SCALE:g} to {MAX_SCALE:g} metres per unit")
        if self.mesh and self.max_splats is not None:
            raise UserError("a mesh has no splats to limit: limit its megabytes instead")
        if self.height is not None and not 0 < self.height < float("inf"):
            raise UserError("the height must be a number of metres above 0")
        if self.height is not None and self.scale is not None:
            raise UserError("give a height or a scale, not both")
        if self.box is not None:
            if len(self.box) != 6 or not all(map(isfinite, self.box)):
                raise UserError("a box is six numbers: x, y and z of two opposite corners")
            if any(self.box[axis] == self.box[axis + 3] for axis in range(3)):
                raise UserError("a box's corners must differ in each of x, y and z")
            if self.crop is Crop.NONE:
                raise UserError("give a box or no crop, not both")

    def for_output(self, output: Path) -> "ExportOptions":
        """Some formats hold nothing but meshes."""
        return replace(self, mesh=True) if output.suffix.lower() in _MESH_ONLY_SUFFIXES else self
