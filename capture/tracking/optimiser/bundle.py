"""Bundle adjustment (Triggs et al., 2000): Levenberg-Marquardt over poses, landmarks and the lens."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
from scipy.spatial.transform import Rotation

from ...arrays import Floats, Ints
from ...camera import Camera
from . import equations

_CONVERGED = 1e-3  # relative fall in cost
_CORRECTIONS = 3
_FIXED = 1e15  # the weight of a prior that may not be left
_RADIAL_WEIGHT = 1 / 0.02**2
_GUESSED_SIGMA, _MEASURED_SIGMA = 0.15, 0.02  # of a focal length's logarithm
_FOCAL_RANGE = (0.25, 4.0)  # over the long side
_RADIAL_RANGE = (-0.3, 0.3)


@dataclass(frozen=True)
class FocalPrior:
    focal: float
    weight: float  # of the error in its logarithm, against squared pixels

    @classmethod
    def of(cls, focal: float, measured: bool) -> "FocalPrior":
        """From a guess, or from a measurement such as EXIF's."""
        return cls(focal, 1 / (_MEASURED_SIGMA if measured else _GUESSED_SIGMA) ** 2)


@dataclass(frozen=True)
class Bundle:
    """See `equations` for the conventions."""

    camera: Camera
    poses: Floats  # (C, 4, 4)
    free: int  # the first so many poses may move
    hosts: Floats  # (P, 4, 4)
    points: Floats  # (P, 3)
    priors: Floats  # (P, 2)
    starts: Ints  # (P + 1,)
    cameras: Ints  # (N,)
    pixels: Floats  # (N, 2)
    focal_prior: FocalPrior | None = None  # without one, the lens is fixed
    loss_pixels: float = 1.0  # the scale of the Cauchy loss

    def errors(self) -> Floats:
        return equations.reprojection_errors(
            self.poses, self.hosts, self.points, lens_of(self.camera), self.starts, self.cameras, self.pixels
        )

    def cost(self) -> float:
        seen = self.loss_pixels**2 * np.log1p((self.errors() / self.loss_pixels) ** 2).sum()
        inverse_depths = self.points[:, 2]
        beyond = equations.NEGATIVE_STIFFNESS * np.minimum(inverse_depths, 0) ** 2
        offsets, weights = self._lens_prior()
        return float(
            seen + self.priors[:, 1] @ ((inverse_depths - self.priors[:, 0]) ** 2 + beyond) + weights @ offsets**2
        )

    def solved(self, iterations: int) -> tuple["Bundle", Floats]:
        """The adjusted bundle, and the variance of each inverse depth for errors of one pixel."""
        coupled = equations.coupled_cameras(self.starts, self.cameras, self.free)
        block_of = (np.cumsum(coupled, dtype=np.int32) - 1).reshape(coupled.shape)
        pairs = np.nonzero(coupled)
        best, cost, damping = self, self.cost(), 1e-6
        for _ in range(iterations):
            trial, variances = best._stepped(block_of, pairs, damping)
            trial_cost = trial.cost()
            # Focal length trades against shape along a curved valley. A long step leaves its floor: go back down.
            for _ in range(_CORRECTIONS if self.focal_prior else 0):
                if trial_cost > cost:
                    settled = replace(trial, focal_prior=None)._stepped(block_of, pairs, damping)[0]
                    trial = replace(settled, focal_prior=self.focal_prior)
                    trial_cost = trial.cost()
            if not trial_cost <= cost:
                damping = max(damping * 30, 1e-4)
                continue
            best, fall, cost, damping = trial, cost - trial_cost, trial_cost, max(damping / 10, 1e-8)
            if fall <= _CONVERGED * cost and damping < 1e-5:
                break
        return best, variances

    def _lens_prior(self) -> tuple[Floats, Floats]:
        if self.focal_prior is None:
            return np.zeros(2), np.full(2, _FIXED)
        offsets = np.array([np.log(self.camera.focal / self.focal_prior.focal), self.camera.radial])
        return offsets, np.array([self.focal_prior.weight, _RADIAL_WEIGHT])

    def _stepped(self, block_of: Ints, pairs: tuple[Ints, ...], damping: float) -> tuple["Bundle", Floats]:
        seen = self.starts, self.cameras
        blocks, gradient, whitening, point_gradients, couplings = equations.reduced_equations(
            self.poses,
            self.hosts,
            self.points,
            lens_of(self.camera),
            *seen,
            self.pixels,
            self.priors,
            block_of,
            self.loss_pixels,
            damping,
        )
        offsets, weights = self._lens_prior()
        blocks[-1, [0, 1], [0, 1]] += weights
        gradient[-1, :2] += weights * offsets
        diagonal = np.diagonal(block_of)[:, None], np.arange(6), np.arange(6)
        blocks[diagonal] = blocks[diagonal] * (1 + damping) + 1e-3
        steps = _solve_blocks(blocks, pairs, -gradient)
        poses = self.poses.copy()
        poses[: self.free] = retracted(poses[: self.free], steps[:-1])
        points = self.points + equations.point_steps(steps, *seen, whitening, point_gradients, couplings)
        camera = _refocused(self.camera, steps[-1]) if self.focal_prior else self.camera
        return replace(self, camera=camera, poses=poses, points=points), whitening[:, 2, 2] ** 2


def lens_of(camera: Camera) -> Floats:
    return np.array([camera.focal, camera.radial, camera.width / 2, camera.height / 2])


def retracted(poses: Floats, steps: Floats) -> Floats:
    """Poses (N, 4, 4) moved by a rotation and a translation (N, 6) in their own axes."""
    moves = np.tile(np.eye(4), (len(steps), 1, 1))
    moves[:, :3, :3], moves[:, :3, 3] = Rotation.from_rotvec(steps[:, :3]).as_matrix(), steps[:, 3:]
    return moves @ poses


def _refocused(camera: Camera, step: Floats) -> Camera:
    focal = camera.focal * np.exp(np.clip(step[0], -1, 1))
    focal = np.clip(focal, *np.multiply(_FOCAL_RANGE, max(camera.width, camera.height)))
    return replace(camera, focal=float(focal), radial=float(np.clip(camera.radial + step[1], *_RADIAL_RANGE)))


def _solve_blocks(blocks: Floats, pairs: tuple[Ints, ...], right: Floats) -> Floats:
    """Solve a symmetric system, given the blocks of its upper triangle. No step where rounding made it singular."""
    count, (rows, columns) = len(right), pairs
    dense = np.zeros((count, 6, count, 6))
    dense[rows, :, columns] = blocks
    _, solution, failed = scipy.linalg.lapack.dposv(dense.reshape(6 * count, -1).T, right.ravel(), True, True)
    steps: Floats = solution.reshape(count, 6)
    return np.zeros_like(right) if failed or not np.isfinite(steps).all() else steps
