"""Foreign, damaged and fuzzed splat files: a scene of finite values, or one clear line."""

import gzip
import io
import json
import re
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
import zstandard
from scipy.spatial.transform import Rotation

from support.splats import EXACT, assert_alike, lopsided
from walksplat.capture.errors import UserError
from walksplat.capture.geometry import Similarity, make_pose
from walksplat.export.formats import read_splats
from walksplat.export.formats.writers import write_splats
from walksplat.models.gaussians import Gaussians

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


def text_ply(binary):
    header, end, body = binary.partition(b"end_header\n")
    text = io.BytesIO()
    np.savetxt(text, np.frombuffer(body, "<f4").reshape(COUNT, -1), "%.9g")
    return header.replace(b"binary_little_endian", b"ascii") + end + text.getvalue()


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def glb_halves(content):
    end = 20 + int.from_bytes(content[12:16], "little")
    return json.loads(content[20:end]), content[end + 8 :]


def glb(text, binary):
    chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(binary), b"BIN") + binary
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """By name: the bytes, and what must be done to them to make a file."""
    folder = tmp_path_factory.mktemp("samples")
    for name in ("a.ply", "a.spz", "a.sog", "a.glb"):
        write_splats(lopsided(COUNT, degree=1), folder / name)
    plain = gzip.decompress((folder / "a.spz").read_bytes())
    with zipfile.ZipFile(folder / "a.sog") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    description, binary = glb_halves((folder / "a.glb").read_bytes())
    return {
        "text.ply": (text_ply((folder / "a.ply").read_bytes()), bytes),
        "outer.sog": ((folder / "a.sog").read_bytes(), bytes),
        "meta.sog": (members["meta.json"], lambda meta: zipped(members | {"meta.json": meta})),
        "outer.glb": ((folder / "a.glb").read_bytes(), bytes),
        "inner.glb": (json.dumps(description).encode(), lambda text: glb(text, binary)),
        "plain.ply": ((folder / "a.ply").read_bytes(), bytes),
        "compressed.ply": (compressed_ply(), bytes),
        "outer.spz": ((folder / "a.spz").read_bytes(), bytes),
        "inner.spz": (plain, gzip.compress),
        "four.spz": (version_4(plain), bytes),
    }


BINARY = ["plain.ply", "compressed.ply", "outer.spz", "inner.spz", "four.spz", "outer.sog", "outer.glb"]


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


@pytest.mark.parametrize("name", [*BINARY, "text.ply", "meta.sog", "inner.glb"])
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


@pytest.mark.parametrize("name", BINARY)
def test_every_cut_is_noticed(tmp_path, samples, name):
    content, wrap = samples[name]
    for length in {*range(0, len(content), max(7, len(content) // 400)), *range(len(content) - 9, len(content))}:
        with pytest.raises(UserError):
            read(tmp_path / name, wrap(content[:length]))


@pytest.mark.parametrize("name", ["plain.ply", "text.ply", "inner.spz", "four.spz"])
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
        ("a.ply", b"ply\nformat ascii 1.0\nelement vertex 1\nproperty float x\nend_header\n0,5\n", "'0,5'"),
        ("a.sog", b"ply\n", "not a zip"),
        ("a.sog", zipped({"a.jpg": b""}), "lacks 'meta.json'"),
        ("a.sog", zipped({"meta.json": b'{"version": 4}'}), "version 4"),
        ("a.glb", b"{}", "not a binary glTF"),
        ("a.glb", glb(b"{}", b""), "no Gaussian splats"),
        ("a.glb", glb(b'{"extensionsRequired": ["EXT_meshopt_compression"]}', b""), "EXT_meshopt_compression"),
        ("a.splat", b"", "cut short"),
        ("a.splat", bytes(33), "cut short"),
        ("a.splat", b"some other thing" * 8, "not a .splat"),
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


@pytest.mark.parametrize(
    "saved",
    [
        bytes,
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b" \r\n") + b"\r\n",
        lambda text: text.replace(b" ", b"\t").rstrip(),
        lambda text: text.replace(b"end_header", b"element face 0\nproperty list uchar int vertex_indices\nend_header"),
    ],
)
def test_a_text_ply_is_read_however_it_was_saved(tmp_path, samples, saved):
    assert_alike(read(tmp_path / "a.ply", saved(samples["text.ply"][0])), lopsided(COUNT, degree=1), EXACT)


@pytest.mark.parametrize("name", ["meta.sog", "inner.glb"])
def test_a_count_beyond_the_content_is_refused(tmp_path, samples, name):
    content, wrap = samples[name]
    with pytest.raises(UserError, match="damaged"):
        read(tmp_path / name, wrap(re.sub(rb'"count": ?%d' % COUNT, b'"count": 19000000', content)))


def test_glb_nodes_place_their_splats(tmp_path, samples):
    description, binary = glb_halves(samples["outer.glb"][0])
    turn, shift = Rotation.from_rotvec([0.3, -1, 0.5]), np.array([20.0, 2, 3])
    description["nodes"] = [
        {"children": [1], "matrix": make_pose(np.eye(3), shift).T.ravel().tolist()},
        {"mesh": 0, "rotation": turn.as_quat().tolist(), "scale": [2, 2, 2]},
        {"mesh": 0},
    ]
    description["scenes"] = [{"nodes": [0, 2]}]
    scene, axes = lopsided(COUNT, degree=1), np.diag([-1.0, -1, 1])
    both = Gaussians.concatenate(
        [scene, scene.transformed(Similarity(axes @ turn.as_matrix() @ axes, axes @ shift, 2))]
    )
    assert_alike(read(tmp_path / "a.glb", glb(json.dumps(description).encode(), binary)), both, EXACT, size=20)
    for change, cause in [({"scale": [1, 2, 1]}, "stretches"), ({"scale": [1] * 3, "children": [2]}, "tree")]:
        description["nodes"][2] |= change
        with pytest.raises(UserError, match=cause):
            read(tmp_path / "a.glb", glb(json.dumps(description).encode(), binary))


def test_glb_attributes_may_be_interleaved_integers(tmp_path, samples):
    (description, binary), scene = glb_halves(samples["outer.glb"][0]), lopsided(COUNT, degree=1)
    rows = np.zeros(COUNT, [("OPACITY", "<u2"), ("unused", "<u2"), ("ROTATION", "<i2", 4)])
    rows["OPACITY"] = np.rint(65535 * scene.opacities)
    rows["ROTATION"] = np.rint(32767 * np.roll(scene.quaternions, -1, axis=1) * (-1, -1, 1, 1))
    views, attributes = description["bufferViews"], description["meshes"][0]["primitives"][0]["attributes"]
    for name, kind, offset in [("OPACITY", 5123, 0), ("ROTATION", 5122, 4)]:
        accessor = description["accessors"][attributes[f"KHR_gaussian_splatting:{name}"]]
        accessor.update(bufferView=len(views), byteOffset=offset, componentType=kind, normalized=True)
    views.append({"buffer": 0, "byteOffset": len(binary), "byteLength": rows.nbytes, "byteStride": rows.itemsize})
    found = read(tmp_path / "a.glb", glb(json.dumps(description).encode(), binary + rows.tobytes()))
    assert_alike(found, scene, (1e-6, 2e-4, *EXACT[2:]))
