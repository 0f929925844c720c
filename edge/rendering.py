"""Pictures and videos of a scan folder or a splat file."""

from pathlib import Path

from ..capture.arrays import Picture
from ..capture.errors import UserError
from ..export.options import ExportOptions
from ..export.pictures import STILL_SUFFIXES, TRANSPARENT_SUFFIXES, VIDEO_CODECS, write_still
from ..export.render_options import Background, RenderOptions
from .exporting import check_output, load_scene
from .sharing import director_of, write_film


def render_picture(source: Path, options: RenderOptions, part: ExportOptions) -> Picture:
    return director_of(load_scene(source, part), source).still(options)


def render_scene(source: Path, output: Path, options: RenderOptions, part: ExportOptions) -> None:
    """A still or a video, as the output's extension says. `part` says what to crop."""
    suffix = output.suffix.lower()
    if suffix not in (*STILL_SUFFIXES, *VIDEO_CODECS):
        endings = ", ".join([*STILL_SUFFIXES, *VIDEO_CODECS])
        raise UserError(f"cannot write {output.name}: the name of a render ends in one of {endings}")
    if options.background == Background.TRANSPARENT and suffix not in TRANSPARENT_SUFFIXES:
        raise UserError(f"cannot write {output.name}: only {' and '.join(TRANSPARENT_SUFFIXES)} can be transparent")
    if options.is_fixed and suffix in VIDEO_CODECS:
        raise UserError(f"cannot write {output.name}: that camera stands still, so write a picture")
    check_output(source, output)
    if suffix in STILL_SUFFIXES:
        write_still(render_picture(source, options, part), output)
    else:
        write_film(director_of(load_scene(source, part), source), options, output)
