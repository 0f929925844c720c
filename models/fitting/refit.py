"""Fits a thinned scene again, so that what is left makes up for what went."""

from collections.abc import Sequence

import numpy as np

from ...capture.keyframe import Keyframe
from ..backends import hardware
from ..gaussians import Gaussians
from . import recipe
from .mapper import Mapper


def refit(gaussians: Gaussians, keyframes: Sequence[Keyframe], steps: int) -> Gaussians:
    """The same rows, at the same degree, from unchanged poses."""
    mapper = Mapper(hardware.cpu(), len(gaussians), lambda keyframe: keyframe.frame.image)
    mapper.resume(keyframes, gaussians)
    mapper.polish(recipe.finishing(now) for now in np.linspace(recipe.RESUME_FROM, 1, steps))
    return mapper.backend.snapshot()
