"""What a source yields."""

from dataclasses import dataclass

from .arrays import Floats, Mask, Picture


@dataclass(frozen=True)
class Frame:
    index: int  # position in its clip, and in a scan numbered on from clip to clip; dropped frames leave gaps
    seconds: float
    image: Picture
    up: Floats | None = None  # unit vector against gravity in camera axes, where a sensor gave it
    focal_hint: float | None = None  # focal length over the image's long side, from EXIF
    held_out: bool = False  # to be posed, but never to become a keyframe
    blank: Mask | None = None  # (H, W): true where it has nothing of the scene: padding, or masked out
    turns: int = 0  # anticlockwise quarter turns that made it match the first frame
    matte: Picture | None = None  # uint8, of any resolution: how much of a pixel is the scene. The rest is empty space
    clip: int = 0  # the number of the scan's clip that it is from; 0 if the scan knows of no footage for it
