"""Reprojection residuals, their Jacobians, and the normal equations of PnP and bundle adjustment.

A point is (normalised x, normalised y, inverse depth) in a host camera, so that one at infinity, or of unknown
depth, needs no special case. `hosts` (P, 4, 4) are those cameras' world_from_camera, and stay fixed during a solve.
`poses` are camera_from_world, and move by (rotation, translation) in their own axes.
`lens` is (focal, radial, centre x, y).
"""

import numpy as np

from ...arrays import Floats, Ints, Mask
from ..compiled import kernel

UNSEEN_PIXELS = 100.0  # the error of a point behind the camera
NEGATIVE_STIFFNESS = 1e4  # how much harder the prior pulls on a point that is beyond infinity
_ERROR, _POSE, _POINT, _LENS = 0, 1, 7, 10  # columns of a linearised observation


@kernel
def _linearise(pose: Floats, host: Floats, point: Floats, lens: Floats, pixel: Floats, out: Floats) -> bool:
    """Fill out (2, 12) with the residual and its Jacobian. Rows 2 to 4 are scratch. False for a point out of sight."""
    for row in range(3):
        for column in range(4):
            out[2 + row, column] = (
                pose[row, 0] * host[0, column] + pose[row, 1] * host[1, column] + pose[row, 2] * host[2, column]
            )
        out[2 + row, 3] += pose[row, 3]
        out[2 + row, 4] = (
            out[2 + row, 0] * point[0] + out[2 + row, 1] * point[1] + out[2 + row, 2] + out[2 + row, 3] * point[2]
        )
    x, y, z = out[2, 4], out[3, 4], out[4, 4]
    if not z > 0.05:
        return False
    focal, radial, u, v = lens[0], lens[1], x / z, y / z
    squared = u * u + v * v
    distortion = 1 + radial * squared
    for row in range(2):
        normalised = v if row else u
        du = focal / z * (2 * radial * normalised * u + (0.0 if row else distortion))
        dv = focal / z * (2 * radial * normalised * v + (distortion if row else 0.0))
        dz = -du * u - dv * v
        out[row, _ERROR] = focal * distortion * normalised + lens[2 + row] - pixel[row]
        out[row, _POSE], out[row, _POSE + 1], out[row, _POSE + 2] = dz * y - dv * z, du * z - dz * x, dv * x - du * y
        out[row, _POSE + 3], out[row, _POSE + 4], out[row, _POSE + 5] = du * point[2], dv * point[2], dz * point[2]
        for term in range(3):
            column = 3 if term == 2 else term
            out[row, _POINT + term] = du * out[2, column] + dv * out[3, column] + dz * out[4, column]
        out[row, _LENS], out[row, _LENS + 1] = focal * distortion * normalised, focal * squared * normalised
    return True


@kernel
def pose_equations(
    pose: Floats, hosts: Floats, points: Floats, variances: Floats, lens: Floats, pixels: Floats, scale: float
) -> tuple[Floats, Floats, Floats]:
    """One camera's normal matrix, gradient and errors. A point of doubtful depth may slide along its epipolar line."""
    normal, gradient, errors = np.zeros((6, 6)), np.zeros(6), np.full(len(points), UNSEEN_PIXELS)
    out = np.empty((5, 12))
    for n in range(len(points)):
        if not _linearise(pose, hosts[n], points[n], lens, pixels[n], out):
            continue
        along_x, along_y = out[0, _POINT + 2], out[1, _POINT + 2]
        length = along_x**2 + along_y**2 + 1e-12
        slack = 1 / np.sqrt(1 + variances[n] * length) - 1
        for column in range(_POINT):
            part = slack * (along_x * out[0, column] + along_y * out[1, column]) / length
            out[0, column] += part * along_x
            out[1, column] += part * along_y
        squared = out[0, _ERROR] ** 2 + out[1, _ERROR] ** 2
        errors[n] = np.sqrt(squared)
        weight = 1 / (1 + squared / scale**2)
        for i in range(6):
            first, second = weight * out[0, _POSE + i], weight * out[1, _POSE + i]
            gradient[i] += first * out[0, _ERROR] + second * out[1, _ERROR]
            for j in range(6):
                normal[i, j] += first * out[0, _POSE + j] + second * out[1, _POSE + j]
    return normal, gradient, errors


