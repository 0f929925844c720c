"""The tracker's tuning. `Tracker(TrackerSettings(...))` tries other values.

A *motion* is a baseline over the scene's depth, plus half the rotation in radians: roughly how far the view changed.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class KeyframeSettings:
    """How far apart keyframes lie."""

    baseline: float = 0.085  # over the scene's depth, between map keyframes
    survival: float = 0.6  # a frame that keeps a smaller share of its keyframe's tracks becomes one
    revisit_motion: float = 0.06  # within which an old keyframe serves in place of a new one
    place_motion: float = 0.2  # between the keyframes that are indexed for place recognition
    view_motion: float = 0.035  # between the views that the fitter gets


@dataclass(frozen=True)
class AcceptanceSettings:
    """What a pose must show to be believed."""

    inlier_ratio: float = 0.3
    flow_survival: float = 0.5  # share of the tracks that optical flow must keep, or descriptors are matched too
    undisputed_ratio: float = 0.5  # of descriptor matches; with fewer inliers they may be on a repeated pattern
    overlap: float = 0.33  # share of the textured image that the matches of a wide baseline must cover
    step_score: float = 0.4  # see `verification.step_score`


@dataclass(frozen=True)
class LoopSettings:
    """What a recognised place must show, to relocalise a frame or close a loop."""

    pnp_inliers: int = 20  # converged landmarks, for a first pose
    confirmed_inliers: int = 35  # after the search by projection
    agreement: float = 0.5  # share of the image regions in which the place's landmarks are found where predicted
    drift: float = 0.15  # the most that a loop may correct, over the distance walked round it
    twist: float = 0.1  # the same for rotation, in radians per scene depth walked


@dataclass(frozen=True)
class TrackerSettings:
    keyframes: KeyframeSettings = KeyframeSettings()
    acceptance: AcceptanceSettings = AcceptanceSettings()
    loops: LoopSettings = LoopSettings()
