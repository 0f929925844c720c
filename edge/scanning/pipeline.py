"""One online pipeline for live video, video files and photos: track, seed, fit, finish, save."""

import math
import threading
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, Self

from ...capture.errors import UserError
from ...capture.frame import Frame
from ...capture.keyframe import Advice, Solution, Tracked
from ...capture.sources.conform import Conformer
from ...capture.sources.files.inputs import Input
from ...capture.sources.live.pacing import paced
from ...capture.tracking.tracker import Tracker
from ...models.fitting.segments import SegmentTrainers
from ..events import Finishing, Listener, Tracking
from ..store import pictures
from ..store.folder import ScanFolder
from ..store.record import Counts, ScanRecord, State
from .finishing import Draft, Finisher
from .fitter_thread import FitterThread
from .lifecycle import note_resources, picture_reader, running, timed
from .previews import Previewer
from .resources import Resources

_WHY_NO_SCENE = {
    Advice.TOO_DARK: "the pictures are too dark to track. Add light.",
    Advice.LOW_TEXTURE: "the pictures show too little texture to track. Keep edges and patterns in view.",
    Advice.SLOW_DOWN: "the pictures are too blurred, or too far apart, to track. Move more slowly.",
    Advice.LOST: "the pictures overlap too little to track. Take them closer together.",
}
_NEVER_MOVED = "the camera never moved sideways, so there is no depth to measure. Walk around the subject."


class Scanner:
    """Feed it frames, then finish it, inside a `with` block. It tracks on the caller's thread and fits on another."""

    def __init__(
        self,
        folder: ScanFolder,
        resources: Resources,
        listener: Listener,
        *,
        live: bool = False,
        previews: bool = False,
        stop: threading.Event | None = None,
    ) -> None:
        self._folder, self._resources, self._listener = folder, resources, listener
        self._stop, previewer = stop or threading.Event(), Previewer(listener, previews)
        self._finisher = Finisher(resources, listener, previewer, self._stop, live)
        self._conformer, self._tracker = Conformer(resources.max_size), Tracker(resources.tracking)
        self._segments = SegmentTrainers(partial(resources.trainer, picture_reader(folder)))
        self._seconds: dict[int, float] = {}
        self._advice: Counter[Advice] = Counter()
        self._keyframes: list[int] = []
        self._posed = 0
        self._timings = {"prepare": resources.seconds}

    def __enter__(self) -> Self:
        with ExitStack() as held:
            held.enter_context(running(self._folder, State.LIVE))
            note_resources(self._folder, self._resources)
            self._journal = held.enter_context(self._folder.journal())
            self._fitter = FitterThread(
                self._segments, self._resources.net, self._finisher.previewer, self._finisher.live
            )
            held.callback(self._fitter.close)
            held.callback(self._fitter.hurry)
            self._held = held.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._held.__exit__(*exception)

    def add(self, frame: Frame) -> Tracking | None:
        """None once the scan has been stopped."""
        if self._stop.is_set():
            return None
        held_out = frame.held_out or self._resources.settings.holds_out(frame.index)
        frame = replace(self._conformer.conform(frame), held_out=held_out)
        with timed(self._timings, "track"):
            tracked = self._tracker.track(frame)
        self._journal.add(frame, tracked)
        self._hand_on(tracked)
        return self._report(frame, tracked)

    def finish(self) -> ScanRecord:
        """Fits to the end and writes the scene. If the scan was stopped, it writes what there is."""
        if not self._seconds:
            raise UserError("No scene: no frame arrived.")
        self._folder.update(state=State.FINISHING, counts=Counts(frames=len(self._seconds)))
        self._listener(Finishing(0.0, None, self._splats()))
        with timed(self._timings, "adjust"):
            solution = self._tracker.finish()
        self._tracker = Tracker()  # the map's memory is the final fit's now
        self._journal.finish(solution)
        self._hand_on(solution.last)
        if self._stop.is_set():
            self._fitter.hurry()
        with timed(self._timings, "catch_up"):
            self._fitter.close()
        self._timings["seed_and_fit"] = self._fitter.seconds
        if not self._segments.trainers:
            raise UserError(f"No scene: {self._why_no_scene()}")
        drafts = self._drafts(solution)
        for draft in drafts:
            draft.stand_upright()
        self._journal.close()
        return self._finisher.save(self._folder, drafts, self._timings)

    def _hand_on(self, tracked: Tracked) -> None:
        """The journal has put the pictures on disk, where the fitter reads them, so its backlog takes no memory."""
        if tracked.keyframes or tracked.corrections:
            unread = pictures.unread(tracked.camera)
            keyframes = [replace(each, frame=replace(each.frame, image=unread)) for each in tracked.keyframes]
            self._keyframes += [keyframe.frame.index for keyframe in keyframes]
            self._fitter.put(replace(tracked, keyframes=keyframes))

    def _report(self, frame: Frame, tracked: Tracked) -> Tracking:
        self._seconds[frame.index] = frame.seconds
        self._advice[tracked.advice] += 1
        self._posed += tracked.placement is not None
        event = Tracking(
            frame=frame.index,
            frames=len(self._seconds),
            posed=self._posed,
            keyframes=len(self._keyframes),
            splats=self._splats(),
            camera=tracked.camera,
            world_from_camera=tracked.placement.world_from_camera if tracked.placement else None,
            advice=tracked.advice,
            last_keyframe=self._keyframes[-1] if self._keyframes else None,
        )
        self._listener(event)
        return event

    def _splats(self) -> int:
        return len(self._segments.current.population) if self._segments.current else 0

    def _why_no_scene(self) -> str:
        if len(self._seconds) == 1:
            return "there is only one frame, and depth takes several."
        advice = max(_WHY_NO_SCENE, key=lambda advice: self._advice[advice])
        return _WHY_NO_SCENE[advice] if 2 * self._advice[advice] >= len(self._seconds) else _NEVER_MOVED

    def _drafts(self, solution: Solution) -> list[Draft]:
        drafts = {segment: Draft(trainer, {}) for segment, trainer in self._segments.trainers.items()}
        for index, placement in sorted(solution.placements.items()):
            if placement.segment in drafts:
                drafts[placement.segment].trajectory[index] = self._seconds[index], placement.world_from_camera
        for draft in drafts.values():
            for keyframe in draft.trainer.views.keyframes():
                pixels, depths = solution.sparse_depths[keyframe.frame.index]
                draft.trainer.views.revise(replace(keyframe, sparse_pixels=pixels, sparse_depths=depths))
        return sorted(drafts.values(), key=lambda draft: -len(draft.trajectory))


def reconstruct(
    source: Input,
    folder: ScanFolder,
    resources: Resources,
    listener: Listener,
    *,
    realtime: bool = False,
    previews: bool = False,
    stop: threading.Event | None = None,
    max_frames: float = math.inf,
) -> ScanRecord:
    """Runs a video or a folder of photos through the pipeline."""
    if (source.count or 0) > max_frames:
        raise UserError(f"The video has {source.count:,} frames, and the limit is {max_frames:,}. Trim it.")
    warnings = []
    with Scanner(folder, resources, listener, live=realtime, previews=previews, stop=stop) as scanner:
        for frame in paced(source.frames(), resources.settings.holds_out) if realtime else source.frames():
            if frame.index >= max_frames:  # its header did not say
                warnings.append(f"The video was cut off at the limit of {max_frames:,} frames.")
            if warnings or scanner.add(frame) is None:
                break
        folder.update(warnings=folder.record().warnings + source.warnings + warnings)
        return scanner.finish()
