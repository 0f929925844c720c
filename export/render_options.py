"""What a render may be asked for. Imports nothing heavy, as the command line declares its flags from this."""

from dataclasses import dataclass
from enum import StrEnum
from math import isfinite
from typing import Any

from ..capture.errors import UserError

_RANGES = {"size": (16, 4096), "seconds": (0.1, 600), "at": (0, 1), "elevation": (-90, 90), "fov": (1, 150)}


class Background(StrEnum):
    BLACK = "black"
    WHITE = "white"
    TRANSPARENT = "transparent"


@dataclass(frozen=True)
class RenderOptions:
    """Without a choice of camera, it goes round the subject or along the walk."""

    size: int = 1080  # pixels on the long side
    seconds: float = 6  # of a video
    at: float = 0  # which moment of the video a still shows, from 0 to 1
    pose: Any = None  # world_from_camera in scene.ply's frame: (4, 4), or x, y, z, qx, qy, qz, qw
    elevation: float | None = None  # degrees above the horizon, seen from the subject
    azimuth: float | None = None  # degrees round the subject. At zero the camera looks along +z
    above: bool = False  # straight down, with a room's ceiling cut away
    opening: bool = False  # the view that the viewer opens on
    level: bool = False  # takes the roll out of the camera
    fov: float | None = None  # degrees across the long side
    background: Background = Background.BLACK

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise UserError(f"{name} must be from {least} to {most}, not {value}")
        if self.azimuth is not None and not isfinite(self.azimuth):
            raise UserError(f"azimuth must be a number of degrees, not {self.azimuth}")
        if self.background not in tuple(Background):
            raise UserError(f"background must be one of {', '.join(Background)}")
        if sum((self.pose is not None, self.is_aimed, self.above, self.opening)) > 1:
            raise UserError("choose one camera: a pose, an elevation and azimuth, above, or opening")
        if self.above and self.fov is not None:
            raise UserError("a view from above has next to no perspective, and so no field of view")

    @property
    def is_aimed(self) -> bool:
        return self.elevation is not None or self.azimuth is not None

    @property
    def is_fixed(self) -> bool:
        """Whether the camera stands still."""
        return self.pose is not None or self.above or self.opening
