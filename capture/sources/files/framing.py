"""What an album's photos have in common, which no single one can prove: bars round them, or a subject cut out."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ...arrays import Picture
from ...errors import UserError
from ..bars import WHOLE, Window, find_window
from .decoding import decoded, opened, shrunk
from .entries import Entry

_SAMPLES = 8
_MIN_SAMPLES = 3  # in fewer, an edge in the scene can pass for a bar's
_BARS_SIDE, _ALPHA_SIDE = 2048, 64  # whatever size is asked for, so that every reading agrees
_CUT_OUT = 0.25  # with less than this transparent, something was erased from a whole scene


@dataclass(frozen=True)
class Framing:
    windows: dict[Entry, Window]  # photos of one size share one
    is_cut_out: bool


def find_framing(photos: list[Entry]) -> Framing:
    by_size, with_alpha = defaultdict(list), []
    for photo in photos:
        with suppress(UserError), opened(photo) as image:
            by_size[image.size].append(photo)
            with_alpha += [photo] * image.has_transparency_data
    if any(layers[..., 3].mean() <= 255 * (1 - _CUT_OUT) for layers in _samples(with_alpha, _ALPHA_SIDE)):
        return Framing({}, is_cut_out=True)
    windows: dict[Entry, Window] = {}
    for alike in by_size.values():
        if len(alike) >= _MIN_SAMPLES:
            pictures = (np.ascontiguousarray(layers[..., :3]) for layers in _samples(alike, _BARS_SIDE))
            windows |= dict.fromkeys(alike, find_window(pictures))
    return Framing(windows, is_cut_out=False)


def _samples(photos: list[Entry], long_side: int) -> Iterator[Picture]:
    """Some photos from all through, as they are stored. Reading the album will name those that are damaged."""
    for photo in photos[:: (len(photos) - 1) // _SAMPLES + 1 or 1]:
        try:
            with decoded(photo, long_side) as (image, size):
                layers = shrunk(image, WHOLE, size)
        except UserError:
            continue
        yield layers
