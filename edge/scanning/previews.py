"""Shows the scene to listeners as it grows, without letting that slow the fit."""

import time

import numpy as np

from ...export.orientation import estimate_up
from ...models.fitting.trainer import Trainer
from ..events import Listener, Preview

_SHORTEST_PAUSE, _USUAL_PAUSE = 0.25, 0.6  # seconds: after a new keyframe, and otherwise
_TIME_SHARE = 0.1  # of the fitter's thread, at most


class Previewer:
    def __init__(self, listener: Listener, enabled: bool) -> None:
        self._listener, self._enabled = listener, enabled
        self._last = self._cost = 0.0
        self._keyframes = 0

    def offer(self, trainer: Trainer) -> None:
        """Sends a preview if one is due."""
        pause = _USUAL_PAUSE if len(trainer.views) == self._keyframes else _SHORTEST_PAUSE
        if not self._enabled or time.monotonic() < self._last + max(pause, self._cost / _TIME_SHARE):
            return
        start, keyframes = time.thread_time(), trainer.views.keyframes()
        path = np.array([keyframe.world_from_camera for keyframe in keyframes])
        gaussians = trainer.backend.snapshot(degree=0)
        self._listener(Preview(trainer.population.ids, gaussians, keyframes[-1].camera, path, estimate_up(keyframes)))
        self._last, self._cost, self._keyframes = time.monotonic(), time.thread_time() - start, len(keyframes)
