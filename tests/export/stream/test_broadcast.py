import numpy as np
import pytest

from support.streams import assert_same_scene, churning_scan, cloud, decoded, kinds
from walksplat.export.stream.broadcast import Broadcast
from walksplat.export.stream.snapshot import encode_scene
from walksplat.export.stream.wire import HELLO, Kind, status_message


@pytest.fixture(scope="module")
def scan():
    return list(churning_scan(previews=30, count=15_000))


def drain(viewer):
    return b"".join(iter(viewer.take, None))


def test_a_stream_starts_with_a_kilobyte_and_ends_when_closed():
    broadcast = Broadcast()
    viewer = broadcast.join()
    assert drain(viewer) == HELLO
    assert len(HELLO) >= 1024
    assert not viewer.finished
    broadcast.close()
    assert viewer.finished
    assert not broadcast.join().finished


def test_a_viewer_that_keeps_up_gets_only_updates_and_late_joiners_get_the_same_scene(scan):
    broadcast, received = Broadcast(), b""
    viewer = broadcast.join()
    for data in scan:
        broadcast.feed(data)
        received += viewer.take() or b""  # so that it is sometimes a little behind
        received += drain(viewer) if len(received) % 2 else b""
    received += drain(viewer)
    late = drain(broadcast.join())
    assert Kind.SNAPSHOT not in kinds(received)
    assert kinds(late)[:3] == [Kind.HELLO, Kind.STATUS, Kind.SNAPSHOT]
    assert len(late) < len(received) / 3
    assert_same_scene(decoded(received), decoded(late))
    assert decoded(received).status == decoded(late).status == broadcast.status


@pytest.mark.parametrize("ends", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_viewers_of_any_speed_end_with_the_same_scene(scan, seed, ends):
    rng, broadcast, viewers = np.random.default_rng(seed), Broadcast(), []
    final = [encode_scene(cloud(9000, degree=1)), status_message(state="done")] if ends else []
    for index, data in enumerate(scan + final):
        broadcast.feed(data + status_message(frames=index))
        if index % 8 == 0:
            viewers.append((broadcast.join(), rng.uniform(0, 2.5), []))
        for viewer, speed, received in viewers:
            received += [viewer.take() or b"" for _ in range(rng.poisson(speed))]
    broadcast.close()
    expected = decoded(*final) if ends else decoded(drain(broadcast.join()))
    for viewer, _, received in viewers:
        ending = decoded(*received, drain(viewer))
        assert viewer.finished
        assert ending.status == broadcast.status
        assert_same_scene(ending, expected)


def test_a_stalled_viewer_holds_nothing_back(scan):
    def held(thing):
        """The bytes that can be reached from it."""
        if isinstance(thing, bytes):
            return len(thing)
        if hasattr(thing, "__dict__"):
            return held(vars(thing))
        if isinstance(thing, dict):
            return held(thing.values())
        return sum(map(held, thing)) if hasattr(thing, "__iter__") and not isinstance(thing, str) else 0

    broadcast = Broadcast()
    viewer = broadcast.join()
    for index, data in enumerate(scan * 5):
        broadcast.feed(data)
        if index < 8:
            viewer.take()
        assert held(viewer) < 2_000_000
    assert sum(map(len, scan * 5)) > 15_000_000


def test_status_is_merged_and_does_not_starve_splats():
    broadcast = Broadcast()
    broadcast.feed(encode_scene(cloud(10)))
    viewer, received = broadcast.join(), []
    for frame in range(5):
        broadcast.feed(status_message(frames=frame, advice="slow down") + status_message(pose=None))
        received.append(viewer.take())
    assert kinds(b"".join(received)) == [Kind.HELLO, Kind.STATUS, Kind.SNAPSHOT, Kind.STATUS, Kind.PART]
    assert decoded(received[1]).status == {"frames": 1, "advice": "slow down", "pose": None}
    assert decoded(received[3]).status == {"frames": 3}


def test_done_comes_after_the_last_splat():
    broadcast = Broadcast()
    broadcast.feed(status_message(state="done", up=[0, -1, 0]) + encode_scene(cloud(10)))
    _, first, *_, last = iter(broadcast.join().take, None)
    assert decoded(first).status == {"up": [0, -1, 0]}
    assert decoded(last).status == {"state": "done"}
