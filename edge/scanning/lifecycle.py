"""Keeps scan.json true while a scan is worked on, however the work ends."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ...capture.errors import UserError
from ...models.fitting.views import ReadPicture
from ..store.folder import ScanFolder
from ..store.record import State
from .resources import WITHOUT_GPU, WITHOUT_NET, Resources


@contextmanager
def running(folder: ScanFolder, state: State) -> Iterator[None]:
    """Makes the caller the scan's writer. If the block ends early, the scan says why, and if it can be finished."""
    was, problem = folder.record(), None
    with folder.writing():
        folder.update(state=state, problem=None)
        try:
            yield
        except BaseException as error:
            problem = str(error) if isinstance(error, UserError | OSError) else repr(error)
            raise
        finally:
            with suppress(OSError):  # on a full disk; the scan then reads as interrupted by itself
                if folder.record().state.running:
                    kept = State.INTERRUPTED if folder.has_keyframes else State.FAILED
                    folder.update(state=State.DONE if was.state is State.DONE else kept, problem=problem)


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
