"""`serve` and `view`: a box and a site, from start to Ctrl-C."""

import asyncio
import contextlib
import logging
import os
import shutil
import signal
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Coroutine, Iterator
from pathlib import Path

from ...capture.errors import UserError
from ..store.access import PRIVATE_FOLDER, locked
from ..store.folder import ScanFolder
from . import limits
from .access.credentials import Credentials, new_token
from .access.invitation import invite, show_link
from .access.listening import OwnCertificate, Site
from .box import Box, Terminal
from .library import Library, OneFile, OneScan
from .worker.messages import Setup

logger = logging.getLogger(__name__)


def run_until_stopped(main: Coroutine[object, object, None]) -> bool:
    """Ctrl-C or SIGTERM cancels `main`, which may then clean up. Returns whether it ended by itself."""

    async def stoppable() -> None:
        task = asyncio.create_task(main)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        await task

    try:
        asyncio.run(stoppable())
    except asyncio.CancelledError:
        return False
    return True


async def serve(
    data: Path, host: str, port: int, token: str | None, own: OwnCertificate | None, setup: Setup, terminal: Terminal
) -> None:
    with _claimed(data) as scratch:
        credentials = Credentials(data)
        site = Site(host, port, token or credentials.token(), credentials, own)
        async with contextlib.aclosing(Box(Library(data, scratch), setup, terminal)) as box:
            await box.warm_up()
            await box.resume()
            async with site.serving(box):
                await _keep_inviting(site, credentials, data)


async def view(source: Path, host: str, port: int, setup: Setup, terminal: Terminal) -> None:
    if not source.exists():
        raise UserError(f"{source} does not exist.")
    with tempfile.TemporaryDirectory(prefix="walksplat-") as temporary:
        scratch = Path(temporary)
        library = OneScan(ScanFolder.open(source).path, scratch) if source.is_dir() else OneFile(source, scratch)
        site = Site(host, port, new_token(), Credentials(scratch))
        async with site.serving(Box(library, setup, terminal)):
            open_viewer(site)
            print("Press Ctrl-C to stop.", flush=True)
            await asyncio.Event().wait()


def open_viewer(site: Site) -> None:
    """This token opens one scan, and dies with the process, so it may be printed anywhere."""
    link = f"{site.link}&scan={OneScan.ID}"
    show_link(link)
    # With no display, `webbrowser` would hand the terminal to lynx.
    if sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()


async def _keep_inviting(site: Site, credentials: Credentials, data: Path) -> None:
    link, trouble = None, None
    while True:
        try:
            await asyncio.to_thread(site.refresh)
            if site.link != link:
                try:
                    credentials.save_link(link := site.link)
                finally:  # even on a full disk, so that scans can be deleted from the phone
                    invite(site.link, data)
        except (UserError, OSError) as error:
            if str(error) != trouble:
                logger.warning(trouble := str(error))
        await asyncio.sleep(limits.ADDRESS_CHECK_SECONDS)


@contextlib.contextmanager
def _claimed(data: Path) -> Iterator[Path]:
    """Makes this the data folder's only server. Yields a scratch folder in it, free of what a crash left behind."""
    data.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
    scratch = data / ".scratch"
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locked(data / ".server.lock", wait=False))
        except BlockingIOError:
            raise UserError(f"Another walksplat serves {data}. `walksplat invite` shows its QR code.") from None
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(PRIVATE_FOLDER, exist_ok=True)
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        yield scratch
