"""Finishes an interrupted scan, or improves a finished one."""

import threading
from dataclasses import replace

from ...capture.errors import UserError
from ..events import Finishing, Listener
from ..store.folder import ScanFolder
from ..store.record import ScanRecord, State
from ..store.scan import Segment
from .finishing import Draft, Finisher
from .lifecycle import picture_reader, renewed, running
from .previews import Previewer
from .resources import WITHOUT_NET, Resources


def refine(
    folder: ScanFolder,
    resources: Resources,
    listener: Listener,
    *,
    previews: bool = False,
    stop: threading.Event | None = None,
) -> ScanRecord:
    was, seeded, stop = folder.record(), folder.has_results, stop or threading.Event()
    resources = _suited(resources, was, seeded)
    start = resources.recipe.schedule.resume_from if was.state is State.DONE else 0.0
    finisher = Finisher(resources, listener, Previewer(listener, previews), stop, start=start)
    with running(folder, State.FINISHING):
        listener(Finishing(0.0, None, was.counts.splats))
        drafts = [_draft(folder, segment, finisher) for segment in folder.load(images=False).segments]
        if not drafts:
            raise UserError(f"{folder.path} holds no keyframe, so there is nothing to fit.")
        if not stop.is_set():  # drafts that lack keyframes must not take the journal's place
            for draft in [] if seeded else drafts:
                draft.stand_upright()
            finisher.save(folder, drafts, dict(was.timings))
    return folder.record()


def _suited(resources: Resources, was: ScanRecord, seeded: bool) -> Resources:
    """Keeps what a scan was made with, where that cannot change or the user has not asked it to."""
    asked = resources.asked
    if asked.holdout not in (None, was.settings.holdout):
        raise UserError("--holdout cannot change once a scan is made: its keyframes are chosen.")
    max_splats = asked.max_splats or max(resources.max_splats, was.counts.splats)
    asked = replace(asked, holdout=was.settings.holdout, max_size=was.settings.max_size, max_splats=max_splats)
    if not seeded:
        return replace(resources, asked=asked)
    # The net serves only to seed.
    warnings = renewed(resources.warnings, (WITHOUT_NET,), [line for line in was.warnings if WITHOUT_NET in line])
    asked = replace(asked, depth_model=was.settings.depth_model)
    return replace(resources, asked=asked, depth_model=was.depth_model or resources.depth_model, warnings=warnings)


def _draft(folder: ScanFolder, segment: Segment, finisher: Finisher) -> Draft:
    trainer = finisher.resources.trainer(picture_reader(folder))
    if segment.gaussians is not None:
        trainer.resume(segment.keyframes, segment.gaussians)
    else:
        for keyframe in segment.keyframes:
            if finisher.stop.is_set():
                break
            trainer.add(keyframe, finisher.resources.net)
            finisher.listener(Finishing(0.0, None, len(trainer.population)))
    return Draft(trainer, segment.trajectory, rough_poses=segment.gaussians is None)
