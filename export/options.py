"""What an export may be asked for. Imports nothing heavy, as the command line declares its flags from this."""

from dataclasses import dataclass
from enum import StrEnum

from ..capture.errors import UserError

MEDIA_TYPES = {
    ".ply": "application/octet-stream",
    ".spz": "application/octet-stream",
    ".sog": "application/zip",
    ".glb": "model/gltf-binary",
    ".usdz": "model/vnd.usdz+zip",
}
MESH_SUFFIXES = (".glb", ".usdz")
MAX_SCALE = 1e6


class Preset(StrEnum):
    AR = "ar"


class Crop(StrEnum):
    NONE = "none"
    SUBJECT = "subject"  # what the walk circled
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

    def __post_init__(self) -> None:
        if self.max_splats is not None and self.max_splats < 1:
            raise UserError("the most splats must be 1 or more")
        if self.max_mb is not None and not 0 < self.max_mb < float("inf"):
            raise UserError("the most megabytes must be a number above 0")
        if self.scale is not None and not 1 / MAX_SCALE <= self.scale <= MAX_SCALE:
            raise UserError(f"the scale must be from {1 / MAX_SCALE:g} to {MAX_SCALE:g} metres per unit")
        if self.mesh and self.max_splats is not None:
            raise UserError("a mesh has no splats to limit: limit its megabytes instead")
