import itertools
import threading
import time

import numpy as np
import pytest

from walksplat.capture.errors import UserError
from walksplat.capture.frame import Frame
from walksplat.capture.sources.files.read_ahead import map_ahead
from walksplat.capture.sources.live.newest_queue import Newest
from walksplat.capture.sources.live.pacing import paced


def frames(indices, seconds_apart):
    return (Frame(index, 5 + index * seconds_apart, np.zeros((1, 1, 3), np.uint8)) for index in indices)


def test_the_oldest_item_that_may_be_dropped_is():
    newest = Newest(3)
    for item in range(8):
        newest.put(item, keep=item == 2)
    newest.close()
    newest.put(8)
    assert list(newest) == [2, 6, 7]


def test_no_frame_comes_before_its_time():
    start = time.monotonic()
    arrivals = [(frame.index, time.monotonic() - start) for frame in paced(frames(range(5), 0.02), lambda _: True)]
    assert [index for index, seconds in arrivals if seconds >= index * 0.02] == list(range(5))


def test_a_slow_reader_misses_frames_but_none_that_must_be_kept():
    seen = []
    for frame in paced(frames(range(100), 0.0002), lambda index: index % 8 == 0):
        seen.append(frame.index)
        time.sleep(0.01)
    assert seen == sorted(seen) and set(range(0, 100, 8)) <= set(seen) and len(seen) < 100


def test_a_reader_that_leaves_stops_the_feed():
    feed = paced(frames(itertools.count(), 1000), lambda _: True)
    next(feed)
    feed.close()
    assert not any(thread.name.startswith("pacing") for thread in threading.enumerate())


def test_a_sources_error_reaches_the_reader():
    def failing():
        yield from frames([0], 0)
        raise UserError("unplugged")

    with pytest.raises(UserError, match="unplugged"):
        list(paced(failing(), lambda _: False))


def test_decoding_runs_only_a_little_ahead():
    items = itertools.count()
    assert list(itertools.islice(map_ahead(str, items, threads=2), 3)) == ["0", "1", "2"]
    assert next(items) == 5
