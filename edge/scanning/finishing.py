"""The fit after the last frame, and the scan that comes of it."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...capture.arrays import Floats, Picture, Pose
from ...capture.camera import fit_size
from ...export.orientation import ground_frame
from ...models.fitting.pose_interpolation import interpolate_poses
from ...models.fitting.trainer import Trainer
from ..events import Finishing, Listener
from ..store.folder import ScanFolder
from ..store.record import Counts, ScanRecord, State
from ..store.scan import Scan, Segment
from .lifecycle import note_resources, renewed, timed
from .previews import Previewer
from .resources import Resources

_REPORT_SECONDS = 0.2
_THUMBNAIL_SIDE = 640
_BREADTH_POWER = 0.7  # a scene twice as broad gets less than twice the steps
_FULL_KEYFRAMES = 20  # a segment with fewer gets fewer steps
_MOSTLY = 0.9
_UNPOSED, _APART = "frames could be posed, so parts may be missing.", "stretches that never met."
_COARSE_COST = 0.3  # of a step, against a full-size one


@dataclass
class Draft:
    """A segment on its way to being finished."""

    trainer: Trainer
    trajectory: dict[int, tuple[float, Pose]]
    rough_poses: bool = False  # the scan broke off, so they may lack the tracker's last adjustment

    def stand_upright(self) -> None:
        upright = ground_frame(self.trainer.views.keyframes())
        self.trainer.transform(upright)
        self.trajectory = {index: (seconds, upright.pose(pose)) for index, (seconds, pose) in self.trajectory.items()}

    def keyframe_poses(self) -> dict[int, Pose]:
        return {keyframe.frame.index: keyframe.world_from_camera for keyframe in self.trainer.views.keyframes()}


@dataclass(frozen=True)
class Finisher:
    resources: Resources
    listener: Listener
    previewer: Previewer
    stop: threading.Event
    live: bool = False  # someone is waiting: a slow box takes fewer steps, not longer
    start: float = 0.0  # where in the schedule to begin

    def save(self, folder: ScanFolder, drafts: list[Draft], timings: dict[str, float]) -> ScanRecord:
        """Fits the drafts, largest first, and writes the scan. Stopped early, it writes what there is."""
        with timed(timings, "finish"):
            scan = Scan(list(self._fitted(drafts)))
        stopped = self.stop.is_set()
        if stopped and self.start:  # half an improvement is worse than the scene that it began with
            return folder.update(state=State.DONE)
        with timed(timings, "save"):
            folder.save(scan, _thumbnail(drafts[0].trainer))
        note_resources(folder, self.resources)
        record = folder.record()
        warnings = renewed(record.warnings, (_UNPOSED, _APART), _warnings(record.counts))
        timings = {stage: round(seconds, 2) for stage, seconds in timings.items()}
        return folder.update(state=State.INTERRUPTED if stopped else State.DONE, timings=timings, warnings=warnings)

    def _fitted(self, drafts: list[Draft]) -> Iterator[Segment]:
        breadths = [draft.trainer.breadth() for draft in drafts]
        sizes = np.array([min(1, len(draft.trainer.views) / _FULL_KEYFRAMES) for draft in drafts])
        sizes = sizes * np.power(breadths, _BREADTH_POWER)
        bounds, began = np.r_[0, np.cumsum(sizes)] / sizes.sum(), time.monotonic()
        for i, draft in enumerate(drafts):
            before = draft.keyframe_poses()
            progress = self._reported(self._progress(sizes[i]), bounds[i : i + 2], began, drafts[0].trainer)
            draft.trainer.finish(self.resources.recipe, breadths[i], progress, draft.rough_poses)
            yield _segment(draft, before)

    def _progress(self, size: float) -> Iterator[float]:
        plan, began = self.resources.recipe, time.monotonic()
        steps = max(1, round(plan.steps * size * self.resources.hardware.effort))
        for step in range(steps):
            late = (time.monotonic() - began) / (plan.live_seconds * size) if self.live else 0.0
            if late >= 1 or self.stop.is_set():
                return
            yield self.start + (1 - self.start) * max(step / steps, late)

    def _work_done(self, progress: float) -> float:
        def work(progress: float) -> float:
            return progress - (1 - _COARSE_COST) * min(progress, self.resources.recipe.schedule.coarse_until)

        return (work(progress) - work(self.start)) / (work(1) - work(self.start))

    def _reported(self, progress: Iterator[float], span: Floats, began: float, shown: Trainer) -> Iterator[float]:
        """Passes `progress` on, and tells the listener. `span` is this segment's part of the whole."""
        due = 0.0
        for now in progress:
            yield now
            if time.monotonic() > due:
                fraction = float(np.interp(self._work_done(now), [0, 1], span))
                left = (time.monotonic() - began) * (1 - fraction) / fraction if fraction > 0.02 else None
                self.listener(Finishing(fraction, left, len(shown.population)))
                self.previewer.offer(shown)
                due = time.monotonic() + _REPORT_SECONDS


def _warnings(counts: Counts) -> list[str]:
    warnings = []
    if counts.posed < _MOSTLY * counts.frames:
        warnings.append(f"Only {counts.posed} of {counts.frames} {_UNPOSED}")
    if counts.segments > 1:
        warnings.append(
            f"The walk fell into {counts.segments} {_APART} The scene is the largest, and the others are in segments/."
        )
    return warnings


def _segment(draft: Draft, before: dict[int, Pose]) -> Segment:
    draft.trainer.views.drop_pictures()
    poses = interpolate_poses(
        {index: pose for index, (_, pose) in draft.trajectory.items()}, before, draft.keyframe_poses()
    )
    trajectory = {index: (seconds, poses[index]) for index, (seconds, _) in draft.trajectory.items()}
    return Segment(draft.trainer.views.keyframes(), trajectory, draft.trainer.backend.snapshot())


def _thumbnail(trainer: Trainer) -> Picture:
    keyframes = trainer.views.keyframes()
    keyframe = keyframes[len(keyframes) // 8]
    camera = keyframe.camera.resized(*fit_size(keyframe.camera.width, keyframe.camera.height, _THUMBNAIL_SIDE))
    colour = trainer.backend.render(replace(camera, radial=0.0), keyframe.world_from_camera).colour
    return np.asarray((colour.clip(0, 1) * 255).round(), np.uint8)
