"""Unpacks the compressed PLY that SuperSplat writes: fractions of the bounds of each chunk of 256 Gaussians."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...capture.arrays import Floats, Ints
from ...capture.errors import UserError
from ...models import harmonics
from ...models.gaussians import Gaussians
from ..quantise import from_smallest_three, opacity_logits

_CHUNK = 256
_SH_RANGE = 8


def chunks_of(rows: slice) -> slice:
    """The chunks that hold these rows, of which the first must begin one."""
    return slice(rows.start // _CHUNK, -(-rows.stop // _CHUNK))


def unpack(chunks: NDArray[Any], vertices: NDArray[Any], higher: Floats) -> Gaussians:
    """`higher` is (N, K, 3): the bytes of the harmonics above the first."""

    def words(name: str) -> Ints:
        if name not in (vertices.dtype.names or ()) or vertices[name].dtype.kind != "u":
            raise UserError(f"it is a compressed PLY without {name}")
        return vertices[name].astype(np.uint32)

    def stretched(fractions: Floats, names: list[str]) -> Floats:
        if missing := {f"{end}_{name}" for end in ("min", "max") for name in names} - {*(chunks.dtype.names or ())}:
            raise UserError(f"it is a compressed PLY without {min(missing)}")
        owners = np.arange(len(vertices)) // _CHUNK
        low, high = (np.column_stack([chunks[f"{end}_{name}"] for name in names])[owners] for end in ("min", "max"))
        values: Floats = low + fractions * (high - low)
        return values

    rotations, colour_words = words("packed_rotation"), words("packed_color")
    colours = _fractions(colour_words >> 8, (8, 8, 8))
    if "min_r" in (chunks.dtype.names or ()):  # early files have no bounds on colour
        colours = stretched(colours, ["r", "g", "b"])
    higher = np.where(higher % 255 == 0, higher / 255, (higher + 0.5) / 256)  # the end bytes mean the very ends
    return Gaussians(
        stretched(_fractions(words("packed_position"), (11, 10, 11)), ["x", "y", "z"]),
        stretched(_fractions(words("packed_scale"), (11, 10, 11)), ["scale_x", "scale_y", "scale_z"]),
        from_smallest_three(rotations >> 30, 2 * _fractions(rotations, (10, 10, 10)) - 1),
        opacity_logits(colour_words & 255),
        np.concatenate([(colours[:, None] - 0.5) / harmonics.DC, (higher - 0.5) * _SH_RANGE], axis=1),
    )


def _fractions(words: Ints, bits: tuple[int, int, int]) -> Floats:
    """Three fields (N, 3), highest first, each from 0 to 1."""
    tops = 2 ** np.array(bits) - 1
    fractions: Floats = (words[:, None] >> np.array([bits[1] + bits[2], bits[2], 0]) & tops) / tops
    return fractions
