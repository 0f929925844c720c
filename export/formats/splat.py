"""The .splat file of antimatter15's viewer: 32 bytes for each Gaussian, with no header. Its axes are ours."""

import io
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ...capture.errors import UserError
from ...models import harmonics
from ...models.gaussians import Gaussians
from ..quantise import opacity_logits
from ..slices import assembled
from .checks import check_count
from .reading import read_with

_ROW = np.dtype([("mean", "<f4", 3), ("scale", "<f4", 3), ("colour", "u1", 3), ("alpha", "u1"), ("rotation", "u1", 4)])
_UNIT_SLACK = 0.1


def read_splat(path: Path) -> Gaussians:
    return read_with(_parse, path)


def _parse(file: BinaryIO) -> Gaussians:
    count, left_over = divmod(file.seek(0, io.SEEK_END), _ROW.itemsize)
    if left_over or not count:
        raise UserError(f"it is cut short, or not a .splat file, which holds {_ROW.itemsize} bytes for each Gaussian")
    check_count(count)
    file.seek(0)
    gaussians = assembled(count, lambda rows: _unpack(file.read((rows.stop - rows.start) * _ROW.itemsize)))
    # With no signature, only its rotations can show that a file is of another kind.
    if np.mean(np.abs(np.linalg.norm(gaussians.quaternions, axis=1) - 1) < _UNIT_SLACK) < 0.5:
        raise UserError("it is not a .splat file")
    return gaussians


def _unpack(packed: bytes) -> Gaussians:
    rows = np.frombuffer(packed, _ROW)
    sh = (rows["colour"][:, None] / 255 - 0.5) / harmonics.DC
    return Gaussians(rows["mean"], np.log(rows["scale"]), rows["rotation"] / 128 - 1, opacity_logits(rows["alpha"]), sh)
