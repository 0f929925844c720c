"""One turn of work on a scan: what it runs on, who listens, and what it has to record at its end."""

import threading
from dataclasses import dataclass, field, replace
from typing import Self

from ...capture.errors import UserError
from ..events import Listener
from ..settings import Settings
from ..store.folder import ScanFolder
from ..store.record import Clip, ScanRecord
from .lifecycle import renewed
from .previews import Previewer
from .resources import NO_MODEL, WITHOUT_NET, Resources, prepare


@dataclass(frozen=True)
class Run:
    folder: ScanFolder
    was: ScanRecord
    had_results: bool
    resources: Resources
    listener: Listener
    previewer: Previewer
    stop: threading.Event
    live: bool  # someone is waiting: a slow box takes fewer steps, not longer
    timings: dict[str, float]
    notes: list[str] = field(default_factory=list)  # warnings about its footage
    clips: list[Clip] = field(default_factory=list)  # that it is through with

    @property
    def live_size(self) -> int:
        """The long side of frames as they arrive. Without footage to enlarge them from, it is the final one."""
        return self.resources.live_size if self.was.clips else self.resources.max_size

    @classmethod
    def of(
        cls,
        folder: ScanFolder,
        resources: Resources,
        listener: Listener,
        previews: bool,
        stop: threading.Event | None,
        live: bool,
    ) -> Self:
        was, resources = folder.record(), _suited(resources, folder)
        previewer, timings = Previewer(listener, previews), {"prepare": resources.seconds}
        return cls(
            folder, was, folder.has_results, resources, listener, previewer, stop or threading.Event(), live, timings
        )


def prepare_for(folder: ScanFolder, settings: Settings, listener: Listener) -> Resources:
    """What refining a scan takes. The depth net is fetched only if it may be of use."""
    return prepare(settings if _may_seed(folder) else replace(settings, depth_model=NO_MODEL), listener)


def _may_seed(folder: ScanFolder) -> bool:
    """Whether work on a scan may meet new ground, which is all that the depth net is for."""
    record = folder.record()
    return not folder.has_results or record.awaits_reading or record.counts.unread > 0 or record.counts.segments > 1


def _suited(resources: Resources, folder: ScanFolder) -> Resources:
    """Keeps what a scan was made with, where that cannot change or the user has not asked it to."""
    asked, was = resources.asked, folder.record()
    if asked.holdout not in (None, was.settings.holdout):
        raise UserError("--holdout cannot change once a scan is made: its keyframes are chosen.")
    max_size = asked.max_size or was.settings.max_size
    if max_size and was.finished and was.awaits_reading:  # more footage never costs a scan its detail
        max_size = max(max_size, was.settings.max_size or 0)
    max_splats = asked.max_splats or max(resources.max_splats, was.counts.splats)
    asked = replace(asked, holdout=was.settings.holdout, max_size=max_size, max_splats=max_splats)
    if _may_seed(folder):
        return replace(resources, asked=asked)
    warnings = renewed(resources.warnings, (WITHOUT_NET,), [line for line in was.warnings if WITHOUT_NET in line])
    asked = replace(asked, depth_model=was.settings.depth_model)
    return replace(resources, asked=asked, depth_model=was.depth_model or resources.depth_model, warnings=warnings)
