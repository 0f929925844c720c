"""Commands that make or improve a scan from files."""

import signal
import threading
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...capture.errors import UserError
from ..settings import Settings
from .options import with_settings

if TYPE_CHECKING:
    from ..store.folder import ScanFolder

app = typer.Typer()
_INTERRUPTED_EXIT = 130


@app.command()
@with_settings
def reconstruct(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A video, or a folder of photos.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The scan folder to make.")],
    settings: Settings,
    realtime: Annotated[bool, typer.Option("--realtime", help="Feed a video at its own rate, as if live.")] = False,
) -> None:
    """Make a scene from a video or photos."""
    from ...capture.sources.files.inputs import open_input
    from ..scanning import pipeline
    from ..scanning.resources import prepare
    from ..store.folder import ScanFolder
    from .progress import terminal_progress

    # Mistakes are named before anything slow begins, and before any file is made.
    glance = open_input(source, 96)
    if realtime and not glance.is_video:
        raise UserError(f"--realtime needs a video, and {source} is a folder of photos.")
    ScanFolder(out).check_vacant()
    with terminal_progress(glance.count) as listener:
        resources = prepare(settings, listener)
        folder, frames = ScanFolder.create(out, resources.settings), open_input(source, resources.max_size)
        pipeline.reconstruct(frames, folder, resources, listener, realtime=realtime, stop=_stop_on_signals())
    _close(folder)


@app.command()
@with_settings
def refine(scan: Annotated[Path, typer.Argument(metavar="DIR", help="A scan folder.")], settings: Settings) -> None:
    """Finish an interrupted scan, or improve a finished one."""
    from ..scanning import refining
    from ..scanning.resources import NO_MODEL, prepare
    from ..store.folder import ScanFolder
    from .progress import terminal_progress

    folder = ScanFolder.open(scan)
    if folder.has_results:  # it is seeded already, so the net need not be fetched
        settings = replace(settings, depth_model=NO_MODEL)
    with terminal_progress() as listener:
        refining.refine(folder, prepare(settings, listener), listener, stop=_stop_on_signals())
    _close(folder)


def _stop_on_signals() -> threading.Event:
    """The first Ctrl-C saves what there is, and a second ends at once."""
    stop = threading.Event()

    def handle(number: int, _: object) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    signal.signal(signal.SIGINT, handle)
    signal.signal(signal.SIGTERM, handle)
    return stop


def _close(folder: "ScanFolder") -> None:
    from ..store.record import State
    from .progress import print_summary

    print_summary(folder)
    if folder.record().state is not State.DONE:
        raise typer.Exit(_INTERRUPTED_EXIT)
