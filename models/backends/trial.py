"""A tiny fit that calls every kernel of a back end. It warms one up, and shows whether two agree."""

from collections.abc import Callable

import numpy as np

from ...capture.arrays import Floats
from ...capture.camera import Camera
from ..gaussians import Gaussians
from .base import Backend, Rates, Step, View

_COUNT, _CAMERA = 24, Camera(48, 36, 40.0)
_TOLERANCE = 0.05


def trial(make_backend: Callable[[], Backend]) -> dict[str, Floats]:
    """What it found, by name."""
    random, backend, pose = np.random.default_rng(0), make_backend(), np.eye(4)
    backend.append(
        Gaussians(
            random.uniform([-1, -1, 2], [1, 1, 4], (_COUNT, 3)),
            random.uniform(-2.5, -1, (_COUNT, 3)),
            random.normal(size=(_COUNT, 4)),
            random.uniform(-1, 2, _COUNT),
            random.normal(0, 0.3, (_COUNT, 16, 3)),
        )
    )
    photo = random.integers(0, 256, (3, 4, 4), np.uint8).repeat(12, axis=0).repeat(12, axis=1)
    backend.add_view(0, View(photo, np.full((2, 2, 2), 0.3, np.float32)))
    for depth_weight in (0.0, 0.1):
        backend.step(Step(0, _CAMERA, pose, np.array([[1.0] * 3, [0] * 3]), Rates(*[0] * 6), depth_weight=depth_weight))
    rows = np.arange(_COUNT)[::-1]
    backend.update(rows, backend.snapshot(rows))
    backend.duplicate(rows)
    backend.keep(rows)
    moments = backend.momentum()
    return {
        "picture": backend.render(_CAMERA, pose).colour,
        "contributions": backend.contributions(_CAMERA, pose),
        "position gradients": moments.means,
        "shape gradients": moments.log_scales,
        "colour gradients": moments.sh,
        "pose gradients": backend.take_view_gradients()[-1].pose,
        "statistics": backend.take_statistics().screen_gradient,
    }


def disagreements(found: dict[str, Floats], expected: dict[str, Floats]) -> list[str]:
    errors = {name: np.linalg.norm(found[name] - right) / np.linalg.norm(right) for name, right in expected.items()}
    return [name for name, error in errors.items() if not error < _TOLERANCE]  # which is true of NaN too
