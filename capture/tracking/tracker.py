"""Monocular SLAM without calibration: frames in; poses, keyframes and corrections out. See docs/tracking.md."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from ..camera import Camera
from ..frame import Frame
from ..geometry import Similarity
from ..keyframe import Advice, Keyframe, Placement, Solution, Tracked
from ..saved_map import SavedMap
from .frontend.estimation import TrackingState
from .frontend.odometry import Odometry
from .frontend.tracking_frame import TrackingFrame, tracking_size
from .map.atlas import Atlas
from .map.local_mapping import LocalMapping
from .map.persistence import restored, saved
from .map.posed_frame import PosedFrame
from .optimiser.bundle import FocalPrior
from .output.advice import Adviser
from .output.view_selection import ViewSelector
from .settings import TrackerSettings

_MAX_UNPOSED = 32  # frames kept for another try at the end
_USUAL_FOCAL = 0.78  # over the long side: a phone's main camera
_FALSE_START = 0.1  # of a later segment's keyframes


class Tracker:
    """Online and deterministic. All frames must be of one size."""

    def __init__(self, settings: TrackerSettings | None = None) -> None:
        self._settings = settings or TrackerSettings()
        self._started = self._resumed = False
        self._unposed: list[tuple[Frame, TrackingFrame]] = []

    def resume(self, saved_map: SavedMap, keyframes: Sequence[Keyframe], size: tuple[int, int]) -> None:
        """Goes on from a saved map, and the keyframes that were handed on from it, with frames of this size."""
        atlas, posed_frames = restored(saved_map, self._settings)
        if any(each.frame.index not in posed_frames for each in keyframes):
            raise ValueError("it is another scan's")
        self._take_up(atlas, posed_frames, size)
        self._selector.take_over(keyframes)
        self._resumed = True

    def save(self, worlds: Mapping[int, Similarity]) -> SavedMap:
        """After `finish`: these segments, numbered in this order, each moved into another world."""
        atlas = self._atlas
        atlas.transform_keyframes((each, move) for segment, move in worlds.items() for each in atlas.segments[segment])
        return saved(atlas, self._odometry.posed_frames, list(worlds), self._selector.handed_on)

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
        apart = placement is not None and self._is_apart(placement.segment)
        advice = self._adviser.advise(gray_frame, state, apart)
        corrections = selector.corrections()
        return Tracked(placement, selector.camera, advice, corrections, selector.keyframes(frame.seconds), apart)

    def finish(self, exhaustive: bool = False) -> Solution:
        """Adjust the whole map, and solve every frame's pose again. `exhaustive` spends seconds on joining segments."""
        if not self._started:
            return Solution(Tracked(None, Camera(1, 1, _USUAL_FOCAL)), {}, {})
        atlas, selector, posed_frames = self._atlas, self._selector, self._odometry.posed_frames
        self._odometry.conclude()
        self._mapping.merge_stray_segments(exhaustive)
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

    def _is_apart(self, segment: int) -> bool:
        """Whether there is an older segment that matters. A false start of a few steps does not, but a scene does."""
        sizes = {number: len(keyframes) for number, keyframes in self._atlas.segments.items()}
        least = 0 if self._resumed else _FALSE_START * sizes[segment]
        return any(number < segment and size > least for number, size in sizes.items())

    def _start(self, frame: Frame) -> None:
        height, width = frame.image.shape[:2]
        size = tracking_size(width, height)
        prior = FocalPrior.of((frame.focal_hint or _USUAL_FOCAL) * max(size), measured=bool(frame.focal_hint))
        self._take_up(Atlas(Camera(*size, prior.focal), prior, self._settings), {}, (width, height))

    def _take_up(self, atlas: Atlas, posed_frames: dict[int, PosedFrame], size: tuple[int, int]) -> None:
        self._atlas, self._mapping = atlas, LocalMapping(atlas)
        self._odometry = Odometry(atlas, self._mapping, posed_frames)
        self._selector = ViewSelector(atlas, posed_frames, size)
        self._adviser = Adviser(atlas)
        self._started = True


def warm_up() -> None:
    """Compile the kernels, or load them from their cache, by tracking a few steps past two walls of noise."""
    noise = np.random.default_rng(0).integers(0, 256, (20, 70, 3), np.uint8)
    wall = cv2.resize(noise, None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC)
    tracker = Tracker()
    for index in range(3):
        far, near = wall[:60, 4 * index :][:, :320], wall[60:, 16 * index :][:, :320]
        tracker.track(Frame(index, index / 30, np.vstack([far, near])))
