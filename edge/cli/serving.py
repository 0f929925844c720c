"""The commands that run a server, or talk to one: serve, invite, send, demo and view."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ...capture.errors import UserError
from ..server import limits
from ..settings import Settings
from .options import with_settings

if TYPE_CHECKING:
    from ..server.box import Terminal

app = typer.Typer()

_DEFAULT_DATA = Path("~/walksplat-scans")
_MEGA = 1e6
_INTERRUPTED_STATUS = 130

_Data = Annotated[
    Path, Option(metavar="DIR", envvar="WALKSPLAT_DATA", help="The server's scans, token and certificate.")
]
_Host = Annotated[str, Option(metavar="H", help="0.0.0.0 is the LAN, over HTTPS. 127.0.0.1 is plain HTTP.")]
_Port = Annotated[int, Option(min=0, max=65535, metavar="P", help="0 picks a free one.")]
_Token = Annotated[
    str | None,
    Option(metavar="T", envvar="WALKSPLAT_TOKEN", help="The server's secret.", show_default="kept in --data"),
]


@app.command()
@with_settings
def serve(
    settings: Settings,
    host: _Host = "0.0.0.0",
    port: _Port = 8443,
    data: _Data = _DEFAULT_DATA,
    token: _Token = None,
    cert: Annotated[Path | None, Option(metavar="PEM", help="Your own certificate chain.")] = None,
    key: Annotated[Path | None, Option(metavar="PEM", help="Its key, unless that is in the same file.")] = None,
    video_mbps: Annotated[
        float, Option(min=0.5, max=30, metavar="N", help="The bitrate that phones start at. Lower it on weak Wi-Fi.")
    ] = limits.VIDEO_BITRATE / _MEGA,
    preview_mbps: Annotated[
        float, Option(min=0.1, max=200, metavar="N", help="The bitrate of the live preview.")
    ] = limits.PREVIEW_BITRATE / _MEGA,
) -> None:
    """Run the box. Scan the QR code with a phone, and walk."""
    from ..server import serving
    from ..server.access.credentials import checked_token
    from ..server.access.listening import OwnCertificate
    from ..server.worker.messages import Setup

    if key and not cert:
        raise UserError("--key needs --cert.")
    own = OwnCertificate(cert, key) if cert else None
    token = None if token is None else checked_token(token)
    setup = Setup(settings, video_mbps * _MEGA, preview_mbps * _MEGA)
    serving.run_until_stopped(serving.serve(data.expanduser(), host, port, token, own, setup, _terminal()))


@app.command()
def invite(data: _Data = _DEFAULT_DATA) -> None:
    """Show the QR code and link of a server that runs as a service."""
    from ..server.access.credentials import Credentials
    from ..server.access.invitation import show_link

    link = Credentials(data.expanduser()).link()
    if not link:
        raise UserError(f"No server has used {data}. Start `walksplat serve`, or name its folder with --data.")
    show_link(link)


@app.command()
def send(
    video: Annotated[Path, Argument(help="Played at its own frame rate.")],
    url: Annotated[str, Argument(help="The server's root, or the whole link that `serve` prints.")],
    token: _Token = None,
    data: _Data = _DEFAULT_DATA,
    wait: Annotated[bool, Option(help="Stay until the box has finished the scene.")] = True,
) -> None:
    """Act as the phone: send a video to a box over WebRTC."""
    from ..client import sender
    from ..client.connection import connect
    from ..server.serving import run_until_stopped
    from .progress import terminal_progress

    async def run() -> None:
        total_frames = sender.count_frames(video)
        async with connect(url, token, data.expanduser()) as box:
            with terminal_progress(total_frames) as listener:
                show = sender.showing(listener)
                scan_id = await sender.send(video, box, show)
                scan = await sender.follow(box, scan_id, show) if wait else None
        print(sender.outcome(scan) if scan else f"The box is finishing scan {scan_id}.")

    if not run_until_stopped(run()):
        raise typer.Exit(_INTERRUPTED_STATUS)


@app.command()
@with_settings
def demo(
    settings: Settings,
    video: Annotated[Path | None, Argument(help="By default, a generated walk round a courtyard.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The scan folder.", show_default="walksplat-demo")] = None,
    exit_when_done: Annotated[
        bool, Option("--exit", help="Open no viewer, and end once the scene is written.")
    ] = False,
) -> None:
    """Send a walkaround through real WebRTC to a box on this machine, and watch the scene grow."""
    from .. import demo
    from ..server.serving import run_until_stopped
    from ..server.worker.messages import Setup

    running = demo.demo(video, out or demo.vacant_folder(), Setup(settings), _terminal(), not exit_when_done)
    if not run_until_stopped(running):
        raise typer.Exit(_INTERRUPTED_STATUS)


@app.command()
def view(
    source: Annotated[Path, Argument(help="A scan folder, or a splat file.")],
    host: _Host = "127.0.0.1",
    port: _Port = 0,
) -> None:
    """Open a scan or a splat file in the viewer."""
    from ..server import serving
    from ..server.worker.messages import Setup

    serving.run_until_stopped(serving.view(source, host, port, Setup(Settings()), _terminal()))


def _terminal() -> "Terminal":
    from ..server.box import Terminal
    from .progress import print_summary, terminal_progress

    def report_problem(folder: Path, problem: str) -> None:
        print(f"{folder}: {problem}", file=sys.stderr, flush=True)

    return Terminal(terminal_progress, print_summary, report_problem)
