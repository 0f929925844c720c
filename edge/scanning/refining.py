"""Makes the most of what a scan folder holds: reads the footage that is unread, joins segments, and fits."""

import math
import threading

from ...capture.errors import UserError
from ...capture.sources.files.inputs import Input
from ...export.orientation import ground_frame
from ..events import Finishing, Listener, Notice
from ..store.folder import ScanFolder
from ..store.record import Clip, ScanRecord, State
from ..store.scan import Scan, Segment, Span
from .caveats import WITHOUT_CLIP
from .finishing import Draft, finish
from .lifecycle import Rejection, picture_reader, running
from .pipeline import Pipeline
from .resources import Resources
from .run import Run

_MOSTLY_READ = 0.9  # a map that was made from less of a clip is worth making again


def refine(
    folder: ScanFolder,
    resources: Resources,
    listener: Listener,
    *,
    previews: bool = False,
    stop: threading.Event | None = None,
    realtime: bool = False,
    max_frames: float = math.inf,
) -> ScanRecord:
    """Makes a new scan's scene, finishes an interrupted scan, takes in added clips, or improves a finished scan."""
    run = Run.of(folder, resources, listener, previews, stop, realtime)
    with running(folder, State.FINISHING):
        earlier = folder.load(images=False)
        sources = _sources(run, earlier, max_frames)
        afresh = _is_better_afresh(earlier, sources, run.had_results)
        if not afresh:
            sources = {clip: source for clip, source in sources.items() if _has_more(earlier, clip)}
        if sources or len(earlier.segments) > 1:
            counts = [source.count or math.nan for source in sources.values()]
            expected = sum(counts) - (0 if afresh else sum(_posed(earlier, clip) for clip in sources))
            with Pipeline(run, earlier, not afresh, int(expected) if expected > 0 else None) as pipeline:
                for clip, source in sources.items():
                    if not run.stop.is_set():
                        pipeline.read(clip, source, realtime, max_frames)
                pipeline.finish()
        else:
            _fit_again(run, earlier)
    return folder.record()


def _sources(run: Run, earlier: Scan, max_frames: float) -> dict[Clip, Input]:
    """The clips that can be read. The scan says which of the others it does without."""
    folder, sources, faults = run.folder, {}, []
    for clip in run.was.clips:
        try:
            sources[clip] = folder.footage.open(clip, run.live_size)
        except UserError as error:
            faults.append(error)
            run.clips.append(clip)
            if not clip.dropped or earlier.spans.get(clip.number, Span()).unread:
                run.notes.append(f"{error} {WITHOUT_CLIP}")
                run.listener(Notice(run.notes[-1]))
    if not (sources or earlier.segments):
        raise faults[0] if faults else UserError(f"{folder.path} holds no keyframe, so there is nothing to fit.")
    for clip, source in sources.items():
        if not clip.read and (source.count or 0) > max_frames:
            folder.footage.forget(clip)
            raise Rejection(f"The video has {source.count:,} frames, and the limit is {max_frames:,}. Trim it.")
    return sources


def _is_better_afresh(earlier: Scan, sources: dict[Clip, Input], has_results: bool) -> bool:
    """Whether all the footage is there, and the scan has no map from it, or one that missed much of it."""
    if not earlier.segments:
        return True
    is_poor = not has_results or any(span.seen < _MOSTLY_READ * span.frames for span in earlier.spans.values())
    return is_poor and earlier.spans.keys() <= {clip.number for clip in sources}


def _has_more(earlier: Scan, clip: Clip) -> bool:
    span = earlier.spans.get(clip.number)
    return span is None or not clip.read or _posed(earlier, clip) < span.frames


def _posed(earlier: Scan, clip: Clip) -> int:
    if (span := earlier.spans.get(clip.number)) is None:
        return 0
    return sum(0 <= index - span.first < span.length for segment in earlier.segments for index in segment.trajectory)


def _fit_again(run: Run, earlier: Scan) -> None:
    run.listener(Finishing(0.0, None, run.was.counts.splats))
    (segment,) = earlier.segments
    draft = _draft(run, segment, earlier.rough_poses)
    if not run.stop.is_set():  # a draft that lacks keyframes must not take the journal's place
        if not run.had_results:
            draft.transform(ground_frame(segment.keyframes))
        finish(run, [draft], earlier.spans, run.folder.load_map())


def _draft(run: Run, segment: Segment, rough_poses: bool) -> Draft:
    trainer = run.resources.trainer(picture_reader(run.folder))
    if segment.gaussians is not None:
        trainer.resume(segment.keyframes, segment.gaussians)
        return Draft(trainer, segment.trajectory, frozenset(trainer.views.keys()))
    for keyframe in segment.keyframes:
        if run.stop.is_set():
            break
        trainer.add(keyframe, run.resources.net)
        run.listener(Finishing(0.0, None, len(trainer.population)))
    return Draft(trainer, segment.trajectory, rough_poses=rough_poses)
