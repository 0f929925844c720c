"""Affine patch alignment by inverse compositional Lucas-Kanade (Baker and Matthews, 2004), scored by NCC.

Frame-to-frame flow drifts. Aligning to the patch as a keyframe saw it does not, and is blind to exposure.
"""

import numpy as np

from ...arrays import Floats, Picture
from ..compiled import kernel

SIDE = 12  # samples across a patch
_PADDED = SIDE + 2  # a template has a rim, for its gradients
_AREA = SIDE * SIDE
_HALF = (SIDE - 1) / 2
_ITERATIONS = 10
_SETTLED = 0.03  # samples
_HOPELESS_NCC = 0.45  # an NCC from which alignment does not recover
_WARP_STIFFNESS = 0.02  # keeps a patch that shows only one corner from shearing freely
_MAX_SLIDE = 4.0  # samples


def cut(gray: Picture, pixels: Floats, warps: Floats) -> Floats:
    """The templates round pixels (N, 2). Warps (N, 2, 2) take a step between samples to pixels."""
    return _cut(gray, np.ascontiguousarray(pixels, np.float64), np.ascontiguousarray(warps, np.float64))


def align(
    gray: Picture, templates: Floats, pixels: Floats, warps: Floats, reach: int = 0
) -> tuple[Floats, Floats, Floats]:
    """Better pixels and warps for the templates, and their NCC there (0 where alignment failed).

    With a reach, every shift of up to that many samples is tried first.
    """
    pixels, warps = np.array(pixels, np.float64, order="C"), np.array(warps, np.float64, order="C")
    return pixels, warps, _align_all(gray, templates, pixels, warps, reach)


@kernel
def _sample(gray: Picture, x: float, y: float, warp: Floats, side: int, out: Floats) -> None:
    height, width = gray.shape
    flat, real = gray.reshape(-1), np.float32
    half = (side - 1) / 2
    xu, xv, yu, yv = real(warp[0, 0]), real(warp[0, 1]), real(warp[1, 0]), real(warp[1, 1])
    left, top = real(x - 0.5 - half * (xu + xv)), real(y - 0.5 - half * (yu + yv))
    right, bottom = real(width - 1.01), real(height - 1.01)
    one, velocity = np.uint32(1), np.uint32(width)
    for v in range(side):
        row_x, row_y = left + real(v) * xv, top + real(v) * yv
        for u in range(side):
            px = min(right, max(real(0), row_x + real(u) * xu))
            py = min(bottom, max(real(0), row_y + real(u) * yu))
            column, row = np.uint32(px), np.uint32(py)
            across, down = px - real(column), py - real(row)
            at = row * velocity + column
            a, b, c, d = (
                real(flat[at]),
                real(flat[at + one]),
                real(flat[at + velocity]),
                real(flat[at + velocity + one]),
            )
            upper = a + across * (b - a)
            out[np.uint32(v * side + u)] = upper + down * (c + across * (d - c) - upper)


@kernel
def _cut(gray: Picture, pixels: Floats, warps: Floats) -> Floats:
    templates = np.empty((len(pixels), _PADDED * _PADDED), np.float32)
    for i in range(len(pixels)):
        _sample(gray, pixels[i, 0], pixels[i, 1], warps[i], _PADDED, templates[i])
    return templates


@kernel
def _standardise(values: Floats) -> float:
    """Shift and scale to zero mean and unit length. Returns the scale."""
    total, energy = np.float32(0), np.float32(1e-3)
    for i in range(_AREA):
        total += values[i]
    mean = total / np.float32(_AREA)
    for i in range(_AREA):
        values[i] -= mean
        energy += values[i] * values[i]
    scale = np.float32(1) / np.sqrt(energy)
    for i in range(_AREA):
        values[i] *= scale
    return float(scale)


@kernel
def _dot(a: Floats, b: Floats) -> float:
    total = np.float32(0)
    for i in range(_AREA):
        total += a[i] * b[i]
    return float(total)


