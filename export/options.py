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

    def __post_init__(self) -> None:
        if self.max_splats is not None and self.max_splats < 1:
            raise UserError("the most splats must be 1 or more")
        if self.max_mb is not None and not 0 < self.max_mb < float("inf"):
            raise UserError("the most megabytes must be a number above 0")
