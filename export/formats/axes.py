"""Each format's axes, as signs on scene.ply's (x right, y down, z forward). Each is a half turn, and undoes itself."""

from typing import TypeAlias

import numpy as np

from ...models import harmonics
from ...models.gaussians import Gaussians

Axes: TypeAlias = tuple[int, int, int]

RIGHT_UP_BACK: Axes = (1, -1, -1)  # SPZ, USD
LEFT_UP_FORWARD: Axes = (-1, -1, 1)  # glTF


def flipped(gaussians: Gaussians, axes: Axes) -> Gaussians:
    """The scene with the signs of its axes changed. Only signs change, so this is exact, and a mirror works too."""
    x, y, z = axes
    signs = np.array(axes, np.float32)
    sh_signs = np.diag(harmonics.rotation_matrix(np.diag(signs))).astype(np.float32)
    return Gaussians(
        gaussians.means * signs,
        gaussians.log_scales,
        gaussians.quaternions * np.array([1, y * z, x * z, x * y], np.float32),
        gaussians.opacity_logits,
        gaussians.sh * np.repeat(sh_signs[: gaussians.sh.shape[1], None], 3, axis=1),
    )
