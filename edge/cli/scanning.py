"""Commands that make or improve a scan from files."""

import signal
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..settings import Settings
from .options import with_settings

if TYPE_CHECKING:
    from ..store.folder import ScanFolder

app = typer.Typer()
_INTERRUPTED_EXIT = 130
_Inputs = Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Videos, or folders or zips of photos.")]
_Scan = Annotated[Path, typer.Argument(metavar="DIR", help="A scan folder.")]


@app.command()
@with_settings
def reconstruct(
    sources: _Inputs,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The scan folder to make.")],
    settings: Settings,
    realtime: Annotated[bool, typer.Option("--realtime", help="Feed a video at its own rate, as if live.")] = False,
) -> None:
    """Make a scene from videos or photos of one place."""
    from ..scanning.adding import add_files, check_inputs
    from ..scanning.resources import prepare
    from ..store.folder import ScanFolder
    from .progress import terminal_progress

    check_inputs(sources, realtime)
    ScanFolder(out).check_vacant()
    with terminal_progress() as listener:
        resources = prepare(settings, listener)
        folder = ScanFolder.create(out, resources.settings)
        add_files(folder, sources, resources, listener, stop=_stop_on_signals(), realtime=realtime)
    _close(folder)


@app.command()
@with_settings
def add(scan: _Scan, sources: _Inputs, settings: Settings) -> None:
    """Add more footage of the same place to a scan."""
    from ..scanning.adding import add_files, check_inputs
    from ..scanning.resources import prepare
    from ..store.folder import ScanFolder
    from .progress import terminal_progress

    folder = ScanFolder.open(scan)
    check_inputs(sources)
    with terminal_progress() as listener:
        add_files(folder, sources, prepare(settings, listener), listener, stop=_stop_on_signals())
    _close(folder)


@app.command()
@with_settings
def refine(scan: _Scan, settings: Settings) -> None:
    """Finish an interrupted scan, or improve a finished one, from all of its footage."""
    from ..scanning import refining
    from ..scanning.run import prepare_for
    from ..store.folder import ScanFolder
    from .progress import terminal_progress

    folder = ScanFolder.open(scan)
    with terminal_progress() as listener:
        refining.refine(folder, prepare_for(folder, settings, listener), listener, stop=_stop_on_signals())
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
