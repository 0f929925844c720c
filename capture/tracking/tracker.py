"""Monocular SLAM without calibration: frames in; poses, keyframes and corrections out. See docs/tracking.md."""

import cv2
import numpy as np

from ..camera import Camera
from ..frame import Frame
from ..keyframe import Advice, Placement, Solution, Tracked
from .frontend.estimation import TrackingState
from .frontend.odometry import Odometry
from .frontend.tracking_frame import TrackingFrame
from .map.atlas import Atlas
from .map.local_mapping import LocalMapping
from .optimiser.bundle import FocalPrior
from .output.advice import Adviser
from .output.view_selection import ViewSelector
from .settings import TrackerSettings

_LONG_SIDES = (400, 640)  # frames outside this range are resized for tracking
_MAX_UNPOSED = 32  # frames kept for another try at the end
_USUAL_FOCAL = 0.78  # over the long side: a phone's main camera
_GUESS_WEIGHT, _EXIF_WEIGHT = 1 / 0.15**2, 1 / 0.02**2


class Tracker:
    """Online and deterministic. All frames must be of one size."""

    def __init__(self, settings: TrackerSettings | None = None) -> None:
        self._settings = settings or TrackerSettings()
        self._started = False
        self._unposed: list[tuple[Frame, TrackingFrame]] = []

    def track(self, frame: Frame) -> Tracked:
        if not self._started:
            self._start(frame)
        atlas, selector = self._atlas, self._selector
        gray_frame = TrackingFrame.of(frame, (atlas.camera.width, atlas.camera.height))
        state = self._odometry.advance(gray_frame)
        placement = None
        if state:
            selector.consider(frame, gray_frame)
            if state.keyframe.segment in atlas.segments:
                placement = Placement(state.keyframe.segment, state.pose)
        self._keep_if_unposed(frame, gray_frame, state)
        advice = self._adviser.advise(gray_frame, state)
        return Tracked(placement, selector.camera, advice, selector.corrections(), selector.keyframes(frame.seconds))

    def finish(self) -> Solution:
        """Adjust the whole map, and solve every frame's pose again."""
        if not self._started:
            return Solution(Tracked(None, Camera(1, 1, _USUAL_FOCAL)), {}, {})
        atlas, selector, posed_frames = self._atlas, self._selector, self._odometry.posed_frames
        self._odometry.conclude()
        self._mapping.merge_stray_segments()
        self._rescue()
        self._mapping.adjust_finally()
        placements = {}
        for index, posed in sorted(posed_frames.items()):
            if posed.keyframe.segment in atlas.segments:
                posed_frames[index] = posed.resolved(atlas, index)
                placements[index] = Placement(posed.keyframe.segment, posed_frames[index].pose(atlas))
        selector.end_stretch()
        corrections = selector.corrections(everything=True)
        last = Tracked(None, selector.camera, Advice.NONE, corrections, selector.keyframes(np.inf))
        return Solution(last, placements, selector.all_sparse_depths())

    def _is_posed(self, index: int) -> bool:
        posed = self._odometry.posed_frames.get(index)
        return posed is not None and posed.keyframe.segment in self._atlas.segments

    def _keep_if_unposed(self, frame: Frame, gray_frame: TrackingFrame, state: TrackingState | None) -> None:
        if state:  # Otherwise it shows nothing.
            self._unposed.append((frame, gray_frame))
        self._unposed = [pair for pair in self._unposed if not self._is_posed(pair[0].index)]
        if len(self._unposed) > _MAX_UNPOSED:
            del self._unposed[1::2]

    def _rescue(self) -> None:
        """Work inwards from both ends of each gap. A frame is tried again once the next one has been posed."""
        waiting = (
            {frame.index: (frame, gray_frame) for frame, gray_frame in self._unposed} if self._atlas.segments else {}
        )
        due = list(waiting)
        while due:
            frame, gray_frame = waiting[index := due.pop(0)]
            if self._odometry.rescue(gray_frame):
                self._selector.offer(frame, gray_frame)
                del waiting[index]
                earlier = max((other for other in waiting if other < index), default=None)
                if earlier is not None and earlier not in due:
                    due.insert(0, earlier)
            gray_frame.forget_features()

    def _start(self, frame: Frame) -> None:
        height, width = frame.image.shape[:2]
        long_side = int(np.clip(max(width, height), *_LONG_SIDES))
        size = (max(32, round(side * long_side / max(width, height))) for side in (width, height))
        prior = FocalPrior(
            (frame.focal_hint or _USUAL_FOCAL) * long_side, _EXIF_WEIGHT if frame.focal_hint else _GUESS_WEIGHT
        )
        self._atlas = Atlas(Camera(next(size), next(size), prior.focal), prior, self._settings)
        self._mapping = LocalMapping(self._atlas)
        self._odometry = Odometry(self._atlas, self._mapping)
        self._selector = ViewSelector(self._atlas, self._odometry.posed_frames, (width, height))
        self._adviser = Adviser(self._atlas)
        self._started = True


def warm_up() -> None:
    """Compile the kernels, or load them from their cache, by tracking a few steps past two walls of noise."""
    noise = np.random.default_rng(0).integers(0, 256, (20, 70, 3), np.uint8)
    wall = cv2.resize(noise, None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC)
    tracker = Tracker()
    for index in range(3):
        far, near = wall[:60, 4 * index :][:, :320], wall[60:, 16 * index :][:, :320]
        tracker.track(Frame(index, index / 30, np.vstack([far, near])))
