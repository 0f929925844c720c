"""Fits a part of a scene again, so that what is left makes up for what went."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ...capture.keyframe import Keyframe
from ..backends import hardware
from ..gaussians import Gaussians
from .recipe import FAST, Stage
from .trainer import Trainer

_STEPS_BETWEEN_CONSTRAINTS = 50


def refit(
    gaussians: Gaussians,
    keyframes: Sequence[Keyframe],
    steps: int,
    constrain: Callable[[Gaussians], Gaussians] | None = None,
) -> Gaussians:
    """The same rows, at the same degree, from unchanged poses. They pass through `constrain` now and then, and last."""
    trainer = Trainer(hardware.cpu(), len(gaussians), lambda keyframe: keyframe.frame.image)
    trainer.resume(keyframes, gaussians)

    def stages() -> Iterator[Stage]:
        for left, now in zip(range(steps)[::-1], np.linspace(FAST.schedule.resume_from, 1, steps), strict=True):
            yield FAST.stage(now)
            if constrain and left % _STEPS_BETWEEN_CONSTRAINTS == 0:
                trainer.backend.update(np.arange(len(gaussians)), constrain(trainer.backend.snapshot(degree=0)))

    trainer.polish(stages())
    return trainer.backend.snapshot()
