"""A walkaround through real WebRTC on loopback, with no phone."""

import asyncio
import contextlib
import functools
import itertools
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from .client import sender
from .client.connection import connect
from .events import Preparing
from .server.access.credentials import new_token
from .server.access.listening import Site
from .server.access.network import LOOPBACK
from .server.box import Box, Terminal
from .server.library import OneScan
from .server.serving import open_viewer
from .server.worker.child import call
from .server.worker.messages import Setup
from .store.folder import ScanFolder

_DEFAULT_FOLDER = "walksplat-demo"


def vacant_folder() -> Path:
    numbered = (Path(f"{_DEFAULT_FOLDER}-{number}") for number in itertools.count(2))
    return next(path for path in itertools.chain([Path(_DEFAULT_FOLDER)], numbered) if not path.exists())


async def demo(video: Path | None, out: Path, setup: Setup, terminal: Terminal, keep_viewing: bool) -> None:
    ScanFolder(out).check_vacant()
    if video:
        sender.count_frames(video)
    terminal = replace(terminal, problem=lambda folder, problem: None)  # it is raised below
    site = Site(LOOPBACK, 0, new_token())
    with tempfile.TemporaryDirectory(prefix="walksplat-") as temporary:
        scratch = Path(temporary)
        async with contextlib.aclosing(Box(OneScan(out, scratch, vacant=True), setup, terminal)) as box:
            video = await _prepare(box, video, scratch, terminal)
            async with site.serving(box), connect(site.link, None) as session:
                scan_id = await sender.send(video, session, _opening_viewer(site) if keep_viewing else lambda _: None)
                sender.outcome(await sender.follow(session, scan_id, lambda _: None))
                if keep_viewing:
                    print("The viewer stays open until you press Ctrl-C.", flush=True)
                    with contextlib.suppress(asyncio.CancelledError):
                        await asyncio.Event().wait()


async def _prepare(box: Box, video: Path | None, scratch: Path, terminal: Terminal) -> Path:
    """Warms the box up and, on another core, films the walk if there is no video."""
    with terminal.progress() as listener:
        if video:
            await box.worker.warm_up(listener)
            return video
        filming = asyncio.create_task(call(f"{__name__}:film_walk", scratch / "walk.mp4"))
        try:
            await box.worker.warm_up(listener)
            listener(Preparing("Filming a walk round a generated courtyard"))
            await filming
        finally:
            filming.cancel()
        return scratch / "walk.mp4"


def film_walk(path: Path) -> None:
    from ..capture.synthetic.walk import demo_walk

    demo_walk().write_video(path)


def _opening_viewer(site: Site) -> Callable[[sender.Scan], None]:
    """Opens the viewer once, as soon as there is a scan for it to show."""
    opening = functools.cache(lambda: open_viewer(site))
    return lambda _: opening()