@kernel
def reprojection_errors(
    poses: Floats, hosts: Floats, points: Floats, lens: Floats, starts: Ints, cameras: Ints, pixels: Floats
) -> Floats:
    """Point p's observations are starts[p] to starts[p + 1], in rising order of camera."""
    errors, out = np.full(len(cameras), UNSEEN_PIXELS), np.empty((5, 12))
    for p in range(len(points)):
        for n in range(starts[p], starts[p + 1]):
            if _linearise(poses[cameras[n]], hosts[p], points[p], lens, pixels[n], out):
                errors[n] = np.sqrt(out[0, _ERROR] ** 2 + out[1, _ERROR] ** 2)
    return errors


@kernel
def coupled_cameras(starts: Ints, cameras: Ints, free: int) -> Mask:
    """The upper triangle of which unknowns share a point. The first `free` cameras move; the lens comes last."""
    coupled = np.zeros((free + 1, free + 1), np.bool_)
    for i in range(free + 1):
        coupled[i, i] = coupled[i, free] = True
    for p in range(len(starts) - 1):
        for n in range(starts[p], starts[p + 1]):
            for m in range(n, starts[p + 1]):
                if cameras[m] < free:
                    coupled[cameras[n], cameras[m]] = True
    return coupled


@kernel
def _invert_cholesky(matrix: Floats, out: Floats) -> None:
    """The lower triangular out (3, 3) for which out.T @ out is the matrix's inverse."""
    a = 1 / np.sqrt(matrix[0, 0])
    b, c = matrix[1, 0] * a, matrix[2, 0] * a
    d = 1 / np.sqrt(max(matrix[1, 1] - b * b, 1e-12))
    e = (matrix[2, 1] - c * b) * d
    f = 1 / np.sqrt(max(matrix[2, 2] - c * c - e * e, 1e-12))
    out[0, 0], out[1, 1], out[2, 2] = a, d, f
    out[1, 0], out[2, 1], out[2, 0] = -b * a * d, -e * d * f, (b * d * e - c) * a * f


