"""The fitter's thread, while frames still arrive."""

import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numba

from ...capture.keyframe import Tracked
from ...models.depth.net import DepthNet
from ...models.fitting.segments import SegmentTrainers
from .previews import Previewer

STEPS_PER_KEYFRAME = 2
_LIVE_STEPS = 4  # between looks for a new keyframe
_BACKLOG = 2000  # items hold no pictures, so this is some megabytes, and minutes of walking
_NET_BACKLOG = 3  # live, a fitter that is further behind than this does without the net
_POLL_SECONDS = 0.05


class FitterThread:
    """Offline it takes a set number of steps for each keyframe, so a run repeats. Live it takes all that it can."""

    def __init__(
        self, segments: SegmentTrainers, net: DepthNet | None, previewer: Previewer, live: bool, seeds_only: bool
    ) -> None:
        """`seeds_only` is for a finished scene, which the walk's coarse steps would blur."""
        self._seeds_only = seeds_only
        self.seconds = 0.0  # of its own thread's work
        self._segments, self._net, self._previewer, self._live = segments, net, previewer, live
        self._pending: queue.Queue[Tracked] = queue.Queue(_BACKLOG)
        self._closing, self._hurried = threading.Event(), threading.Event()
        self._thread = ThreadPoolExecutor(1, "fitter")
        self._running = self._thread.submit(self._run, numba.get_num_threads())

    def put(self, tracked: Tracked) -> None:
        """Raises what the thread died of, if it did."""
        while not self._running.done():
            with suppress(queue.Full):
                return self._pending.put(tracked, timeout=_POLL_SECONDS)
        return self._running.result()

    def hurry(self) -> None:
        """From now on it only seeds."""
        self._hurried.set()

    def close(self) -> None:
        """Waits until it has taken in all that was put."""
        self._closing.set()
        self._thread.shutdown()
        self._running.result()

    def _run(self, cores: int) -> None:
        while not (self._closing.is_set() and self._pending.empty()):
            numba.set_num_threads(cores if self._closing.is_set() else max(1, cores - 1))  # one is the tracker's
            steps = _LIVE_STEPS if self._live and not self._seeds_only else 0
            with suppress(queue.Empty):
                tracked = self._pending.get(block=not (steps and self._segments.current), timeout=_POLL_SECONDS)
                behind = self._hurried.is_set() or (self._live and self._pending.qsize() > _NET_BACKLOG)
                self._segments.apply(tracked, None if behind else self._net)
                steps = 0 if self._live or self._seeds_only else STEPS_PER_KEYFRAME * len(tracked.keyframes)
            if self._segments.current and not self._hurried.is_set():
                self._previewer.offer(self._segments.current)
                self._segments.current.fit_walking(steps)
        self.seconds = time.thread_time()
