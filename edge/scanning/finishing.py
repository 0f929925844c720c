"""The fit after the last frame, and the scan that comes of it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...capture.arrays import Floats, Picture, Pose
from ...capture.camera import fit_size
from ...capture.geometry import Similarity
from ...capture.saved_map import SavedMap
from ...models.fitting.pose_interpolation import interpolate_poses
from ...models.fitting.recipe import Recipe
from ...models.fitting.trainer import Trainer
from ..events import Finishing
from ..store.record import ScanRecord, State
from ..store.scan import Scan, Segment, Span
from .caveats import scan_warnings
from .enlarging import enlarge
from .lifecycle import note_resources, timed
from .maps import map_from_keyframes
from .run import Run

_REPORT_SECONDS = 0.2
_THUMBNAIL_SIDE = 640
_BREADTH_POWER = 0.7  # a scene twice as broad gets less than twice the steps
_FULL_KEYFRAMES = 20  # a segment with fewer gets fewer steps
_GROW_FROM, _GROW_SHARE = 0.2, 0.3  # for an added walk: its place in the schedule, and the steps that any one takes
_GROW_VISITS = 5  # with fewer, the old part does not recover from the schedule's rough start
_LITTLE = 0.1  # of the keyframes
_COARSE_COST = 0.4  # of a step, against a full-size one
_RESEEDING_COST, _SHOWN_FROM = 0.12, 0.1  # shares of the work
_WORTH_RESEEDING = 5  # seconds of a live scan's wait. With less, what was fitted while walking is the better start


@dataclass
class Draft:
    """A segment on its way to being finished."""

    trainer: Trainer
    trajectory: dict[int, tuple[float, Pose]]
    fitted: frozenset[int] = frozenset()  # keyframes that an earlier run's Gaussians were fitted to
    rough_poses: bool = False  # the scan broke off before the tracker's last adjustment

    def transform(self, similarity: Similarity) -> None:
        self.trainer.transform(similarity)
        self.trajectory = {
            index: (seconds, similarity.pose(pose)) for index, (seconds, pose) in self.trajectory.items()
        }

    def keyframe_poses(self) -> dict[int, Pose]:
        return {keyframe.frame.index: keyframe.world_from_camera for keyframe in self.trainer.views.keyframes()}

    def long_side(self) -> int:
        return max(max(each.camera.width, each.camera.height) for each in self.trainer.views.keyframes())


def finish(run: Run, drafts: list[Draft], spans: dict[int, Span], saved_map: SavedMap | None) -> ScanRecord:
    """Fits the drafts, the scene's first, and writes the scan. Stopped early, it writes what there is."""
    folder, resources, side = run.folder, run.resources, drafts[0].long_side()
    with timed(run.timings, "finish"):
        spans = enlarge(folder, [draft.trainer.views for draft in drafts], spans, resources.max_size, run.stop)
        segments = list(_FinalFit.of(run, drafts[0], drafts[0].long_side() != side).fitted(drafts))
    stopped = run.stop.is_set()
    if stopped and run.was.finished:  # half an improvement is worse than the scene that it began with
        return folder.record()
    with timed(run.timings, "save"):
        folder.save(
            Scan(segments, spans), _thumbnail(drafts[0].trainer), saved_map or map_from_keyframes(folder, segments)
        )
    folder.footage.mark_read(run.clips)
    note_resources(folder, resources)
    is_larger = run.had_results and resources.max_size > (run.was.settings.max_size or resources.max_size)
    return folder.update(
        state=State.INTERRUPTED if stopped else State.DONE,
        timings=run.was.timings | {stage: round(seconds, 2) for stage, seconds in run.timings.items()},
        warnings=scan_warnings(
            folder.record(),
            run.notes,
            out_of_memory=any(draft.trainer.ran_out_of_memory for draft in drafts),
            sides=(drafts[0].long_side(), resources.max_size if is_larger else 0),
        ),
    )


