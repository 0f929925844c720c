"""Properties of every format, on seeded scenes, and what becomes of bad values."""

import resource
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import readers
from support.splats import EXACT, SOG, SPZ, assert_alike, lopsided
from walksplat.capture.errors import UserError
from walksplat.capture.geometry import Similarity
from walksplat.export.formats import read_splats
from walksplat.export.formats.axes import LEFT_UP_FORWARD, RIGHT_UP_BACK, flipped
from walksplat.export.formats.writers import write_splats
from walksplat.export.options import SPLAT_SUFFIXES
from walksplat.export.slices import ROWS_AT_ONCE
from walksplat.models import morton
from walksplat.models.gaussians import Gaussians

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=30)
scenes = st.builds(lopsided, count=st.integers(1, 400), degree=st.integers(0, 3), seed=st.integers(0, 2**32))


FORMATS = {
    ".ply": (read_splats, EXACT),
    ".spz": (read_splats, SPZ),
    ".sog": (read_splats, SOG),
    ".glb": (read_splats, EXACT),
    ".usdz": (readers.read_by_usd, EXACT),
}
every_format = pytest.mark.parametrize("suffix", SPLAT_SUFFIXES)


@every_format
@seeded
@given(scene=scenes, length=st.sampled_from([1e-3, 1, -1, 50]))
def test_a_scene_comes_back_within_the_formats_precision(tmp_path_factory, suffix, scene, length):
    reader, limits = FORMATS[suffix]
    path = tmp_path_factory.mktemp("scene") / f"é b{suffix}"
    write_splats(replace(scene, quaternions=scene.quaternions * length), path)
    assert_alike(reader(path), scene, limits)
    assert list(path.parent.iterdir()) == [path]


@every_format
@seeded
@given(
    field=st.sampled_from(["means", "log_scales", "quaternions", "opacity_logits", "sh"]),
    value=st.sampled_from([np.nan, np.inf, -np.inf, 0, 3e38, -3e38, 1e-40, 1e9, -1e5, 2049, 80, -80]),
)
@pytest.mark.filterwarnings("error")
def test_one_wild_gaussian_gives_an_error_or_leaves_the_others_right(tmp_path_factory, suffix, field, value):
    reader, limits = FORMATS[suffix]
    scene, path = lopsided(count=40, degree=1), tmp_path_factory.mktemp("scene") / f"scene{suffix}"
    getattr(scene, field)[0] = value
    try:
        write_splats(scene, path)
    except UserError:
        assert list(path.parent.iterdir()) == []
        return
    found = reader(path)
    assert all(np.isfinite(array).all() for array in vars(found).values())
    if len(found) == len(scene):
        wild = np.abs(found.means - scene.means[0].astype(float)).max(axis=1).argmin()
        np.testing.assert_allclose(found.means[wild], scene.means[0], rtol=1e-3, atol=0.01)  # never wrapped
        found = found[np.arange(len(found)) != wild]
    assert_alike(found, scene[1:], np.maximum(limits, (0.01, 0.2, 0, 0.1, 0.1)))


@every_format
def test_a_refused_scene_leaves_the_earlier_file(tmp_path, suffix):
    path = tmp_path / f"scene{suffix}"
    path.write_bytes(b"earlier")
    with pytest.raises(UserError, match="finite"):
        write_splats(replace(lopsided(count=5), means=np.full((5, 3), np.nan)), path)
    assert path.read_bytes() == b"earlier"


@every_format
def test_a_disk_that_fills_near_the_end_gives_an_error_and_no_file(tmp_path, suffix):
    path, usual = tmp_path / f"scene{suffix}", resource.getrlimit(resource.RLIMIT_FSIZE)
    write_splats(lopsided(), path)
    size = path.stat().st_size
    path.unlink()
    for lacking in (1, 150, 250, 400, size // 2):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size - lacking, usual[1]))
        try:
            with pytest.raises(OSError, match="too large"):
                write_splats(lopsided(), path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        assert list(tmp_path.iterdir()) == []


@every_format
def test_a_folders_name_need_not_be_unicode(tmp_path, suffix):
    (folder := tmp_path / "caf\udce9").mkdir()
    write_splats(lopsided(5), folder / f"scene{suffix}")
    assert (folder / f"scene{suffix}").stat().st_size


def test_a_scene_too_large_for_usdz_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("walksplat.export.formats.usdz._MAX_BYTES", 1000)
    with pytest.raises(UserError, match="cannot exceed"):
        write_splats(lopsided(), tmp_path / "scene.usdz")


@pytest.mark.parametrize("suffix", [".ply", ".spz"])
def test_a_scene_of_several_slices_comes_back(tmp_path, suffix):
    scene = lopsided(2 * ROWS_AT_ONCE + 3, degree=1)
    write_splats(scene, tmp_path / f"scene{suffix}")
    assert_alike(read_splats(tmp_path / f"scene{suffix}"), scene, np.multiply(FORMATS[suffix][1], 1.01))


@pytest.mark.parametrize("suffix", [".ply", ".spz"])
def test_an_empty_scene_comes_back_empty(tmp_path, suffix):
    write_splats(Gaussians.empty(), tmp_path / f"scene{suffix}")
    assert len(read_splats(tmp_path / f"scene{suffix}")) == 0


@pytest.mark.parametrize("suffix", [".spz", ".sog"])
def test_fine_detail_far_from_the_origin_is_refused(tmp_path, suffix):
    scene = lopsided()
    scene.means[:] += 1e6
    scene.means[0] = 0
    with pytest.raises(UserError, match=r"crop it"):
        write_splats(scene, tmp_path / f"scene{suffix}")


@pytest.mark.parametrize("axes", [RIGHT_UP_BACK, LEFT_UP_FORWARD])
def test_a_flip_is_a_half_turn(axes):
    scene = lopsided()
    assert_alike(flipped(scene, axes), scene.transformed(Similarity(np.diag(axes) * 1.0)), EXACT)


@seeded
@given(st.lists(st.tuples(*[st.integers(0, 2**morton.MORTON_BITS - 1)] * 3), min_size=1))
def test_morton_codes_interleave_bits(cells):
    codes = morton.morton_codes(np.array(cells))
    assert codes.tolist() == [sum(int(f"{part:b}", 8) << axis for axis, part in enumerate(cell)) for cell in cells]
