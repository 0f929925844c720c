"""Every format is read back by a reader that we did not write, and we read what other writers write."""

import gzip

import numpy as np
import pytest

from support import readers
from support.needs import shared
from support.splats import EXACT, SOG, SPZ, assert_alike, lopsided
from walksplat.export.formats import read_splats
from walksplat.export.formats.writers import write_splats
from walksplat.export.slices import ROWS_AT_ONCE


@pytest.mark.parametrize(
    ("suffix", "reader", "limits", "degree"),
    [
        (".ply", readers.read_by_splat_transform, EXACT, 3),
        (".spz", readers.read_by_niantic, SPZ, 3),
        (".spz", readers.read_by_niantic, SPZ, 0),
        (".sog", readers.read_by_splat_transform, SOG, 3),
        (".sog", readers.read_by_splat_transform, SOG, 1),
        (".sog", readers.read_by_splat_transform, SOG, 0),
        (".glb", readers.read_by_splat_transform, EXACT, 3),
        (".usdz", readers.read_by_usd, EXACT, 3),
        (".usdz", readers.read_by_usd, EXACT, 0),
    ],
)
def test_others_read_the_scene_that_we_wrote(tmp_path, suffix, reader, limits, degree):
    scene, path = lopsided(degree=degree), tmp_path / f"scene{suffix}"
    write_splats(scene, path)
    assert_alike(reader(path), scene, limits)


@pytest.mark.parametrize("size", [0.02, 3000])
def test_niantic_reads_scenes_too_fine_or_too_wide_for_the_usual_precision(tmp_path, size):
    scene = lopsided(size=size)
    scene.log_scales[:] = scene.log_scales.clip(-9.9, 5.9)
    write_splats(scene, tmp_path / "scene.spz")
    assert_alike(
        readers.read_by_niantic(tmp_path / "scene.spz"),
        scene,
        (np.quantile(scene.scales.max(axis=1), 0.1) / 8 / size, *SPZ[1:]),
        size,
    )


def test_sog_palette_keeps_the_harmonics_of_a_scene_larger_than_it(tmp_path):
    scene, looks = lopsided(count=6000), lopsided(count=40, seed=1).sh
    random = np.random.default_rng(0)
    scene.sh[:, 1:] = looks[random.integers(40, size=6000), 1:] + random.uniform(-0.01, 0.01, (6000, 15, 3))
    write_splats(scene, tmp_path / "scene.sog")
    assert_alike(readers.read_by_splat_transform(tmp_path / "scene.sog"), scene, (*SOG[:4], 0.04))


def test_spz_is_one_gzip_member_of_version_3(tmp_path):
    scene = lopsided(count=30_000)  # several blocks
    write_splats(scene, tmp_path / "scene.spz")
    assert gzip.decompress((tmp_path / "scene.spz").read_bytes())[:8] == b"NGSP\3\0\0\0"
    unpacker = gzip.zlib.decompressobj(wbits=31)
    assert len(unpacker.decompress((tmp_path / "scene.spz").read_bytes())) == 16 + 65 * len(scene)
    assert unpacker.eof and not unpacker.unused_data


def test_glb_is_valid_and_turns_its_axes_without_a_node_transform(tmp_path):
    scene, path = lopsided(), tmp_path / "scene.glb"
    write_splats(scene, path)
    # The validator is older than the extension, and objects to the names of its attributes.
    unknown = ("MESH_PRIMITIVE_INVALID_ATTRIBUTE", True)
    assert [c for c in readers.gltf_complaints(path) if (c["code"], "KHR_gaussian" in c["pointer"]) != unknown] == []
    description, rows = readers.glb_parts(path)
    assert description["nodes"] == [{"mesh": 0}]
    positions = rows(description["meshes"][0]["primitives"][0]["attributes"]["POSITION"])
    np.testing.assert_array_equal(positions, scene.means * (-1, -1, 1))


def test_usdz_passes_every_validator(tmp_path):
    write_splats(lopsided(), tmp_path / "scene.usdz")
    assert readers.usd_complaints(tmp_path / "scene.usdz") == []


@pytest.mark.parametrize(
    ("version", "axes"), [(2, ""), (3, ""), (4, ""), (4, "RDF"), (4, "RUF"), (4, "RFU"), (4, "LBD"), (4, "LFU")]
)
def test_we_read_what_niantic_writes(tmp_path, version, axes):
    readers.write_by_niantic(lopsided(), tmp_path / "theirs.spz", version, axes)
    assert_alike(read_splats(tmp_path / "theirs.spz"), readers.read_by_niantic(tmp_path / "theirs.spz"), EXACT)


@pytest.mark.parametrize(("count", "degree"), [(ROWS_AT_ONCE + 300, 0), (300, 3)])
def test_we_read_a_compressed_ply_as_its_writer_does(tmp_path, count, degree):
    write_splats(lopsided(count, degree), tmp_path / "plain.ply")
    path = tmp_path / "theirs.compressed.ply"
    readers.splat_transform(tmp_path / "plain.ply", path)
    assert_alike(read_splats(path), readers.read_by_splat_transform(path), EXACT)


@pytest.mark.parametrize(
    ("name", "options", "degree"),
    [("a.sog", ["--sog-version", "2"], 1), ("a.sog", ["--sog-version", "3"], 3), ("a.glb", [], 2)],
)
def test_we_read_sog_and_glb_as_their_writer_does(tmp_path, name, options, degree):
    write_splats(lopsided(100, degree), tmp_path / "plain.ply")
    readers.splat_transform(*options, tmp_path / "plain.ply", tmp_path / name)
    assert_alike(read_splats(tmp_path / name), readers.read_by_splat_transform(tmp_path / name), EXACT)


def test_we_read_a_dot_splat_as_others_do(tmp_path):
    scene = lopsided(degree=0)
    rgba = np.column_stack([scene.colours, scene.opacities])
    small = np.rint(np.hstack([255 * rgba, 128 * scene.quaternions + 128])).clip(0, 255).astype(np.uint8)
    np.hstack([scene.means.view(np.uint8), scene.scales.view(np.uint8), small]).tofile(tmp_path / "a.splat")
    for expected in (scene, readers.read_by_splat_transform(tmp_path / "a.splat")):  # it divides rotations by 127.5
        assert_alike(read_splats(tmp_path / "a.splat"), expected, (1e-6, 0.03, 0.002, 0.007, 1e-5))


def test_we_read_a_real_scene_as_niantic_does():
    path = shared("splats/biker.spz")
    ours, theirs = read_splats(path), readers.read_by_niantic(path)
    np.testing.assert_array_equal(ours.means, theirs.means)
    np.testing.assert_allclose(ours.rotations, theirs.rotations, atol=1e-4)
    np.testing.assert_allclose(ours.opacities, theirs.opacities, atol=1e-3)
    np.testing.assert_allclose(ours.sh, theirs.sh, atol=1e-5)
