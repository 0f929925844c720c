"""Foreign, damaged and fuzzed PLY and SPZ files: a scene of finite values, or one clear line."""

import gzip
import struct
import tracemalloc

import numpy as np
import pytest
import zstandard

from support.splats import EXACT, assert_alike, lopsided
from walksplat.capture.errors import UserError
from walksplat.export.formats import read_splats
from walksplat.export.formats.writers import write_splats

COUNT = 20
ROUNDS = 700
WORDS = [
    b"0",
    b"-1",
    b"99999999999999999999999",
    b"4294967295",
    b"vertex",
    b"chunk",
    b"sh",
    b"list",
    b"uchar",
    b"double",
    b"\n",
    b"\xff",
    b"x",
]


def ply(*elements, order="little"):
    """From pairs of a name and a structured array."""
    kinds = {"f4": "float", "f8": "double", "u1": "uchar", "u4": "uint"}
    lines = ["ply", f"format binary_{order}_endian 1.0", "comment made by hand"]
    for name, rows in elements:
        lines.append(f"element {name} {len(rows)}")
        lines += [f"property {kinds[rows.dtype[field].str[1:]]} {field}" for field in rows.dtype.names]
    return "\r\n".join([*lines, "end_header", ""]).encode() + b"".join(rows.tobytes() for _, rows in elements)


def compressed_ply():
    bounded = ["x", "y", "z", "scale_x", "scale_y", "scale_z", "r", "g", "b"]
    chunks = np.ones(1, [(f"{end}_{name}", "<f4") for end in ("min", "max") for name in bounded])
    vertices = np.ones(COUNT, [(f"packed_{name}", "<u4") for name in ("position", "rotation", "scale", "color")])
    return ply(
        ("chunk", chunks), ("vertex", vertices), ("sh", np.ones(COUNT, [(f"f_rest_{i}", "u1") for i in range(9)]))
    )


def version_4(plain):
    """A version 3 file's bytes before gzip, rearranged."""
    sizes = [COUNT * width for width in (9, 1, 3, 3, 4, 9)]
    frames = [
        zstandard.compress(plain[end - size : end]) for size, end in zip(sizes, 16 + np.cumsum(sizes), strict=True)
    ]
    table = b"".join(struct.pack("<QQ", len(frame), size) for frame, size in zip(frames, sizes, strict=True))
    axes = struct.pack("<III", 0xADBE0003, 4, 4)
    return struct.pack("<4sIIBBBBI12x", b"NGSP", 4, COUNT, 1, 12, 2, 6, 44) + axes + table + b"".join(frames)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """By name: the bytes, and what must be done to them to make a file."""
    folder = tmp_path_factory.mktemp("samples")
    for name in ("a.ply", "a.spz"):
        write_splats(lopsided(COUNT, degree=1), folder / name)
    plain = gzip.decompress((folder / "a.spz").read_bytes())
    return {
        "plain.ply": ((folder / "a.ply").read_bytes(), bytes),
        "compressed.ply": (compressed_ply(), bytes),
        "outer.spz": ((folder / "a.spz").read_bytes(), bytes),
        "inner.spz": (plain, gzip.compress),
        "four.spz": (version_4(plain), bytes),
    }


every_sample = pytest.mark.parametrize("name", ["plain.ply", "compressed.ply", "outer.spz", "inner.spz", "four.spz"])


def read(path, content):
    path.write_bytes(content)
    return read_splats(path)


def mutated(content, random):
    content = bytearray(content)
    for _ in range(random.integers(1, 4)):
        at = int(len(content) * random.random() ** 3)  # mostly in the header
        match random.integers(5):
            case 0:
                content[at] ^= 1 << random.integers(8)
            case 1:
                content[at : at + 4] = [b"\xff" * 4, bytes(4), b"\0\0\xc0\x7f", random.bytes(4)][random.integers(4)]
            case 2:
                del content[at : at + random.integers(1, 30)]
            case 3:
                content[at:at] = content[at : at + random.integers(1, 60)]
            case 4:
                words = bytes(content).split(b" ")
                words[random.integers(len(words))] = WORDS[
                    random.integers(len(WORDS))
                ] + b"\nproperty" * random.integers(2)
                content = bytearray(b" ".join(words))
        content = content or bytearray(1)
    return bytes(content)


