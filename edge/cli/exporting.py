"""The export command."""

from math import dist
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from typer import Argument, Option

from ...capture.errors import UserError
from ...export.options import Crop, ExportOptions, Preset

app = typer.Typer()

Source = Annotated[Path, Argument(help="A scan folder, or a .ply, .spz or .stream file.")]
CropFlag = Annotated[
    Crop | None,
    Option(help="Keep what the walk circled, or the box set in the viewer.", show_default="the box, if one is set"),
]
Flip = Annotated[bool, Option("--flip", help="Turn over a splat file that another tool wrote upside down.")]


@app.command()
def export(
    source: Source,
    output: Annotated[Path, Argument(help="A .ply, .spz, .sog, .glb or .usdz file.")],
    preset: Annotated[Preset | None, Option(help="ar: at most 150,000 splats, with fewer harmonics.")] = None,
    crop: CropFlag = None,
    mesh: Annotated[bool, Option("--mesh", help="A textured mesh instead of splats, as .glb or .usdz.")] = False,
    max_splats: Annotated[int | None, Option(metavar="N", help="Keep at most this many Gaussians.")] = None,
    max_mb: Annotated[float | None, Option(metavar="MB", help="Keep the file within this size.")] = None,
    measure: Annotated[
        tuple[str, str, float] | None,
        Option(
            metavar="X,Y,Z X,Y,Z METRES",
            help="Two points in scene.ply, and their true distance. A scan keeps the scale for every later export.",
        ),
    ] = None,
    scale: Annotated[
        float | None, Option(metavar="METRES", help="The true length of one unit in scene.ply. Kept likewise.")
    ] = None,
    flip: Flip = False,
) -> None:
    """Write a scene for other viewers. The format follows the extension."""
    from ..exporting import export_scene
    from ..store.folder import ScanFolder

    if measure and scale is not None:
        raise UserError("give --measure or --scale, not both")
    options = ExportOptions(preset, crop, mesh, max_splats, max_mb, _measured(*measure) if measure else scale, flip)
    with Console(stderr=True).status("Exporting"):
        count = export_scene(source, output, options)
    print(f"{output}: {count:,} {'triangles' if mesh else 'splats'}, {output.stat().st_size / 1e6:.2f} MB")
    if source.is_dir():
        folder = ScanFolder.open(source)
        if options.scale:
            folder.update(scale=options.scale)
            print(f"The scan now keeps a scale of {options.scale:.5g} metres per unit.")
        elif folder.record().scale is None:
            print("Its size is a guess. Set it in the viewer, or with --measure.")


def _measured(first: str, second: str, metres: float) -> float:
    """Metres per unit."""
    try:
        (ax, ay, az), (bx, by, bz) = (map(float, point.split(",")) for point in (first, second))
        return metres / dist((ax, ay, az), (bx, by, bz))
    except (ValueError, ZeroDivisionError):
        raise UserError("--measure takes two different points and metres, as in 0,0,0 0,-0.2,0 0.35") from None
