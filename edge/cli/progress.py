"""A scan's progress and summary in the terminal."""

import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from ...capture.keyframe import Advice
from ..events import Event, Finishing, Listener, Notice, Preparing, Tracking
from ..store.folder import ScanFolder
from ..store.record import ClipKind, State

_LOG_SECONDS = 5  # between lines, where there is no terminal to redraw


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def _describe(event: Tracking | Finishing) -> str:
    if isinstance(event, Finishing):
        left = "" if event.seconds_left is None else f", {event.seconds_left:.0f} s left"
        return f"Finishing: {event.splats:,} splats{left}"
    advice = "" if event.advice is Advice.NONE else f" ({event.advice.replace('_', ' ')})"
    return f"Scanning: {event.posed} of {event.frames} frames posed, {event.splats:,} splats{advice}"


@contextmanager
def terminal_progress(total_frames: int | None = None) -> Iterator[Listener]:
    console, due = _console(), 0.0
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn(20), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=None)

        def listen(event: Event) -> None:
            nonlocal due
            if isinstance(event, Notice):
                console.print(event.text)
            elif isinstance(event, Preparing):
                bar.update(task, description=event.task)
                if bar.disable:
                    console.print(event.task)
            elif isinstance(event, Tracking | Finishing):
                done, total = (
                    (event.frames, event.expected or total_frames)
                    if isinstance(event, Tracking)
                    else (event.fraction, 1)
                )
                bar.update(task, description=_describe(event), completed=done, total=total)
                if bar.disable and time.monotonic() > due:
                    due = time.monotonic() + _LOG_SECONDS
                    console.print(_describe(event))

        yield listen


def print_summary(folder: ScanFolder) -> None:
    record, console = folder.record(), _console()
    counts, quoted = record.counts, shlex.quote(str(folder.path))
    if record.state is State.DONE:
        is_partial = counts.unread > 0 or counts.segments > 1
        console.print(
            f"Done{', in part' if is_partial else ''}: {counts.splats:,} splats from {counts.keyframes} keyframes; "
            f"{counts.posed} of {counts.frames} frames posed.",
            style="bold yellow" if is_partial else "bold green",
        )
        for label, path in (
            ("Scene", folder.scene_path),
            ("Compressed", folder.scene_path.with_suffix(".spz")),
            ("Picture", folder.thumbnail_path),
        ):
            if path.exists():
                console.print(f"  {label:<11} {path}  ({path.stat().st_size / 1e6:.1f} MB)")
        console.print(f"  {'To look':<11} walksplat view {quoted}")
    elif record.state is State.INTERRUPTED:
        has_files = any(clip.kind is ClipKind.FILE for clip in record.clips)
        condition = " while the input stays where it is" if has_files else ""
        console.print(f"Interrupted. Nothing is lost{condition}. To finish: walksplat refine {quoted}", style="yellow")
    for warning in record.warnings:
        console.print(f"  {'Note':<11} {warning}", style="yellow")