@every_sample
@pytest.mark.filterwarnings("error")
def test_fuzzed_files_give_a_finite_scene_or_one_line(tmp_path, samples, name):
    (content, wrap), random, refused = samples[name], np.random.default_rng(0), 0
    assert len(read(tmp_path / name, wrap(content))) == COUNT
    for _ in range(ROUNDS):
        try:
            scene = read(tmp_path / name, wrap(mutated(content, random)))
        except UserError as error:
            assert name in str(error) and "\n" not in str(error)
            refused += 1
        else:
            assert all(np.isfinite(array).all() and len(array) == len(scene) for array in vars(scene).values())
    assert refused > ROUNDS / 3


@every_sample
def test_every_cut_is_noticed(tmp_path, samples, name):
    content, wrap = samples[name]
    for length in {*range(0, len(content), 7), *range(len(content) - 9, len(content))}:
        with pytest.raises(UserError):
            read(tmp_path / name, wrap(content[:length]))


@pytest.mark.parametrize("name", ["plain.ply", "inner.spz", "four.spz"])
@pytest.mark.parametrize("claim", [0, COUNT - 1, COUNT + 1, 19_000_000, 2**32 - 1])
def test_a_count_that_the_size_belies_is_refused_without_taking_memory(tmp_path, samples, name, claim):
    content, wrap = samples[name]
    if name.endswith(".ply"):
        content = content.replace(b"vertex %d" % COUNT, b"vertex %d" % claim)
    else:
        content = content[:8] + struct.pack("<I", claim) + content[12:]
    tracemalloc.start()
    try:
        with pytest.raises(UserError):
            read(tmp_path / name, wrap(content))
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.ply", b"", "not a PLY"),
        ("a.ply", b"\x89PNG\r\n", "not a PLY"),
        ("a.ply", b"ply\nformat ascii 1.0\n", "text PLY"),
        ("a.ply", b"ply\nformat binary_little_endian 1.0\nelement face 1\nproperty list uchar int v\n", "a mesh"),
        ("a.ply", ply(("vertex", np.ones(3, [(axis, "<f4") for axis in "xyz"]))), "no Gaussian splats"),
        ("a.spz", b"ply\n", "not an SPZ"),
        ("a.spz", gzip.compress(b"some other thing"), "not an SPZ"),
        ("a.spz", b"NGSP\5" + bytes(40), "version 5"),
        ("a.obj", b"", "name ends in"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_file_is_named_for_what_it_is(tmp_path, name, content, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path / name, content)


def test_a_ply_may_have_any_order_types_and_extras(tmp_path):
    scene = lopsided(degree=3)
    higher = np.pad(scene.sh[:, 1:], ((0, 0), (0, 9), (0, 0)), constant_values=7)  # a fourth band
    groups = {
        "rot": scene.quaternions,
        "f_rest": higher.transpose(0, 2, 1),
        "scale": scene.log_scales,
        "f_dc": scene.sh[:, 0],
    }
    columns = {"opacity": scene.opacity_logits, "nx": 0, **dict(zip("zyx", scene.means.T[::-1], strict=True))}
    for prefix, values in groups.items():
        columns |= {f"{prefix}_{index}": column for index, column in enumerate(values.reshape(len(scene), -1).T)}
    rows = np.zeros(len(scene), [("red", "u1")] + [(name, ">f8" if name == "y" else ">f4") for name in sorted(columns)])
    for name, column in columns.items():
        rows[name] = column
    content = ply(("before", np.zeros(2, [("a", "u1")])), ("vertex", rows), order="big")
    assert_alike(read(tmp_path / "A.PLY", content), scene, EXACT)


def test_infinite_opacity_is_opaque_and_other_bad_values_are_left_out_aloud(tmp_path, samples, caplog):
    content, _ = samples["plain.ply"]
    header, _, body = content.partition(b"end_header\n")
    rows = np.frombuffer(body, "<f4").reshape(COUNT, -1).copy()
    rows[0, -8], rows[1, 0], rows[2, -4:] = np.inf, np.nan, 0
    scene = read(tmp_path / "a.ply", header + b"end_header\n" + rows.tobytes())
    assert len(scene) == COUNT - 2 and scene.opacities[0] == 1
    assert "Left out 2 of 20" in caplog.text
