"""Puts a live walk's frames on one clock and in one order, across connections and network cuts. It does no I/O.

A sender that `fills_gaps` holds pictures of what did not get through, and sends them another way. Video that follows a
gap waits for those, so the tracker never has to leap.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from .encoded import Encoded

_GAP_SECONDS = 0.5
_PATIENCE_SECONDS = 20.0  # without a held frame; the video then goes on, and the gap stays
_USUAL_STEP_SECONDS = 1 / 30
_LEAST_HELD_STEP_SECONDS = 0.05
_CLOCK_SLACK_SECONDS = 60.0  # a sender's clock that runs further ahead of ours has jumped


class Timeline:
    """Times are in seconds: `now` by any steady clock, and frames' from the walk's first."""

    def __init__(self, take: Callable[[int | None, Encoded], None]) -> None:
        """`take` gets every frame in order, with its index, or with None if it is only to be decoded."""
        self.fills_gaps = False
        self.count = 0
        self.reached = -math.inf  # the time of the last frame with an index
        self._take = take
        self._waiting: deque[Encoded] = deque()
        self._waited_from = 0.0
        self._origin: float | None = None  # the walk began then, judging by the least delayed frame
        self._video_seconds = 0.0
        self._sender_seconds: float | None = None  # of the last frame, by its connection's own clock

    def clock(self, now: float) -> float | None:
        """The time that a frame would have if it came now."""
        return None if self._origin is None else now - self._origin

    def change_connection(self) -> None:
        self._sender_seconds = None

    def add_video(self, frame: Encoded, now: float) -> None:
        """Takes a frame that is timed by its connection's own clock."""
        if not self._waiting:
            self._waited_from = now
        self._waiting.append(replace(frame, seconds=self._timed(frame.seconds, now)))
        self._release(math.inf if now - self._waited_from > _PATIENCE_SECONDS else -math.inf)

    def add_held(self, frame: Encoded, now: float) -> bool:
        """Takes a frame that is timed by `clock`, if nothing else shows that moment. Oldest first."""
        if (clock := self.clock(now)) is None or frame.seconds > clock + _GAP_SECONDS:
            return False
        self._waited_from = now
        self._release(frame.seconds + _LEAST_HELD_STEP_SECONDS)
        if wanted := frame.seconds >= max(0, self.reached + _LEAST_HELD_STEP_SECONDS):
            self._number(frame)
        return wanted

    def close(self) -> None:
        self._release(math.inf)

    def _timed(self, sender_seconds: float, now: float) -> float:
        if self._origin is None:
            self._origin = now
        else:
            pause = now - self._origin - self._video_seconds
            step = pause if self._sender_seconds is None else sender_seconds - self._sender_seconds
            self._video_seconds += step if 0 < step < pause + _CLOCK_SLACK_SECONDS else _USUAL_STEP_SECONDS
            self._origin = min(self._origin, now - self._video_seconds)
        self._sender_seconds = sender_seconds
        return self._video_seconds

    def _release(self, until: float) -> None:
        """Passes on the video up to that time, and what follows it without a gap."""
        flowing = len(self._waiting) == 1  # more than one wait at a gap, which stays open until it is quite full
        while self._waiting:
            frame = self._waiting[0]
            after_gap = self.fills_gaps and self.count and frame.seconds > self.reached + _GAP_SECONDS
            if not (frame.seconds <= until or frame.hidden or not self.fills_gaps or (flowing and not after_gap)):
                return
            flowing = True
            self._number(self._waiting.popleft())

    def _number(self, frame: Encoded) -> None:
        if frame.hidden or frame.seconds <= self.reached:
            self._take(None, frame)
        else:
            self._take(self.count, frame)
            self.count, self.reached = self.count + 1, frame.seconds
