import struct
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
import zstandard

from support.streams import assert_same_scene, churning_scan, cloud, decoded
from walksplat.capture.errors import UserError
from walksplat.export.stream.batch import MAX_CHANGING
from walksplat.export.stream.columns import pack_columns
from walksplat.export.stream.decoder import read_stream
from walksplat.export.stream.snapshot import encode_scene
from walksplat.export.stream.wire import HELLO, KEEP_ALIVE, MAX_SPLATS, SNAPSHOT_HEADER, Kind, message, split


def update(frame, count=1, removals=0, degree=0, components=0, relative=False, step=0.1):
    header = struct.pack("<IIIBB?5f", removals, count, len(frame), degree, components, relative, *[step] * 5)
    return message(Kind.UPDATE, header + frame)


def one_splat(identity=0, level=0):
    return pack_columns([np.array(column, np.int32) for column in [[], [identity], [level], *[[1]] * 13]])


def peak_memory(function):
    decoder = decoded()
    tracemalloc.start()
    try:
        function(decoder)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_saved_stream_gives_its_last_state(tmp_path):
    live, final = b"".join(churning_scan(3, 500)), encode_scene(cloud(300, degree=2))
    path = tmp_path / "walk.stream"
    path.write_bytes(HELLO + live + KEEP_ALIVE)
    assert len(read_stream(path)) == 500
    path.write_bytes(HELLO + live + message(99, b"a kind that is not known yet") + final)
    np.testing.assert_array_equal(read_stream(path).sh, decoded(final).gaussians.sh)


def test_bytes_may_be_cut_anywhere():
    data = b"".join(churning_scan(3, 50))
    assert_same_scene(decoded(*(data[start : start + 1] for start in range(len(data)))), decoded(data))


def test_every_cut_of_a_snapshot_is_refused(tmp_path):
    data, path = HELLO + encode_scene(cloud(5)), tmp_path / "cut.stream"
    for length in [0, 3, 500, *range(len(HELLO) + 1, len(data))]:
        path.write_bytes(data[:length])
        with pytest.raises(UserError, match=r"cut\.stream: the stream is cut short"):
            read_stream(path)


def test_foreign_and_missing_files_are_refused(tmp_path):
    with pytest.raises(UserError, match="No such file"):
        read_stream(tmp_path / "other.stream")
    (tmp_path / "other.stream").write_text('{"error": "The token is wrong."}')
    with pytest.raises(UserError, match="not a walksplat stream"):
        read_stream(tmp_path / "other.stream")


BAD = {
    "huge length": struct.pack("<IB", 2**32 - 1, Kind.UPDATE),
    "no length": struct.pack("<IB", 0, Kind.UPDATE),
    "status that is a list": message(Kind.STATUS, b"[]"),
    "status that is not text": message(Kind.STATUS, b"\xff"),
    "status nested deeply": message(Kind.STATUS, b"[" * 100_000),
    "short snapshot": message(Kind.SNAPSHOT, b"\0"),
    "huge snapshot": message(Kind.SNAPSHOT, SNAPSHOT_HEADER.pack(2**31, 0, False)),
    "degree 200": message(Kind.SNAPSHOT, SNAPSHOT_HEADER.pack(0, 200, False)),
    "update inside a snapshot": message(Kind.SNAPSHOT, SNAPSHOT_HEADER.pack(5, 0, False)) + update(one_splat()),
    "part without a snapshot": list(split(encode_scene(cloud(3))))[1][1],
    "other degree": update(one_splat(), degree=1),
    "short update": message(Kind.UPDATE, b"\0"),
    "zstd bomb": update(zstandard.compress(bytes(50_000_000))),
    "zstd bomb of unstated size": update(zstandard.ZstdCompressor(write_content_size=False).compress(bytes(10**7))),
    "splats from nothing": update(zstandard.compress(bytes(16)), count=60_000),
    "removals from nothing": update(zstandard.compress(bytes(16)), count=0, removals=60_000),
    "empty frame": update(zstandard.compress(b"")),
    "missing basis": update(one_splat(), degree=3, components=45),
    "negative id": update(one_splat(identity=-1)),
    "huge id": update(one_splat(identity=MAX_SPLATS)),
    "change to a high id": update(one_splat(identity=MAX_CHANGING), relative=True),
    "change with harmonics": update(one_splat(), degree=1, relative=True),
    "huge level": update(one_splat(level=500)),
    "step that is no number": update(one_splat(), step=np.nan),
}


@pytest.mark.parametrize("name", BAD)
def test_damage_is_refused_in_little_memory(name):
    def refused(decoder):
        with pytest.raises(UserError, match="damaged"):
            decoder.push(BAD[name])

    assert peak_memory(refused) < 2_000_000


def test_a_high_id_costs_no_memory():
    data = update(one_splat(identity=MAX_SPLATS - 1))
    assert decoded(data).ids.tolist() == [MAX_SPLATS - 1]
    assert peak_memory(lambda decoder: decoder.push(data) or decoder.gaussians) < 2_000_000


@pytest.mark.filterwarnings("error")
def test_fuzzed_streams_decode_to_finite_splats_or_are_refused():
    rng, survivors = np.random.default_rng(0), 0
    sound = b"".join(churning_scan(2, 10)) + encode_scene(cloud(3, degree=1))
    for attempt in range(1500):
        if attempt % 2:
            data = np.frombuffer(sound, np.uint8).copy()
            data[rng.integers(len(data), size=2)] = rng.choice([0, 255, rng.integers(256)], 2)
            data = data.tobytes()
        else:  # well packed, so that it gets past the checksum
            widths = rng.choice(6, 16, p=[0.3, 0.57, 0.05, 0.03, 0.04, 0.01]).astype(np.uint8)
            data = update(
                zstandard.compress(widths.tobytes() + rng.bytes(int(widths.sum()))), removals=1, relative=attempt % 4
            )
        with suppress(UserError):
            gaussians = decoded(data).gaussians
            assert all(np.isfinite(array).all() for array in vars(gaussians).values())
            survivors += 1
    assert 50 < survivors < 1000
