"""The evaluate command."""

import json
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer()


@app.command()
def evaluate(
    scan: Annotated[Path, Argument(metavar="DIR", help="A scan that was made with --holdout.")],
    size: Annotated[
        int | None, Option(min=32, max=8192, metavar="PX", help="The long side to score at.", show_default="the fit's")
    ] = None,
    views: Annotated[int, Option(min=1, metavar="N", help="The most frames to score, evenly spread.")] = 24,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with each frame's scores.")] = False,
) -> None:
    """Score a scan on its held-out frames: PSNR and SSIM."""
    from .. import evaluation

    scores = evaluation.evaluate(scan, size, views)
    psnr, ssim = fmean(score.psnr for score in scores), fmean(score.ssim for score in scores)
    if as_json:
        print(json.dumps({"psnr": psnr, "ssim": ssim, "frames": [asdict(score) for score in scores]}))
        return
    print(f"PSNR {psnr:.2f} dB, SSIM {ssim:.4f}, over {len(scores)} held-out frames.")
    if unposed := sum(not score.posed for score in scores):
        print(f"{unposed} of them are not in the scene, and count as black pictures.")
