"""Fits a thinned scene again, so that what is left makes up for what went."""

from collections.abc import Sequence

import numpy as np

from ...capture.keyframe import Keyframe
from ..backends import hardware
from ..gaussians import Gaussians
from .recipe import FAST
from .trainer import Trainer


def refit(gaussians: Gaussians, keyframes: Sequence[Keyframe], steps: int) -> Gaussians:
    """The same rows, at the same degree, from unchanged poses."""
    trainer = Trainer(hardware.cpu(), len(gaussians), lambda keyframe: keyframe.frame.image)
    trainer.resume(keyframes, gaussians)
    trainer.polish(FAST.stage(now) for now in np.linspace(FAST.schedule.resume_from, 1, steps))
    return trainer.backend.snapshot()
