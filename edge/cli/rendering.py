"""The render command."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from typer import Argument, Option

from ...export.options import ExportOptions
from .exporting import CropFlag, Flip, Source

app = typer.Typer()


@app.command()
def render(
    source: Source,
    output: Annotated[Path, Argument(help="A .png, .jpg or .webp still, or an .mp4 or .webm video.")],
    size: Annotated[int, Option(min=16, max=4096, metavar="PX", help="The long side.")] = 1080,
    seconds: Annotated[float, Option(min=0.1, max=600, metavar="S", help="The length of a video.")] = 6,
    at: Annotated[float, Option(min=0, max=1, metavar="0..1", help="Which moment of the video a still shows.")] = 0,
    crop: CropFlag = None,
    white: Annotated[bool, Option("--white", help="A white background instead of black.")] = False,
    flip: Flip = False,
) -> None:
    """Draw a still, or a turntable video. A walk that circled nothing is retraced instead."""
    from ..rendering import render_scene

    with Console(stderr=True).status("Rendering"):
        render_scene(source, output, ExportOptions(crop=crop, flip=flip), size, seconds, at, white)
    print(output)
