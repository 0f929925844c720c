"""L1 + SSIM (Wang et al., 2004) and its gradient. Rows stream through small rings, which stay in the cache."""

import numpy as np
from numba import prange

from ....capture.arrays import Floats, Ints, Picture
from ..base import SSIM_C1, SSIM_C2, SSIM_RADIUS, SSIM_SHARE, SSIM_SIGMA
from . import layout as at
from .compiler import claim, inline, kernel, parallel_kernel, worker
from .lanes import WIDTH, Lanes, absolute, fill, if_greater, load, store, total

_WINDOW = np.exp(-0.5 * (np.arange(SSIM_RADIUS + 1) / SSIM_SIGMA) ** 2)
_WINDOW = (_WINDOW / (2 * _WINDOW.sum() - 1)).astype(np.float32)  # from the middle outwards
_LANE = np.arange(WIDTH, dtype=np.float32)
_BAND_ROWS = 128
_ROWS = 4  # at a time: the rings outgrow the first-level cache, and neighbours share most of what they read there
# Scratch is (rings, rows, margin + width + margin): the two pictures, the sum of their squares, their product,
# SSIM's three slopes, and rows in passing from a blur downwards to one along.
_RENDER, _PHOTO, _SQUARES, _PRODUCT, _PARTIALS, _PASSING, RINGS = 0, 1, 2, 3, 4, 7, 8
RING_ROWS, MARGIN = 16, WIDTH
_WEIGHT_PLANE = 3


@inline
def _row(scratch: Floats, ring: int, y: int) -> int:
    return int((ring * RING_ROWS + (y & (RING_ROWS - 1))) * scratch.shape[2] + MARGIN)


@inline
def _blurred_down(scratch: Floats, ring: int, y: int, x: int) -> Lanes:
    blurred = load(scratch, _row(scratch, ring, y) + x) * _WINDOW[0]
    for k in range(1, SSIM_RADIUS + 1):
        above, below = _row(scratch, ring, y - k), _row(scratch, ring, y + k)
        blurred += (load(scratch, above + x) + load(scratch, below + x)) * _WINDOW[k]
    return blurred


@worker
def _blur_down(scratch: Floats, first_ring: int, last_ring: int, y: int, width: int) -> None:
    """Four rows of each ring, from `y`."""
    for ring in range(first_ring, last_ring):
        for x in range(0, width, WIDTH):
            first, second = _blurred_down(scratch, ring, y, x), _blurred_down(scratch, ring, y + 1, x)
            third, fourth = _blurred_down(scratch, ring, y + 2, x), _blurred_down(scratch, ring, y + 3, x)
            for row, blurred in enumerate((first, second, third, fourth)):
                store(scratch, _row(scratch, _PASSING, (ring - first_ring) * _ROWS + row) + x, blurred)


@inline
def _blur_along(scratch: Floats, plane: int, row: int, x: int) -> Lanes:
    middle = _row(scratch, _PASSING, plane * _ROWS + row) + x
    blurred = load(scratch, middle) * _WINDOW[0]
    for k in range(1, SSIM_RADIUS + 1):
        blurred += (load(scratch, middle - k) + load(scratch, middle + k)) * _WINDOW[k]
    return blurred


@inline
def _weight(photo: Picture, y: int, x: int) -> Lanes:
    return load(photo[_WEIGHT_PLANE, y], x) * (1 / 255)


@inline
def _clear(scratch: Floats, first_ring: int, last_ring: int, y: int, width: int) -> None:
    for ring in range(first_ring, last_ring):
        for x in range(0, width, WIDTH):
            store(scratch, _row(scratch, ring, y) + x, 0.0)


@inline
def _read_row(picture: Floats, photo: Picture, exposure: Floats, channel: int, y: int, scratch: Floats) -> None:
    for x in range(0, photo.shape[2], WIDTH):
        weight = _weight(photo, y, x)
        exposed = load(picture[channel, y], x) * exposure[0, channel] + exposure[1, channel]
        a, b = weight * exposed, weight * (load(photo[channel, y], x) * (1 / 255))
        for ring, value in enumerate((a, b, a * a + b * b, a * b)):
            store(scratch, _row(scratch, ring, y) + x, value)


@inline
def _compare_row(y: int, row: int, width: int, padded: int, scratch: Floats) -> Lanes:
    """Leaves SSIM's slopes for the local mean, square and product. Returns the row's sums of 1 - SSIM."""
    unlike = fill(0.0)
    for x in range(0, padded, WIDTH):
        a, b = _blur_along(scratch, 0, row, x), _blur_along(scratch, 1, row, x)
        squares, product = _blur_along(scratch, 2, row, x), _blur_along(scratch, 3, row, x)
        inside = if_greater(width - x, load(_LANE, 0), 1.0, 0.0)
        means_top, means_bottom = 2.0 * a * b + SSIM_C1, a * a + b * b + SSIM_C1
        spread_top, spread_bottom = 2.0 * (product - a * b) + SSIM_C2, squares - a * a - b * b + SSIM_C2
        share = inside / (means_bottom * spread_bottom)
        ssim = means_top * spread_top * share
        unlike += inside - ssim
        for_mean = b * (spread_top - means_top) + a * ssim * (means_bottom - spread_bottom)
        store(scratch, _row(scratch, _PARTIALS, y) + x, share * for_mean)
        store(scratch, _row(scratch, _PARTIALS + 1, y) + x, 0.0 - share * ssim * means_bottom)
        store(scratch, _row(scratch, _PARTIALS + 2, y) + x, share * means_top)
    return unlike


