"""Splat files. Each format's axes exist only inside its module."""

from pathlib import Path

from ...capture.errors import UserError
from ...models.gaussians import Gaussians
from ..stream.decoder import read_stream
from .glb_reader import read_glb
from .ply import read_ply
from .sog_reader import read_sog
from .splat import read_splat
from .spz import read_spz

READERS = {
    ".ply": read_ply,
    ".spz": read_spz,
    ".sog": read_sog,
    ".glb": read_glb,
    ".splat": read_splat,
    ".stream": read_stream,
}


def read_splats(path: Path) -> Gaussians:
    """The scene in a splat file, in scene.ply's axes. The extension names the format."""
    if path.suffix.lower() not in READERS:
        raise UserError(f"cannot read {path}: a splat file's name ends in {', '.join(READERS)}")
    return READERS[path.suffix.lower()](path)
