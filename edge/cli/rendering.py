"""The render command."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from typer import Argument, Option

from ...capture.errors import UserError
from ...export.options import ExportOptions
from ...export.render_options import Background, RenderOptions
from .exporting import BoxFlag, CropFlag, Flip, Source, parse_box

app = typer.Typer()


@app.command()
def render(
    source: Source,
    output: Annotated[Path, Argument(help="A .png, .jpg or .webp still, or an .mp4 or .webm video.")],
    size: Annotated[int, Option(metavar="PX", help="The long side.")] = RenderOptions.size,
    seconds: Annotated[float, Option(metavar="S", help="The length of a video.")] = RenderOptions.seconds,
    at: Annotated[float, Option(metavar="0..1", help="Which moment of the video a still shows.")] = RenderOptions.at,
    pose: Annotated[
        str | None, Option(metavar="X,Y,Z,QX,QY,QZ,QW", help="A still from this camera, as in trajectory.csv.")
    ] = None,
    elevation: Annotated[float | None, Option(metavar="DEGREES", help="How high above the subject.")] = None,
    azimuth: Annotated[float | None, Option(metavar="DEGREES", help="From which side. 0 looks along +z.")] = None,
    above: Annotated[bool, Option("--above", help="A still from straight above, without the ceiling.")] = False,
    opening: Annotated[bool, Option("--opening", help="A still of the view that the viewer opens on.")] = False,
    level: Annotated[bool, Option("--level", help="Keep the horizon level.")] = False,
    fov: Annotated[float | None, Option(metavar="DEGREES", help="The field of view, across the long side.")] = None,
    white: Annotated[bool, Option("--white", help="A white background instead of black.")] = False,
    transparent: Annotated[bool, Option("--transparent", help="No background, in a .png or .webp.")] = False,
    crop: CropFlag = None,
    box: BoxFlag = None,
    flip: Flip = False,
) -> None:
    """Draw a still, or a turntable video. A walk that circled nothing is retraced instead."""
    from ..rendering import render_scene

    if white and transparent:
        raise UserError("give --white or --transparent, not both")
    options = RenderOptions(
        size=size,
        seconds=seconds,
        at=at,
        pose=None if pose is None else pose.split(","),
        elevation=elevation,
        azimuth=azimuth,
        above=above,
        opening=opening,
        level=level,
        fov=fov,
        background=Background.TRANSPARENT if transparent else Background.WHITE if white else Background.BLACK,
    )
    with Console(stderr=True).status("Rendering"):
        render_scene(source, output, options, ExportOptions(crop=crop, box=parse_box(box), flip=flip))
    print(output)
