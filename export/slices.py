"""Work on a large scene a few rows at a time: temporary arrays then stay in the cache, and out of the peak memory."""

from collections.abc import Callable

import numpy as np

from ..models.gaussians import Gaussians

ROWS_AT_ONCE = 8192


def slices(count: int, size: int = ROWS_AT_ONCE) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def assembled(count: int, make_part: Callable[[slice], Gaussians]) -> Gaussians:
    """So many Gaussians, from parts of one degree."""
    shapes = vars(make_part(slice(0, 0))).values()
    whole = Gaussians(*(np.empty((count, *array.shape[1:]), np.float32) for array in shapes))
    for rows in slices(count):
        for target, part in zip(vars(whole).values(), vars(make_part(rows)).values(), strict=True):
            target[rows] = part
    return whole