@kernel
def _prepare(template: Floats, wanted: Floats, jacobian: Floats, factor: Floats) -> None:
    """The standardised patch, its Jacobian in the six warp terms, and their normal matrix's Cholesky factor."""
    for v in range(SIDE):
        for u in range(SIDE):
            at, to = np.uint32((v + 1) * _PADDED + u + 1), np.uint32(v * SIDE + u)
            wanted[to] = template[at]
            jacobian[0, to] = template[np.uint32(at + 1)] - template[np.uint32(at - 1)]
            jacobian[1, to] = template[np.uint32(at + _PADDED)] - template[np.uint32(at - _PADDED)]
    scale = np.float32(0.5 * _standardise(wanted))
    for i in range(_AREA):
        du, dv = np.float32(np.int32(i) % SIDE - _HALF), np.float32(np.int32(i) // SIDE - _HALF)
        gx, gy = jacobian[0, i] * scale, jacobian[1, i] * scale
        jacobian[0, i], jacobian[1, i] = gx, gy
        jacobian[2, i], jacobian[3, i], jacobian[4, i], jacobian[5, i] = gx * du, gx * dv, gy * du, gy * dv
    for term in range(6):  # What a change of brightness or contrast could explain is no evidence of motion.
        column_of_term = jacobian[term]
        total = np.float32(0)
        for i in range(_AREA):
            total += column_of_term[i]
        mean, along = total / np.float32(_AREA), np.float32(_dot(column_of_term, wanted))
        for i in range(_AREA):
            column_of_term[i] -= mean + along * wanted[i]
    for row in range(6):
        for column in range(row + 1):
            entry = _dot(jacobian[row], jacobian[column])
            for k in range(column):
                entry -= factor[row, k] * factor[column, k]
            if column < row:
                factor[row, column] = entry / factor[column, column]
            else:
                factor[row, row] = np.sqrt(max(entry, 0.0) + (1e-4 if row < 2 else _WARP_STIFFNESS * SIDE))


@kernel
def _best_offset(window: Floats, wanted: Floats, reach: int, sums: Floats) -> tuple[int, int, float]:
    """The whole shift at which a window correlates best. Each sum runs over all shifts at once, as vectors."""
    side = SIDE + 2 * reach
    span = 2 * reach * (side + 1) + 1
    product, total, energy = sums[0], sums[1], sums[2]
    sums[:] = 0
    middle = window[side * side // 2]
    for i in range(side * side):
        window[i] -= middle
    for v in range(SIDE):
        for u in range(SIDE):
            weight, shifted = wanted[v * SIDE + u], window[v * side + u :]
            for i in range(span):
                product[i] += weight * shifted[i]
                total[i] += shifted[i]
                energy[i] += shifted[i] * shifted[i]
    best_u, best_v, best = 0, 0, -1.0
    for v in range(2 * reach + 1):
        for u in range(2 * reach + 1):
            i = v * side + u
            ncc = product[i] / np.sqrt(max(energy[i] - total[i] ** 2 / _AREA, 1e-3))
            if ncc > best:
                best_u, best_v, best = u - reach, v - reach, ncc
    return best_u, best_v, best


@kernel
def _align_all(gray: Picture, templates: Floats, pixels: Floats, warps: Floats, reach: int) -> Floats:
    """Inverse compositional Gauss-Newton, in place."""
    height, width = gray.shape
    ncc = np.zeros(len(pixels))
    wanted, seen = np.empty(_AREA, np.float32), np.empty((SIDE + 2 * reach) ** 2, np.float32)
    jacobian, sums = np.empty((6, _AREA), np.float32), np.empty((3, len(seen)), np.float32)
    factor, step = np.zeros((6, 6)), np.zeros(6)
    for n in range(len(pixels)):
        x, y, warp = pixels[n, 0], pixels[n, 1], warps[n]
        if not (0 < x < width and 0 < y < height and np.isfinite(warp.sum())):
            continue
        _prepare(templates[n], wanted, jacobian, factor)
        if reach:
            _sample(gray, x, y, warp, SIDE + 2 * reach, seen)
            u, v, best = _best_offset(seen, wanted, reach, sums)
            if best < _HOPELESS_NCC:
                continue
            x, y = x + warp[0, 0] * u + warp[0, 1] * v, y + warp[1, 0] * u + warp[1, 1] * v
        slid_u, slid_v, correlation = 0.0, 0.0, 0.0
        for iteration in range(_ITERATIONS):
            _sample(gray, x, y, warp, SIDE, seen)
            _standardise(seen)
            correlation = _dot(seen, wanted)
            if iteration >= 2 and correlation < _HOPELESS_NCC:
                break
            for row in range(6):
                entry = _dot(jacobian[row], seen)
                for k in range(row):
                    entry -= factor[row, k] * step[k]
                step[row] = entry / factor[row, row]
            for row in range(5, -1, -1):
                for k in range(row + 1, 6):
                    step[row] -= factor[k, row] * step[k]
                step[row] /= factor[row, row]
            for row in range(2):
                along_u, along_v = warp[row, 0], warp[row, 1]
                warp[row, 0] -= along_u * step[2] + along_v * step[4]
                warp[row, 1] -= along_u * step[3] + along_v * step[5]
            x -= warp[0, 0] * step[0] + warp[0, 1] * step[1]
            y -= warp[1, 0] * step[0] + warp[1, 1] * step[1]
            slid_u, slid_v = slid_u + step[0], slid_v + step[1]
            if not abs(slid_u) + abs(slid_v) < _MAX_SLIDE:
                correlation = 0.0
                break
            if abs(step[0]) + abs(step[1]) < _SETTLED:
                break
        rim_x = 0.7 * _HALF * (abs(warp[0, 0]) + abs(warp[0, 1]))
        rim_y = 0.7 * _HALF * (abs(warp[1, 0]) + abs(warp[1, 1]))
        if rim_x < x < width - rim_x and rim_y < y < height - rim_y:
            pixels[n, 0], pixels[n, 1], ncc[n] = x, y, correlation
    return ncc
