"""One online pipeline for live video, video files and photos: track, seed, fit, finish, save.

It starts from nothing, or goes on from the map and the scene of an earlier scan.
"""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from ...capture.camera import fit_size
from ...capture.errors import UserError
from ...capture.frame import Frame
from ...capture.geometry import Similarity
from ...capture.keyframe import Advice, Solution, Tracked
from ...capture.sources.files.inputs import Input
from ...capture.sources.live.pacing import paced
from ...capture.tracking.tracker import Tracker
from ...export.orientation import ground_frame
from ...models.fitting.segments import SegmentTrainers
from ..events import Finishing, Tracking
from ..store import pictures
from ..store.damage import reading
from ..store.map_file import MAP
from ..store.record import Clip, ScanRecord, State
from ..store.scan import Scan, Segment
from .clips import ClipSequence
from .finishing import Draft, finish
from .fitter_thread import FitterThread
from .lifecycle import Rejection, note_resources, picture_reader, timed
from .maps import map_from_keyframes
from .run import Run
from .tally import Tally

_WHY_NO_SCENE = {
    Advice.TOO_DARK: "the pictures are too dark to track. Add light.",
    Advice.LOW_TEXTURE: "the pictures show too little texture to track. Keep edges and patterns in view.",
    Advice.SLOW_DOWN: "the pictures are too blurred, or too far apart, to track. Move more slowly.",
    Advice.LOST: "the pictures overlap too little to track. Take them closer together.",
}
_NEVER_MOVED = "the camera never moved sideways, so there is no depth to measure. Walk around the subject."


