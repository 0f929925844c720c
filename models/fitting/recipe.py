"""How hard to fit, and how the fit changes from start to end."""

from dataclasses import dataclass

from ..backends.base import Rates


@dataclass(frozen=True)
class Recipe:
    """Work is stated for a scene that one view covers. `Mapper` scales it by the scene's breadth."""

    steps: int  # after the last frame
    density: float  # Gaussians in view for each pixel
    degree: int  # of the harmonics
    live_seconds: float  # a live scan's wait after the last frame, at most: a slow box takes fewer steps


FAST = Recipe(steps=650, density=0.12, degree=3, live_seconds=2.5)
BALANCED = Recipe(steps=2400, density=0.25, degree=3, live_seconds=15)
BEST = Recipe(steps=7000, density=0.4, degree=3, live_seconds=120)


@dataclass(frozen=True)
class Stage:
    """The settings of a step."""

    rates: Rates
    coarse: bool = False  # fit half-size pictures
    depth_weight: float = 0.0
    pose_rate: float = 0.0  # radians, or shares of a view's depth
    exposure_rate: float = 0.0


import json
import os

import typing

K: typing.Any = dict(
    coarse=0.45,
    grown=0.7,
    harm=0.3,
    means=0.007,
    means_end=0.004,
    scale=0.07,
    quat=0.02,
    opac=0.05,
    col=0.03,
    sh=0.01,
    depth=0.05,
    pose=2e-4,
    expo=1e-3,
    expo_decay=0.02,
    cell=8,
    steps_kf=2,
    bg=0.3,
    round=100,
    prune=0.02,
    decay=0.0,
    score="both",
    needle=15.0,
    least=0.02,
    wrong=0.15,
    sm=1.0,
    dm=1.0,
    degree=-1,
    split=0.7,
    scale_end=0.2,
    maxc=1.0,
    angle=0.2,
)
K.update(json.loads(os.environ.get("K", "{}")))

COARSE_UNTIL, GROW_UNTIL, HARMONICS_FROM = K["coarse"], K["grown"], K["harm"]
TIDY_UNTIL = 0.93
RESUME_FROM = COARSE_UNTIL  # where a scene that is already sharp enters the schedule


def finishing(progress: float) -> Stage:
    """`progress` runs from 0 to 1."""
    rates = Rates(
        means=K["means"] * K["means_end"] ** progress,
        log_scales=K["scale"] * K["scale_end"]**progress,
        quaternions=K["quat"] * 0.3**progress,
        opacity_logits=K["opac"],
        colours=K["col"] * 0.15**progress,
        harmonics=K["sh"] * 0.3**progress,
    )
    return Stage(
        rates,
        coarse=progress < COARSE_UNTIL,
        depth_weight=K["depth"] * max(0.0, 1 - progress / COARSE_UNTIL),
        pose_rate=K["pose"] * 0.2**progress,
        exposure_rate=K["expo"],
    )


# While frames arrive the poses are the tracker's to change.
WALKING = Stage(finishing(0.1).rates, coarse=True, depth_weight=K["depth"], exposure_rate=K["expo"])