@kernel
def reduced_equations(
    poses: Floats,
    hosts: Floats,
    points: Floats,
    lens: Floats,
    starts: Ints,
    cameras: Ints,
    pixels: Floats,
    priors: Floats,
    block_of: Ints,
    loss_pixels: float,
    damping: float,
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """The cameras' normal equations with the points eliminated (the Schur complement), as 6 x 6 blocks.

    Priors (P, 2) are each inverse depth's mean and weight. Also returns what `point_steps` needs: each point's
    whitening (P, 3, 3), whitened gradient (P, 3), and its couplings (3, 6) to each observer and then to the lens.
    """
    free = len(block_of) - 1
    blocks, gradient = np.zeros((block_of[free, free] + 1, 6, 6)), np.zeros((free + 1, 6))
    whitening, point_gradients = np.zeros((len(points), 3, 3)), np.zeros((len(points), 3))
    couplings = np.zeros((len(cameras) + len(points), 3, 6))
    out, own = np.empty((5, 12)), np.empty((3, 3))
    lens_block = block_of[free, free]
    for p in range(len(points)):
        own[:] = 0
        first, last, moving = starts[p], starts[p + 1], 0
        for n in range(first, last):
            camera = cameras[n]
            moving += camera < free
            if not _linearise(poses[camera], hosts[p], points[p], lens, pixels[n], out):
                continue
            weight = 1 / (1 + (out[0, _ERROR] ** 2 + out[1, _ERROR] ** 2) / loss_pixels**2)
            for i in range(3):
                a, b = weight * out[0, _POINT + i], weight * out[1, _POINT + i]
                point_gradients[p, i] += a * out[0, _ERROR] + b * out[1, _ERROR]
                for j in range(3):
                    own[i, j] += a * out[0, _POINT + j] + b * out[1, _POINT + j]
                for j in range(2):
                    couplings[last + p, i, j] += a * out[0, _LENS + j] + b * out[1, _LENS + j]
                if camera < free:
                    for j in range(6):
                        couplings[n + p, i, j] = a * out[0, _POSE + j] + b * out[1, _POSE + j]
            for i in range(2):
                a, b = weight * out[0, _LENS + i], weight * out[1, _LENS + i]
                gradient[free, i] += a * out[0, _ERROR] + b * out[1, _ERROR]
                for j in range(2):
                    blocks[lens_block, i, j] += a * out[0, _LENS + j] + b * out[1, _LENS + j]
            if camera < free:
                diagonal, edge = block_of[camera, camera], block_of[camera, free]
                for i in range(6):
                    a, b = weight * out[0, _POSE + i], weight * out[1, _POSE + i]
                    gradient[camera, i] += a * out[0, _ERROR] + b * out[1, _ERROR]
                    for j in range(6):
                        blocks[diagonal, i, j] += a * out[0, _POSE + j] + b * out[1, _POSE + j]
                    for j in range(2):
                        blocks[edge, i, j] += a * out[0, _LENS + j] + b * out[1, _LENS + j]
        own[2, 2] += priors[p, 1]
        point_gradients[p, 2] += priors[p, 1] * (points[p, 2] - priors[p, 0])
        if points[p, 2] < 0:
            own[2, 2] += NEGATIVE_STIFFNESS * priors[p, 1]
            point_gradients[p, 2] += NEGATIVE_STIFFNESS * priors[p, 1] * points[p, 2]
        for i in range(3):
            own[i, i] = own[i, i] * (1 + damping) + 1e-6
        white = whitening[p]
        _invert_cholesky(own, white)
        for i in range(2, -1, -1):
            point_gradients[p, i] = (
                white[i, 0] * point_gradients[p, 0]
                + white[i, 1] * point_gradients[p, 1]
                + white[i, 2] * point_gradients[p, 2]
            )
        for k in range(moving + 1):
            n, camera = (first + k + p, cameras[first + k]) if k < moving else (last + p, free)
            for j in range(6):
                a, b, c = couplings[n, 0, j], couplings[n, 1, j], couplings[n, 2, j]
                for i in range(3):
                    couplings[n, i, j] = white[i, 0] * a + white[i, 1] * b + white[i, 2] * c
                    gradient[camera, j] -= couplings[n, i, j] * point_gradients[p, i]
            for earlier in range(k + 1):
                m, other = (first + earlier + p, cameras[first + earlier]) if earlier < k else (n, camera)
                block = block_of[other, camera]
                for i in range(6):
                    a, b, c = couplings[m, 0, i], couplings[m, 1, i], couplings[m, 2, i]
                    for j in range(6):
                        blocks[block, i, j] -= a * couplings[n, 0, j] + b * couplings[n, 1, j] + c * couplings[n, 2, j]
    return blocks, gradient, whitening, point_gradients, couplings


@kernel
def point_steps(
    steps: Floats, starts: Ints, cameras: Ints, whitening: Floats, point_gradients: Floats, couplings: Floats
) -> Floats:
    """How the points move, given how the cameras and the lens do."""
    free, moves = len(steps) - 1, np.zeros((len(point_gradients), 3))
    for p in range(len(point_gradients)):
        for i in range(3):
            residual = point_gradients[p, i]
            for n in range(starts[p], starts[p + 1] + 1):
                is_lens = n == starts[p + 1]
                if is_lens or cameras[n] < free:
                    camera = free if is_lens else cameras[n]
                    for j in range(6):
                        residual += couplings[n + p, i, j] * steps[camera, j]
            for j in range(3):
                moves[p, j] -= whitening[p, i, j] * residual
    return moves