class Pipeline:
    """Feed it clips, then finish it, inside a `with` block. It tracks on the caller's thread and fits on another.

    The caller is the scan's writer. `earlier` is what the scan holds, which is either resumed or made afresh.
    """

    def __init__(self, run: Run, earlier: Scan, resume: bool, expected: int | None = None) -> None:
        self._run, self._earlier, self._expected = run, earlier, expected
        self._folder, self._resources, self._stop = run.folder, run.resources, run.stop
        self._resumed = earlier.segments if resume else []
        self._tracker, self._tally = Tracker(self._resources.tracking), Tally(self._resumed)
        self._segments = SegmentTrainers(partial(self._resources.trainer, picture_reader(self._folder)))
        self._seconds = {index: row[0] for segment in self._resumed for index, row in segment.trajectory.items()}
        self._advice: Counter[Advice] = Counter()
        self._clips: dict[Clip, bool] = {}  # those of this run, and whether each was fed to its end
        if self._resumed:
            self._sequence = self._resume()
        else:
            spans = {number: replace(span, seen=0) for number, span in earlier.spans.items()}
            self._sequence = ClipSequence(spans, self._resources.settings, run.live_size, None)

    def __enter__(self) -> Self:
        with ExitStack() as held:
            if not self._earlier.segments:
                note_resources(self._folder, self._resources)
            self._journal = held.enter_context(self._folder.journal())
            self._fitter = FitterThread(
                self._segments,
                self._resources.net,
                self._run.previewer,
                self._run.live,
                seeds_only=bool(self._resumed),
            )
            held.callback(self._fitter.close)
            held.callback(self._fitter.hurry)
            self._held = held.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._held.__exit__(*exception)

    def begin(self, clip: Clip | None, frames: int = 0) -> None:
        """The frames that follow are this clip's, numbered from its start. Without one, they have no footage."""
        self._sequence.begin(clip.number if clip else 0, frames=frames)
        self._journal.begin(self._sequence.clip, self._sequence.span)
        self._clips |= {clip: False} if clip else {}

    def end(self, clip: Clip, frames: int, length: int = 0) -> None:
        """The clip held so many frames, of which those that were not added were dropped."""
        span = self._sequence.span
        self._sequence.amend(frames=max(frames, span.seen), length=max(length, frames, span.length))
        self._clips[clip] = True

    def read(self, clip: Clip, source: Input, realtime: bool, max_frames: float) -> None:
        """Feeds a clip, but for its frames that have a pose already."""
        self.begin(clip, source.count or 0)
        first = self._sequence.span.first
        posed = {index - first for index in self._seconds if 0 <= index - first < self._sequence.span.length}
        self._sequence.amend(seen=len(posed))
        offered = list(posed)

        def counted(frames: Iterable[Frame]) -> Iterator[Frame]:
            for frame in frames:
                if frame.index >= max_frames:  # its header did not say
                    self._run.notes.append(f"The video was cut off at the limit of {max_frames:,} frames.")
                    return
                offered.append(frame.index)
                yield frame

        frames = counted(source.frames(_AllBut(posed) if posed else None))
        for frame in paced(frames, self._sequence.holds_out) if realtime else frames:
            if self.add(frame) is None:
                self._sequence.amend(frames=max(self._sequence.span.frames, self._sequence.span.seen + 1))
                return
        # A photo that cannot be read keeps its number, even at the end of a folder.
        self.end(clip, len(offered), 0 if source.is_video else source.count or 0)
        self._run.notes.extend([*clip.warnings, *source.warnings])

    def add(self, frame: Frame) -> Tracking | None:
        """None once the scan has been stopped."""
        if self._stop.is_set():
            return None
        frame = self._sequence.take(frame)
        with timed(self._run.timings, "track"):
            tracked = self._tracker.track(frame)
        self._journal.add(frame, tracked)
        self._hand_on(tracked)
        return self._report(frame, tracked)

    def finish(self) -> ScanRecord:
        """Fits to the end and writes the scene. If a first run was stopped, it writes what there is."""
        run, timings = self._run, self._run.timings
        if self._stop.is_set() and (self._earlier.segments or (run.was.clips and not self._tally.keyframes)):
            return self._folder.record()
        if not self._seconds:
            raise UserError("No scene: no frame arrived.")
        self._folder.update(state=State.FINISHING)
        run.listener(Finishing(0.0, None, self._splats()))
        with timed(timings, "adjust"):
            solution = self._tracker.finish(exhaustive=not self._stop.is_set() and not self._is_hurried())
        self._journal.finish(solution)
        self._hand_on(solution.last)
        if self._stop.is_set():
            self._fitter.hurry()
        with timed(timings, "catch_up"):
            self._fitter.close()
        timings["seed_and_fit"] = self._fitter.seconds
        if not self._segments.trainers:
            self._folder.update(warnings=list(dict.fromkeys(self._folder.record().warnings + run.notes)))
            raise UserError(f"No scene: {self._why_no_scene()}")
        drafts = self._drafts(solution)
        self._refuse_strangers(next(iter(drafts.values())))
        worlds = {segment: self._world(draft) for segment, draft in drafts.items()}
        for segment, draft in drafts.items():
            draft.transform(worlds[segment])
        saved_map = self._tracker.save(worlds)
        self._tracker = Tracker()  # the map's memory is the final fit's now
        self._journal.close()
        run.clips.extend(clip for clip, ended in self._clips.items() if ended)
        return finish(run, list(drafts.values()), self._sequence.spans, saved_map)

    def _resume(self) -> ClipSequence:
        resources, keyframes = self._resources, []
        for rank, segment in enumerate(self._resumed):
            ranked = [replace(keyframe, segment=rank) for keyframe in segment.keyframes]
            self._segments.resume(ranked, segment.gaussians, resources.net)
            keyframes += ranked
        self._segments.current = self._segments.trainers[0]
        model = keyframes[0]
        size = fit_size(model.camera.width, model.camera.height, self._run.live_size)
        saved_map = self._folder.load_map() or map_from_keyframes(self._folder, self._resumed)
        with reading(self._folder.path / MAP):
            self._tracker.resume(saved_map, keyframes, size)
        like = replace(model.frame, image=pictures.unread(model.camera.resized(*size)))
        return ClipSequence(self._earlier.spans, resources.settings, max(size), like)

    def _hand_on(self, tracked: Tracked) -> None:
        """The journal has put the pictures on disk, where the fitter reads them, so its backlog takes no memory."""
        self._tally.add(tracked)
        if tracked.keyframes or tracked.corrections:
            unread = pictures.unread(tracked.camera)
            keyframes = [replace(each, frame=replace(each.frame, image=unread)) for each in tracked.keyframes]
            self._fitter.put(replace(tracked, keyframes=keyframes))

    def _report(self, frame: Frame, tracked: Tracked) -> Tracking:
        self._seconds[frame.index] = frame.seconds
        self._advice[tracked.advice] += 1
        scene = self._tally.scene
        keyframes = self._tally.keyframes.get(scene, [])
        event = Tracking(
            frame=frame.index,
            frames=self._advice.total(),
            posed=self._tally.posed[scene] - (len(self._resumed[0].trajectory) if self._resumed else 0),
            keyframes=len(keyframes),
            splats=self._splats(),
            camera=tracked.camera,
            world_from_camera=tracked.placement.world_from_camera if tracked.placement else None,
            advice=tracked.advice,
            last_keyframe=keyframes[-1] if keyframes else None,
            apart=tracked.apart,
            segments=max(1, len(self._tally.keyframes)),
            expected=self._expected,
        )
        self._run.listener(event)
        return event

    def _splats(self) -> int:
        trainer = self._segments.trainers.get(self._tally.scene)
        return len(trainer.population) if trainer else 0

    def _is_hurried(self) -> bool:
        """Whether someone waits for a first scene. An added walk that does not join is refused, so it is never so."""
        return self._run.live and not self._resumed

    def _why_no_scene(self) -> str:
        if len(self._seconds) == 1:
            return "there is only one frame, and depth takes several."
        advice = max(_WHY_NO_SCENE, key=lambda advice: self._advice[advice])
        return _WHY_NO_SCENE[advice] if 2 * self._advice[advice] >= len(self._seconds) else _NEVER_MOVED

    def _drafts(self, solution: Solution) -> dict[int, Draft]:
        """By segment: first the one that holds most of the finished scene, if there was one, and then by size."""
        fitted = frozenset(each.frame.index for its in self._resumed if its.gaussians for each in its.keyframes)
        drafts = {segment: Draft(trainer, {}, fitted) for segment, trainer in self._segments.trainers.items()}
        for index, placement in sorted(solution.placements.items()):
            if placement.segment in drafts:
                drafts[placement.segment].trajectory[index] = self._seconds[index], placement.world_from_camera
        for draft in drafts.values():
            for keyframe in draft.trainer.views.keyframes():
                pixels, depths = solution.sparse_depths[keyframe.frame.index]
                if len(depths):
                    pixels = pixels * (keyframe.camera.centre / solution.last.camera.centre)
                    draft.trainer.views.revise(replace(keyframe, sparse_pixels=pixels, sparse_depths=depths))
        ranked = sorted(drafts.items(), key=lambda pair: -len(pair[1].trajectory))
        if self._run.was.finished and self._earlier.segments:
            ranked.sort(key=lambda pair: -len(_in_common(pair[1], self._earlier.segments[0])))
        return dict(ranked)

    def _world(self, draft: Draft) -> Similarity:
        """Into the axes that its frames had before, so that a scan keeps its size, crop and view; or else upright."""
        for segment in self._earlier.segments if self._run.had_results else []:
            if len(common := _in_common(draft, segment)) > 1:
                poses = (np.array([its.trajectory[index][1] for index in common]) for its in (draft, segment))
                return Similarity.between(*poses)
        return ground_frame(draft.trainer.views.keyframes())

    def _refuse_strangers(self, scene: Draft) -> None:
        """A clip that was added to a finished scan must join its scene."""
        spans, indices = self._sequence.spans, np.array(list(scene.trajectory))
        added = {clip: spans[clip.number] for clip in self._clips if self._run.was.finished and not clip.read}
        strangers = [
            clip
            for clip, span in added.items()
            if not np.any((indices >= span.first) & (indices < span.first + span.length))
        ]
        for clip in strangers:
            if added[clip].unread > added[clip].seen:
                raise UserError("The box had time for too few frames to place this walk. Finish the scan to use all.")
            self._folder.footage.forget(clip)
        if strangers:
            raise Rejection(
                f"{strangers[0].name} was not added: no part of it matches the scan. "
                "Start where the scan has been, and look the same way."
            )


class _AllBut:
    def __init__(self, indices: Container[int]) -> None:
        self._indices = indices

    def __contains__(self, index: object) -> bool:
        return index not in self._indices


def _in_common(draft: Draft, segment: Segment) -> list[int]:
    return sorted(draft.trajectory.keys() & segment.trajectory.keys())
