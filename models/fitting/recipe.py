"""How hard to fit, and how the fit changes from start to end."""

from dataclasses import dataclass, replace

from ..backends.base import Rates


@dataclass(frozen=True)
class Recipe:
    """Work is stated for a scene that one view covers, and is scaled by the scene's breadth."""

    steps: int  # after the last frame
    density: float  # Gaussians in view for each pixel
    degree: int  # of the harmonics
    harmonics_rate: float  # at first. A long fit does better with less: it would learn each view's own noise
    live_seconds: float  # a live scan's wait after the last frame, at most: a slow box takes fewer steps


FAST = Recipe(steps=200, density=0.1, degree=2, harmonics_rate=0.01, live_seconds=1.2)
BALANCED = Recipe(steps=900, density=0.16, degree=3, harmonics_rate=0.005, live_seconds=12)
BEST = Recipe(steps=2400, density=0.25, degree=3, harmonics_rate=0.003, live_seconds=90)


@dataclass(frozen=True)
class Stage:
    """The settings of a step."""

    rates: Rates
    coarse: bool  # fit half-size pictures
    depth_weight: float
    exposure_rate: float
    pose_rate: float  # radians, or shares of a view's depth


# When things happen, as shares of the finishing fit.
HARMONICS_FROM, COARSE_UNTIL, FULL_COUNT_AT, GROW_UNTIL, PRUNE_UNTIL = 0.3, 0.45, 0.6, 0.7, 0.93
RESUME_FROM = 0.55  # where a scene that is already sharp enters the schedule
_DEPTH_WEIGHT = 0.05


def finishing(progress: float, plan: Recipe = FAST, rough_poses: bool = False) -> Stage:
    """`progress` runs from 0 to 1. With so few steps for each Gaussian, rates far above the usual ones pay."""

    def fading(first: float, last: float) -> float:
        return float(first * (last / first) ** progress)

    return Stage(
        Rates(
            means=fading(7e-3, 3e-5),
            log_scales=fading(0.09, 0.018),
            quaternions=fading(0.026, 0.008),
            opacity_logits=0.05,
            colours=fading(0.03, 0.0045),
            harmonics=plan.harmonics_rate * fading(1, 0.3),
        ),
        coarse=progress < COARSE_UNTIL,
        depth_weight=_DEPTH_WEIGHT * max(0.0, 1 - progress / COARSE_UNTIL),
        exposure_rate=fading(8e-3, 1e-3),
        # Poses that were adjusted all together are better than the pictures' gradients can make them.
        pose_rate=fading(2e-4, 4e-5) if rough_poses else 0.0,
    )


# While frames arrive the scene is on show, so it moves more gently.
WALKING = replace(finishing(0.2), depth_weight=_DEPTH_WEIGHT)
