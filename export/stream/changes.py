"""The loops that look at every Gaussian of a preview: which are known, how much each shows, how much it changed."""

from math import exp, sqrt

import numpy as np

from ...capture.arrays import Floats, Ints
from ...models.backends.cpu.compiler import kernel

# A Gaussian as it was last sent, before rounding: position, log scales, unit quaternion, opacity, first harmonic.
SENT_COLUMNS = 14

_GOLDEN = 0x61C8864680B583EB
_CONTRAST = 0.2  # between a Gaussian and what lies behind it: turns a change of coverage into one of colour
_DC_SQUARED = 1 / (4 * np.pi)
_MAX_ANGLE = 0.1  # radians: a larger Gaussian counts as this large
_VIEW_MARGIN = 1.2


@kernel
def find_slots(owners: Ints, ids: Ints) -> Ints:
    """Where each id stands in owners, or -1. Owners below zero are free slots."""
    bits = 1
    while 1 << bits < 2 * len(owners):
        bits += 1
    mask = (1 << bits) - 1
    table = np.full(mask + 1, -1, np.int32)
    for slot in range(len(owners)):
        if owners[slot] >= 0:
            place = (owners[slot] * _GOLDEN >> (64 - bits)) & mask
            while table[place] >= 0:
                place = (place + 1) & mask
            table[place] = slot
    slots = np.empty(len(ids), np.int32)
    for row in range(len(ids)):
        place = (ids[row] * _GOLDEN >> (64 - bits)) & mask
        while table[place] >= 0 and owners[table[place]] != ids[row]:
            place = (place + 1) & mask
        slots[row] = table[place]
    return slots


@kernel
def nearest_distances(means: Floats, eyes: Floats) -> Floats:
    """From each of (N, 3) to the nearest of a few (K, 3). Never zero."""
    x, y, z = means[:, 0].copy(), means[:, 1].copy(), means[:, 2].copy()
    nearest = np.full(len(means), np.inf, np.float32)
    for eye_x, eye_y, eye_z in eyes:
        for row in range(len(means)):
            squared = (x[row] - eye_x) ** 2 + (y[row] - eye_y) ** 2 + (z[row] - eye_z) ** 2
            nearest[row] = squared if squared < nearest[row] else nearest[row]
    return np.sqrt(nearest) + np.float32(1e-12)


@kernel
def compare(
    means: Floats,  # (N, 3)
    log_scales: Floats,  # (N, 3)
    quaternions: Floats,  # (N, 4)
    opacities: Floats,  # (N,)
    colours: Floats,  # (N, 3): the first harmonic
    slots: Ints,  # (N,) rows of sent, or -1
    sent: Floats,  # (S, SENT_COLUMNS)
    distances: Floats,  # (N,) from the nearest eye
    frustum: Floats,  # (3, 4): takes the world to x, y and z such that the view is |x|, |y| < z
) -> tuple[Floats, Floats, Floats, Floats]:
    """For each Gaussian: its size, in radians; 1 if it is in view; the error
    in the colour of its pixels that the viewer now has (NaN if it is unsound); and how far it moved, in radians."""
    results = np.empty((4, len(means)), np.float32)
    for row in range(len(means)):
        x, y, z = means[row, 0], means[row, 1], means[row, 2]
        distance = distances[row]
        right = frustum[0, 0] * x + frustum[0, 1] * y + frustum[0, 2] * z + frustum[0, 3]
        down = frustum[1, 0] * x + frustum[1, 1] * y + frustum[1, 2] * z + frustum[1, 3]
        ahead = frustum[2, 0] * x + frustum[2, 1] * y + frustum[2, 2] * z + frustum[2, 3]

        a, b, c = log_scales[row, 0], log_scales[row, 1], log_scales[row, 2]
        shortest = min(a, b, c)
        size = exp((a + b + c - shortest) * np.float32(0.5))
        length, checksum = np.float32(0), distance + size + opacities[row]
        for part in range(4):
            length += quaternions[row, part] ** 2
        for channel in range(3):
            checksum += colours[row, channel]

        error, shift = _CONTRAST * opacities[row], 0.0
        if slots[row] >= 0:
            old = sent[slots[row]]
            shift = sqrt((x - old[0]) ** 2 + (y - old[1]) ** 2 + (z - old[2]) ** 2)
            cosine, recoloured = np.float32(0), np.float32(0)
            for part in range(4):
                cosine += quaternions[row, part] * old[6 + part]
            for channel in range(3):
                recoloured += (colours[row, channel] - old[11 + channel]) ** 2
            turned = abs(1 - cosine * cosine / length) * min(max(a, b, c) - shortest, 2) ** 2
            stretched = (a - old[3]) ** 2 + (b - old[4]) ** 2 + (c - old[5]) ** 2
            reshaped = min((shift / size) ** 2 / 3 + stretched / 2 + 2 * turned, 2)
            opacity = max(opacities[row], old[10])
            covered = opacity**2 * reshaped + (opacities[row] - old[10]) ** 2
            error = sqrt(_CONTRAST**2 * covered + opacity**2 * recoloured * _DC_SQUARED / 3)

        results[0, row] = min(size / distance, _MAX_ANGLE)
        results[1, row] = max(abs(right), abs(down)) < _VIEW_MARGIN * ahead
        results[2, row] = error if abs(checksum) < np.inf and 0 < length < np.inf else np.nan
        results[3, row] = shift / distance
    return results[0], results[1], results[2], results[3]
