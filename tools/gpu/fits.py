"""Our fit from given poses, as a scan from files does it: seeds, stereo, new seeds, the final fit. It has no net."""

import time
from collections.abc import Iterable, Iterator

import numpy as np

from walksplat.capture.keyframe import Keyframe
from walksplat.edge.scanning.fitter_thread import STEPS_PER_KEYFRAME
from walksplat.models.backends.base import Backend, Step, View
from walksplat.models.backends.hardware import Hardware
from walksplat.models.fitting.recipe import FAST, Recipe
from walksplat.models.fitting.trainer import Trainer
from walksplat.models.fitting.undistort import pinhole_for, undistorted
from walksplat.models.gaussians import Gaussians


def fit(hardware: Hardware, keyframes: list[Keyframe], recipe: Recipe, progress: Iterable[float]) -> Trainer:
    trainer = Trainer(hardware, hardware.max_splats, lambda keyframe: keyframe.frame.image)
    for keyframe in keyframes:
        trainer.add(keyframe, None)
        trainer.fit_walking(STEPS_PER_KEYFRAME)
    plan, breadth = recipe.for_size(max(keyframes[0].frame.image.shape[:2])), trainer.breadth()
    trainer.reseed(trainer.views.keys(), plan, breadth, None, lambda _: True)
    trainer.finish(plan, breadth, progress)
    return trainer


def in_steps(steps: int) -> list[float]:
    return [step / steps for step in range(steps)]


class Deadline:
    """Spreads the final fit over the time that seeding and stereo have left, which may be none."""

    def __init__(self, seconds: float) -> None:
        self._start = time.perf_counter()
        self._end = self._start + seconds
        self.spent_before, self.steps = 0.0, 0

    def __iter__(self) -> Iterator[float]:
        start = time.perf_counter()
        self.spent_before = start - self._start
        while (now := time.perf_counter()) < self._end:
            self.steps += 1
            yield (now - start) / (self._end - start)


def holding(hardware: Hardware, gaussians: Gaussians) -> Backend:
    backend = hardware.make_backend()
    backend.append(gaussians)
    return backend


def step_on(backend: Backend, keyframe: Keyframe) -> Step:
    """Gives it a view, and returns a step on that."""
    pinhole, neutral = pinhole_for(keyframe.camera), np.array([[1.0] * 3, [0] * 3])
    backend.add_view(0, View(undistorted(keyframe.frame.image, keyframe, pinhole)))
    return Step(0, pinhole, keyframe.world_from_camera, neutral, FAST.stage(1.0).rates)