@inline
def _write_row(
    picture: Floats,
    photo: Picture,
    gain: float,
    scale: np.float32,
    channel: int,
    y: int,
    row: int,
    gradient: Floats,
    scratch: Floats,
) -> tuple[Lanes, Lanes, Lanes]:
    """Returns the row's sums of absolute error, and of the gradients for gain and offset."""
    errors = for_gain = for_offset = fill(0.0)
    for x in range(0, photo.shape[2], WIDTH):
        a, b = load(scratch, _row(scratch, _RENDER, y) + x), load(scratch, _row(scratch, _PHOTO, y) + x)
        half_ssim = _blur_along(scratch, 0, row, x) + a * _blur_along(scratch, 1, row, x)
        half_ssim += b * _blur_along(scratch, 2, row, x)
        l1 = if_greater(a, b, 1 - SSIM_SHARE, if_greater(b, a, SSIM_SHARE - 1, 0.0))
        exposed = (l1 - 2 * SSIM_SHARE * half_ssim) * _weight(photo, y, x) * scale
        store(gradient[channel, y], x, exposed * gain)
        store(gradient[at.ERROR_PLANES + channel, y], x, absolute(a - b))
        errors += absolute(a - b)
        for_gain, for_offset = for_gain + exposed * load(picture[channel, y], x), for_offset + exposed
    return errors, for_gain, for_offset


@worker
def _compare_bands(
    tickets: Ints,
    picture: Floats,
    photo: Picture,
    width: int,
    height: int,
    exposure: Floats,
    gradient: Floats,
    results: Floats,
    scratch: Floats,
) -> None:
    bands, padded, scale = len(results), photo.shape[2], np.float32(1 / (3 * width * height))
    while True:
        job = claim(tickets)
        if job >= 3 * bands:
            return
        band, channel, gain = job // 3, job % 3, exposure[0, job % 3]
        first, last = height * band // bands, height * (band + 1) // bands
        loss = for_gain = for_offset = fill(0.0)
        for top in range(first - 2 * SSIM_RADIUS, last + 2 * SSIM_RADIUS, _ROWS):
            for y in range(top, top + _ROWS):
                if 0 <= y < height:
                    _read_row(picture, photo, exposure, channel, y, scratch)
                else:
                    _clear(scratch, _RENDER, _PARTIALS, y, padded)
            compared, written = top - SSIM_RADIUS, top - 2 * SSIM_RADIUS
            if top + _ROWS > first:
                _blur_down(scratch, _RENDER, _PARTIALS, compared, padded)
            for y in range(max(compared, first - SSIM_RADIUS), compared + _ROWS):
                if 0 <= y < height:
                    loss += _compare_row(y, y - compared, width, padded, scratch) * (SSIM_SHARE * (first <= y < last))
                else:
                    _clear(scratch, _PARTIALS, _PASSING, y, padded)
            if written + _ROWS > first:
                _blur_down(scratch, _PARTIALS, _PASSING, written, padded)
            for y in range(max(written, first), min(written + _ROWS, last)):
                sums = _write_row(picture, photo, gain, scale, channel, y, y - written, gradient, scratch)
                loss, for_gain, for_offset = loss + (1 - SSIM_SHARE) * sums[0], for_gain + sums[1], for_offset + sums[2]
        results[band, 0, channel], results[band, 1, channel] = total(for_gain), total(for_offset)
        results[band, 2, channel] = total(loss) * scale


@parallel_kernel
def compare(
    picture: Floats, photo: Picture, width: int, height: int, exposure: Floats, gradient: Floats, scratches: Floats
) -> Floats:
    """Fills the gradient's colour and error planes. Returns (bands, gain | offset | loss, channels), to be summed."""
    tickets, results = np.empty(1, np.int64), np.empty((-(-height // _BAND_ROWS), 3, 3))
    tickets[0] = 0
    for thread in prange(len(scratches)):
        _compare_bands(tickets, picture, photo, width, height, exposure, gradient, results, scratches[thread])
    return results


@kernel
def compare_depth(picture: Floats, prior: Floats, weight: float, gradient: Floats) -> None:
    """Fills the gradient's depth plane, against a prior (H, W, 2) of inverse depths and weights."""
    scale = np.float32(weight / (prior.shape[0] * prior.shape[1]))
    for y in range(prior.shape[0]):
        for x in range(prior.shape[1]):
            side = np.sign(picture[at.DEPTH_PLANE, y, x] - prior[y, x, 0])
            gradient[at.DEPTH_PLANE, y, x] = side * prior[y, x, 1] * scale
