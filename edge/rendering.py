"""Pictures and videos of a scan folder or a splat file."""

from pathlib import Path

from ..capture.errors import UserError
from ..export.options import ExportOptions
from ..export.pictures import FRAME_RATE, STILL_SUFFIXES, VIDEO_CODECS, write_still, write_video
from ..export.quantise import to_bytes
from ..export.viewpoints import Viewpoints, tour, turntable
from .exporting import check_output, load_scene

_STILL_CHOICES = 360


def render_scene(
    source: Path, output: Path, options: ExportOptions, side: int, seconds: float, at: float, white: bool
) -> None:
    """A video, or the still at a fraction `at` of the way through it. The output's extension says which."""
    still = output.suffix.lower() in STILL_SUFFIXES
    if not still and output.suffix.lower() not in VIDEO_CODECS:
        endings = ", ".join([*STILL_SUFFIXES, *VIDEO_CODECS])
        raise UserError(f"cannot write {output.name}: the name of a render ends in one of {endings}")
    check_output(source, output)
    scene = load_scene(source, options)
    gaussians, count = scene.cropped, _STILL_CHOICES if still else max(1, round(seconds * FRAME_RATE))
    if scene.keyframes and not scene.crop:
        viewpoints = tour(scene.keyframes, count, side)
    else:
        viewpoints = turntable(gaussians, scene.keyframes, count, side)
    if still:
        viewpoints = Viewpoints(viewpoints.camera, [viewpoints.poses[round(at * (count - 1))]])
    renders = viewpoints.renders(gaussians)
    pictures = (to_bytes(255 * (render.colour + white * (1 - render.alpha[..., None]))) for render in renders)
    if still:
        write_still(next(pictures), output)
    else:
        write_video(pictures, viewpoints.camera, output)
