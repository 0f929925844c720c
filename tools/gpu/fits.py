"""Our fit from given poses, paced in the three ways that the checks need. No depth net takes part."""

import time
from collections.abc import Iterable, Iterator

import numpy as np

from walksplat.capture.keyframe import Keyframe
from walksplat.models.backends.hardware import Hardware
from walksplat.models.fitting import recipe
from walksplat.models.fitting.trainer import Trainer

_STEPS_AT_A_TIME = 6  # as the live fitter takes them, between looks at its queue


def walked(hardware: Hardware, keyframes: list[Keyframe], steps_each: int) -> Trainer:
    trainer = _trainer(hardware)
    for keyframe in keyframes:
        trainer.add(keyframe, None)
        trainer.fit_walking(steps_each)
    return trainer


def walked_live(hardware: Hardware, keyframes: list[Keyframe], rate: float) -> tuple[Trainer, list[float], int]:
    """Also gives the seconds from each keyframe's arrival until it was seeded, and the steps taken."""
    trainer, delays, steps, start = _trainer(hardware), [], 0, time.perf_counter()
    for i, keyframe in enumerate(keyframes):
        trainer.add(keyframe, None)
        delays.append(time.perf_counter() - start - i / rate)
        while True:
            trainer.fit_walking(_STEPS_AT_A_TIME)
            steps += _STEPS_AT_A_TIME
            if time.perf_counter() - start > (i + 1) / rate:
                break
    return trainer, delays, steps


def finished(trainer: Trainer, progress: Iterable[float]) -> Trainer:
    breadth = trainer.breadth()
    trainer.reseed(trainer.views.keys(), recipe.BALANCED, breadth, None, lambda _: True)
    trainer.finish(recipe.BALANCED, breadth, progress)
    return trainer


def in_steps(steps: int) -> list[float]:
    return [float(now) for now in np.arange(steps) / steps]


def until(deadline: float) -> Iterator[float]:
    start = time.perf_counter()
    while (now := time.perf_counter()) < deadline:
        yield (now - start) / (deadline - start)


def _trainer(hardware: Hardware) -> Trainer:
    return Trainer(hardware, hardware.max_splats, lambda keyframe: keyframe.frame.image)
