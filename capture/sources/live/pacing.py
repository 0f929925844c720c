"""Plays a recording as though it were live."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from ...frame import Frame
from .newest_queue import Newest


def paced(frames: Iterable[Frame], must_keep: Callable[[int], bool]) -> Iterator[Frame]:
    """Yields no frame before its time. A slow caller misses frames, but none whose index it `must_keep`."""
    newest: Newest[Frame] = Newest()
    stopped = threading.Event()

    def feed() -> None:
        start = None
        try:
            for frame in frames:
                start = time.monotonic() - frame.seconds if start is None else start
                if stopped.wait(start + frame.seconds - time.monotonic()):
                    return
                newest.put(frame, keep=must_keep(frame.index))
        finally:
            newest.close()

    with ThreadPoolExecutor(1, "pacing") as thread:
        feeding = thread.submit(feed)
        try:
            yield from newest
        finally:
            stopped.set()
            newest.close()
        feeding.result()
