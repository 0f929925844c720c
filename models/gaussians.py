"""A set of 3D Gaussians, as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from math import isqrt

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import expit

from ..capture.arrays import Floats, Ints, Mask
from ..capture.geometry import Similarity, quaternion_product
from . import harmonics


@dataclass(frozen=True)
class Gaussians:
    """All arrays are float32."""

    means: Floats  # (N, 3)
    log_scales: Floats  # (N, 3)
    quaternions: Floats  # (N, 4) wxyz, of any length but zero
    opacity_logits: Floats  # (N,)
    sh: Floats  # (N, 1 | 4 | 9 | 16, 3): spherical harmonics, coefficient then RGB

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, np.asarray(getattr(self, field.name), np.float32))

    @classmethod
    def empty(cls) -> "Gaussians":
        return cls(np.zeros((0, 3)), np.zeros((0, 3)), np.zeros((0, 4)), np.zeros(0), np.zeros((0, 1, 3)))

    @classmethod
    def concatenate(cls, parts: Sequence["Gaussians"]) -> "Gaussians":
        degree = max(part.degree for part in parts)
        parts = [part.with_degree(degree) for part in parts]
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, rows: Ints | Mask | slice) -> "Gaussians":
        return Gaussians(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def degree(self) -> int:
        return isqrt(self.sh.shape[1]) - 1

    @property
    def scales(self) -> Floats:
        return np.exp(self.log_scales)

    @property
    def opacities(self) -> Floats:
        opacities: Floats = expit(self.opacity_logits)
        return opacities

    @property
    def prominence(self) -> Floats:
        """Opacity times the area of the broadest side, (N,): how much each matters where no camera is known."""
        log_scales = self.log_scales.astype(np.float64)
        guess: Floats = self.opacities * np.exp(log_scales.sum(axis=1) - log_scales.min(axis=1))
        return guess

    @property
    def colours(self) -> Floats:
        """RGB (N, 3), averaged over all directions, and not clipped."""
        return 0.5 + harmonics.DC * self.sh[:, 0]

    @property
    def rotations(self) -> Floats:
        """(N, 3, 3); the columns are each Gaussian's axes."""
        matrices: Floats = Rotation.from_quat(self.quaternions, scalar_first=True).as_matrix()
        return matrices

    def with_degree(self, degree: int) -> "Gaussians":
        """Drops higher harmonics, or adds zero ones."""
        count = harmonics.coefficient_count(degree)
        if count <= self.sh.shape[1]:
            return replace(self, sh=self.sh[:, :count])
        return replace(self, sh=np.pad(self.sh, ((0, 0), (0, count - self.sh.shape[1]), (0, 0))))

    def transformed(self, similarity: Similarity) -> "Gaussians":
        """The same scene in another world: shapes and harmonics turn with it."""
        quaternion = Rotation.from_matrix(similarity.rotation).as_quat(scalar_first=True)
        left_product = np.ascontiguousarray(quaternion_product(quaternion, np.eye(4)).T, np.float32)
        sh, count = self.sh, self.sh.shape[1]
        if count > 1:
            rotation = np.kron(harmonics.rotation_matrix(similarity.rotation)[:count, :count], np.eye(3))
            sh = (sh.reshape(-1, 3 * count) @ rotation.T.astype(np.float32)).reshape(sh.shape)
        return Gaussians(
            similarity.points(self.means),
            self.log_scales + np.float32(np.log(similarity.scale)),
            self.quaternions @ left_product.T,
            self.opacity_logits,
            sh,
        )
