"""Our fit from given poses, paced in the three ways that the checks need. No depth net takes part."""

import time
from collections.abc import Iterable, Iterator

import numpy as np

from ...capture.keyframe import Keyframe
from ...models.backends.hardware import Hardware
from ...models.fitting import recipe
from ...models.fitting.mapper import Mapper

_STEPS_AT_A_TIME = 6  # as the live fitter takes them, between looks at its queue


def walked(hardware: Hardware, keyframes: list[Keyframe], steps_each: int) -> Mapper:
    mapper = _mapper(hardware)
    for keyframe in keyframes:
        mapper.add(keyframe, None)
        mapper.fit_walking(steps_each)
    return mapper


def walked_live(hardware: Hardware, keyframes: list[Keyframe], rate: float) -> tuple[Mapper, list[float], int]:
    """Also gives the seconds from each keyframe's arrival until it was seeded, and the steps taken."""
    mapper, delays, steps, start = _mapper(hardware), [], 0, time.perf_counter()
    for i, keyframe in enumerate(keyframes):
        mapper.add(keyframe, None)
        delays.append(time.perf_counter() - start - i / rate)
        while True:
            mapper.fit_walking(_STEPS_AT_A_TIME)
            steps += _STEPS_AT_A_TIME
            if time.perf_counter() - start > (i + 1) / rate:
                break
    return mapper, delays, steps


def finished(mapper: Mapper, progress: Iterable[float]) -> Mapper:
    mapper.finish(recipe.BALANCED, mapper.breadth(), progress)
    return mapper


def in_steps(steps: int) -> list[float]:
    return [float(now) for now in np.arange(steps) / steps]


def until(deadline: float) -> Iterator[float]:
    start = time.perf_counter()
    while (now := time.perf_counter()) < deadline:
        yield (now - start) / (deadline - start)


def _mapper(hardware: Hardware) -> Mapper:
    return Mapper(hardware, hardware.max_splats, lambda keyframe: keyframe.frame.image)
