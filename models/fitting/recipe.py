"""The fit's tuning: how hard to fit, and how that changes from start to end. `dataclasses.replace` tries others."""

from dataclasses import dataclass, field, replace
from math import log2

from ..backends.base import Rates
from ..depth.stereo import StereoSettings

_USUAL_SIDE = 640


@dataclass(frozen=True)
class ShapeLimits:
    """Beyond these a Gaussian may fit the photos, but spoils other views."""

    length: float = 10  # of the longest axis over the second: more is a needle
    thickness: float = 0.25  # of the shortest axis over the second: a surface is flat
    angle: float = 0.1  # of a scale over the distance from the walk: more is fog


@dataclass(frozen=True)
class Schedule:
    """When things happen, as shares of the final fit, and the learning rates at its start and its end.

    With so few steps for each Gaussian, rates far above the usual ones pay. Not for means: they start on the surface.
    """

    first_count: float = 0.5  # the share of the final count that is seeded
    harmonics_from: float = 0.1
    coarse_until: float = 0.4  # half-size images
    resume_from: float = 0.55  # where a scene that is already sharp enters
    full_count_at: float = 0.6
    densify_until: float = 0.7
    prune_until: float = 0.93
    carve_at: tuple[float, ...] = 0.0, 0.25, 0.5, 0.75
    depth_weight: float = 0.08
    means: tuple[float, float] = 1.5e-3, 3e-5
    log_scales: tuple[float, float] = 0.14, 0.022
    quaternions: tuple[float, float] = 0.04, 0.01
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
    stereo: StereoSettings = field(default_factory=StereoSettings)
    schedule: Schedule = Schedule()
    limits: ShapeLimits = ShapeLimits()

    def for_size(self, long_side: int) -> "Recipe":
        """Larger images have less detail in each pixel, so they get fewer Gaussians for each, and more coarse steps."""
        octaves = max(0.0, log2(long_side / _USUAL_SIDE))
        schedule = replace(self.schedule, coarse_until=min(0.75, self.schedule.coarse_until + 0.2 * octaves))
        return replace(self, density=self.density * 0.75**octaves, schedule=schedule)

    def stage(self, progress: float, rough_poses: bool = False) -> Stage:
        """The step at a `progress` of the final fit from 0 to 1."""

        def fading(first: float, last: float) -> float:
            return float(first * (last / first) ** progress)

        plan, harmonics = self.schedule, self.harmonics_rate * fading(1, 0.3)
        shape = fading(*plan.means), fading(*plan.log_scales), fading(*plan.quaternions)
        return Stage(
            Rates(*shape, plan.opacity_logits, fading(*plan.colours), harmonics),
            coarse=progress < plan.coarse_until,
            depth_weight=plan.depth_weight,
            exposure_rate=fading(*plan.exposure),
            # Poses that were adjusted all together are better than the pictures' gradients can make them.
            pose_rate=fading(*plan.pose) if rough_poses else 0.0,
        )


FAST = Recipe(170, 0.1, 2, 0.01, 1.2, StereoSettings(sweeps=(3, 2), sources=3), Schedule(0.75, coarse_until=0.45))
BALANCED = Recipe(steps=800, density=0.16, degree=3, harmonics_rate=0.007, live_seconds=12)
BEST = Recipe(steps=3000, density=0.3, degree=3, harmonics_rate=0.003, live_seconds=90)

# While frames arrive, seeds are round and their depths are rough, so they have further to go.
WALKING = Stage(Rates(2.4e-3, 0.065, 0.02, 0.05, 0.02, 0.0), True, 0.05, 5e-3, 0.0)
WALKING_LIMITS = ShapeLimits(length=15, thickness=1, angle=0.2)
