"""The fit's tuning: how hard to fit, and how that changes from start to end. `dataclasses.replace` tries others."""

from dataclasses import dataclass, replace

from ..backends.base import Rates


@dataclass(frozen=True)
class Schedule:
    """When things happen, as shares of the final fit, and the learning rates at its start and its end.

    With so few steps for each Gaussian, rates far above the usual ones pay.
    """

    harmonics_from: float = 0.3
    coarse_until: float = 0.45  # half-size images, under a depth loss that fades
    resume_from: float = 0.55  # where a scene that is already sharp enters
    full_count_at: float = 0.6
    densify_until: float = 0.7
    prune_until: float = 0.93
    depth_weight: float = 0.05
    means: tuple[float, float] = 7e-3, 3e-5
    log_scales: tuple[float, float] = 0.09, 0.018
    quaternions: tuple[float, float] = 0.026, 0.008
    opacity_logits: float = 0.05
    colours: tuple[float, float] = 0.03, 0.0045
    exposure: tuple[float, float] = 8e-3, 1e-3
    pose: tuple[float, float] = 2e-4, 4e-5


@dataclass(frozen=True)
class Stage:
    """The settings of a step."""

    rates: Rates
    coarse: bool  # fit half-size pictures
    depth_weight: float
    exposure_rate: float
    pose_rate: float  # radians, or shares of a view's depth


@dataclass(frozen=True)
class Recipe:
    """Work is stated for a scene that one view covers, and is scaled by the scene's breadth."""

    steps: int  # after the last frame
    density: float  # Gaussians in view for each pixel
    degree: int  # of the harmonics
    harmonics_rate: float  # at first. A long fit does better with less: it would learn each view's own noise
    live_seconds: float  # a live scan's wait after the last frame, at most: a slow box takes fewer steps
    schedule: Schedule = Schedule()

    def stage(self, progress: float, rough_poses: bool = False) -> Stage:
        """The step at a `progress` of the final fit from 0 to 1."""

        def fading(first: float, last: float) -> float:
            return float(first * (last / first) ** progress)

        plan, harmonics = self.schedule, self.harmonics_rate * fading(1, 0.3)
        shape = fading(*plan.means), fading(*plan.log_scales), fading(*plan.quaternions)
        return Stage(
            Rates(*shape, plan.opacity_logits, fading(*plan.colours), harmonics),
            coarse=progress < plan.coarse_until,
            depth_weight=plan.depth_weight * max(0.0, 1 - progress / plan.coarse_until),
            exposure_rate=fading(*plan.exposure),
            # Poses that were adjusted all together are better than the pictures' gradients can make them.
            pose_rate=fading(*plan.pose) if rough_poses else 0.0,
        )


FAST = Recipe(steps=200, density=0.1, degree=2, harmonics_rate=0.01, live_seconds=1.2)
BALANCED = Recipe(steps=900, density=0.16, degree=3, harmonics_rate=0.005, live_seconds=12)
BEST = Recipe(steps=2400, density=0.25, degree=3, harmonics_rate=0.003, live_seconds=90)
# While frames arrive the scene is on show, so it moves more gently.
WALKING = replace(FAST.stage(0.2), depth_weight=FAST.schedule.depth_weight)
