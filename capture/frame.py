"""What a source yields."""

from dataclasses import dataclass

from .arrays import Floats, Mask, Picture


@dataclass(frozen=True)
class Frame:
    index: int  # position in the input; live, dropped frames leave gaps
    seconds: float
    image: Picture
    up: Floats | None = None  # unit vector against gravity in camera axes, where a sensor gave it
    focal_hint: float | None = None  # focal length over the image's long side, from EXIF
    held_out: bool = False  # to be posed, but never to become a keyframe
    blank: Mask | None = None  # (H, W): true where the picture was padded to match the first frame
    turns: int = 0  # anticlockwise quarter turns that made it match the first frame
    matte: Picture | None = None  # uint8, of any resolution: how much of a pixel is the scene. The rest is empty space
