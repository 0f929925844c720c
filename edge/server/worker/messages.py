"""What the server and its worker say to each other.

To the worker: a Setup, and then tasks. A Live task is followed by its frames, and by a NoMoreFrames.
From the worker: Ready, or Ended if it cannot start. Then, for each task: Began, events, stream bytes, and Ended.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from ...settings import Settings
from ...store.record import Clip
from .. import limits


@dataclass(frozen=True)
class Setup:
    settings: Settings
    video_bitrate: float = limits.VIDEO_BITRATE
    preview_bitrate: float = limits.PREVIEW_BITRATE


@dataclass(frozen=True)
class Ready:
    live_size: int  # the long side of the frames that it wants
    max_size: int  # and of the pictures that it fits at the end, from their recording


@dataclass(frozen=True)
class Live:
    folder: Path
    clip: Clip  # that the frames are being recorded in


@dataclass(frozen=True)
class Refine:
    """Works through the footage that the scan holds."""

    folder: Path


Task: TypeAlias = Live | Refine


@dataclass(frozen=True)
class Began:
    """From now on, SIGUSR1 interrupts this task."""


@dataclass(frozen=True)
class NoMoreFrames:
    pass


@dataclass(frozen=True)
class Ended:
    problem: str | None = None
    stopped: bool = False  # by a signal, before it was done
