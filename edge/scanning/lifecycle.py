"""Keeps scan.json true while a scan is worked on, however the work ends."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ...capture.errors import UserError
from ...models.fitting.views import ReadPicture
from ..store.folder import ScanFolder
from ..store.record import State
from .resources import WITHOUT_GPU, WITHOUT_NET, Resources


class Rejection(UserError):
    """A clip was turned away, and has been taken out of the scan."""


@contextmanager
def running(folder: ScanFolder, state: State) -> Iterator[None]:
    """Makes the caller the scan's writer. If the block ends early, the scan says why, and if it can be finished."""
    problem, is_hopeless = None, False
    with folder.writing():
        folder.update(state=state, problem=None)
        try:
            yield
        except BaseException as error:
            problem = str(error) if isinstance(error, UserError | OSError) else repr(error)
            is_hopeless = isinstance(error, UserError)
            if isinstance(error, Rejection) and folder.has_results:
                problem = None
            raise
        finally:
            with suppress(OSError):  # on a full disk; the scan then reads as interrupted by itself
                if (record := folder.record()).state.running:
                    can_go_on = folder.has_keyframes or (record.awaits_reading and not is_hopeless)
                    ended = State.DONE if record.finished else State.INTERRUPTED if can_go_on else State.FAILED
                    folder.amend(lambda record: record.changed(state=ended, problem=problem))


def note_resources(folder: ScanFolder, resources: Resources) -> None:
    """Records what the scene is made with, in place of what an earlier run used and warned of."""
    warnings = renewed(folder.record().warnings, (WITHOUT_GPU, WITHOUT_NET), resources.warnings)
    folder.update(
        settings=resources.settings,
        device=resources.hardware.name,
        depth_model=resources.depth_model,
        warnings=warnings,
    )


def renewed(warnings: list[str], marks: tuple[str, ...], fresh: list[str]) -> list[str]:
    """The fresh warnings take the place of those that hold one of the marks."""
    return [warning for warning in warnings if not any(mark in warning for mark in marks)] + fresh


@contextmanager
def timed(timings: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    timings[stage] = timings.get(stage, 0.0) + time.perf_counter() - start


def picture_reader(folder: ScanFolder) -> ReadPicture:
    return lambda keyframe: folder.with_picture(keyframe).frame.image
