"""The export command."""

from math import dist
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from typer import Argument, Option

from ...capture.errors import UserError
from ...export.options import Corners, Crop, ExportOptions, Preset

app = typer.Typer()

_OUTPUTS = (
    "Splats (.ply, .spz, .sog, .glb, .usdz), a mesh (.obj, .stl), a page (.html), a video (.mp4, .webm), a picture"
    " (.jpg), or a website to host (a new folder, or .zip)."
)
Source = Annotated[Path, Argument(help="A scan folder, or a splat file.")]
CropFlag = Annotated[
    Crop | None,
    Option(
        help="Cut out what the walk circled, or keep the box set in the viewer.", show_default="the box, if one is set"
    ),
]
BoxFlag = Annotated[
    tuple[str, str] | None,
    Option(metavar="X,Y,Z X,Y,Z", help="Keep what lies between two opposite corners, in scene.ply's coordinates."),
]
Flip = Annotated[bool, Option("--flip", help="Turn over a splat file that another tool wrote upside down.")]


@app.command()
def export(
    source: Source,
    output: Annotated[Path, Argument(help=_OUTPUTS)],
    preset: Annotated[Preset | None, Option(help="ar: at most 150,000 splats, with fewer harmonics.")] = None,
    crop: CropFlag = None,
    box: BoxFlag = None,
    mesh: Annotated[bool, Option("--mesh", help="A textured mesh as .glb or .usdz, or a zipped OBJ as .zip.")] = False,
    colmap: Annotated[
        bool, Option("--colmap", help="Undistorted photos and pinhole cameras for other trainers, in a new folder.")
    ] = False,
    max_splats: Annotated[int | None, Option(metavar="N", help="Keep at most this many Gaussians.")] = None,
    max_mb: Annotated[float | None, Option(metavar="MB", help="Keep the file within this size.")] = None,
    measure: Annotated[
        tuple[str, str, float] | None,
        Option(
            metavar="X,Y,Z X,Y,Z METRES",
            help="Two points in scene.ply, and their true distance. A scan keeps the scale for every later export.",
        ),
    ] = None,
    height: Annotated[
        float | None, Option(metavar="METRES", help="The true height of what is exported. Kept likewise.")
    ] = None,
    scale: Annotated[
        float | None, Option(metavar="METRES", help="The true length of one unit in scene.ply. Kept likewise.")
    ] = None,
    flip: Flip = False,
) -> None:
    """Write a scene for other viewers. The format follows the extension."""
    from ..exporting import export_project, export_scene
    from ..store.folder import ScanFolder

    sizes_given = sum(size is not None for size in (measure, height, scale))
    if sizes_given > 1:
        raise UserError("give only one of --measure, --height and --scale")
    scale = _measured(*measure) if measure else scale
    options = ExportOptions(preset, crop, mesh, max_splats, max_mb, scale, flip, parse_box(box), height)
    with Console(stderr=True).status("Exporting"):
        done = (export_project if colmap else export_scene)(source, output, options)
        folder = ScanFolder.open(source) if source.is_dir() else None
        if folder and sizes_given:  # before any output, which a closed pipe would cut short
            folder.update(scale=done.scale)
    size = sum(path.stat().st_size for path in (output, *output.rglob("*")) if path.is_file())
    print(f"{output}: {done.count:,} {done.of}, {size / 1e6:.2f} MB")
    if folder and sizes_given:
        print(f"The scan now keeps a scale of {done.scale:.5g} metres per unit.")
    elif folder and folder.record().scale is None:
        print("Its size is a guess. Set it in the viewer, or with --height or --measure.")


def parse_box(corners: tuple[str, str] | None) -> Corners | None:
    try:
        return _point(corners[0]) + _point(corners[1]) if corners else None
    except ValueError:
        raise UserError("--box takes two opposite corners, as in -0.2,-0.5,-0.2 0.2,0,0.2") from None


def _measured(first: str, second: str, metres: float) -> float:
    """Metres per unit."""
    try:
        return metres / dist(_point(first), _point(second))
    except (ValueError, ZeroDivisionError):
        raise UserError("--measure takes two different points and metres, as in 0,0,0 0,-0.2,0 0.35") from None


def _point(text: str) -> tuple[float, float, float]:
    x, y, z = map(float, text.split(","))
    return x, y, z