@dataclass(frozen=True)
class _FinalFit:
    run: Run
    start: float = 0.0  # where in the schedule to begin
    share: float = 1.0  # of the recipe's steps
    visits: int = 0  # steps for each view, at least

    @classmethod
    def of(cls, run: Run, scene: Draft, resized: bool) -> Self:
        """A scene that is sharp already enters the schedule late, and one that grows takes steps for what is new."""
        new = 1 - len(scene.fitted.intersection(scene.trainer.views.keys())) / len(scene.trainer.views)
        if resized or new == 1 or not run.was.finished:
            return cls(run)
        if run.was.awaits_reading:
            return cls(run, _GROW_FROM, _GROW_SHARE + (1 - _GROW_SHARE) * new, _GROW_VISITS)
        return cls(run, run.resources.recipe.schedule.resume_from if new < _LITTLE else _GROW_FROM)

    def fitted(self, drafts: list[Draft]) -> Iterator[Segment]:
        breadths = [draft.trainer.breadth() for draft in drafts]
        sizes = np.array([min(1, len(draft.trainer.views) / _FULL_KEYFRAMES) for draft in drafts])
        sizes = sizes * np.power(breadths, _BREADTH_POWER)
        bounds, began = np.r_[0, np.cumsum(sizes)] / sizes.sum(), time.monotonic()
        for i, draft in enumerate(drafts):
            before = draft.keyframe_poses()
            trainer, plan = draft.trainer, self.run.resources.recipe.for_size(draft.long_side())
            report = _Reporter(self.run, drafts[0].trainer, bounds[i : i + 2], began)
            keys = set(trainer.views.keys()) - (draft.fitted if self.start else set())
            if keys and not (self.run.live and plan.live_seconds < _WORTH_RESEEDING):
                trainer.reseed(keys, plan, breadths[i], self.run.resources.net, report.reseeding)
            trainer.finish(
                plan,
                breadths[i],
                self._reported(self._progress(sizes[i], len(trainer.views)), plan, report),
                draft.rough_poses,
            )
            yield _segment(draft, before)

    def _progress(self, size: float, views: int) -> Iterator[float]:
        plan, began = self.run.resources.recipe, time.monotonic()
        steps = max(1, self.visits * views, round(plan.steps * self.share * size * self.run.resources.hardware.effort))
        for step in range(steps):
            late = (time.monotonic() - began) / (plan.live_seconds * size) if self.run.live else 0.0
            if late >= 1 or self.run.stop.is_set():
                return
            yield self.start + (1 - self.start) * max(step / steps, late)

    def _reported(self, progress: Iterator[float], plan: Recipe, report: "_Reporter") -> Iterator[float]:
        def work(progress: float) -> float:
            return progress - (1 - _COARSE_COST) * min(progress, plan.schedule.coarse_until)

        for now in progress:
            yield now
            report.fitting((work(now) - work(self.start)) / (work(1) - work(self.start)))


@dataclass
class _Reporter:
    """Tells the listener how far a segment has come. `span` is its part of the whole."""

    run: Run
    shown: Trainer
    span: Floats
    began: float
    due: float = 0.0

    def reseeding(self, share: float) -> bool:
        """Whether to go on."""
        self._tell(share * _RESEEDING_COST)
        return not self.run.stop.is_set()

    def fitting(self, share: float) -> None:
        # Fresh seeds look worse than the scene that the viewer has already.
        if self._tell(_RESEEDING_COST + share * (1 - _RESEEDING_COST)) and share > _SHOWN_FROM:
            self.run.previewer.offer(self.shown)

    def _tell(self, share: float) -> bool:
        if time.monotonic() < self.due:
            return False
        fraction = float(np.interp(share, [0, 1], self.span))
        left = (time.monotonic() - self.began) * (1 - fraction) / fraction if fraction > 0.02 else None
        self.run.listener(Finishing(fraction, left, len(self.shown.population)))
        self.due = time.monotonic() + _REPORT_SECONDS
        return True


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
