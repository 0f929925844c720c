from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial import KDTree

from support import reference
from support.needs import shared
from support.streams import cloud, decoded
from walksplat.capture.camera import Camera
from walksplat.capture.geometry import Similarity
from walksplat.export.formats.spz import read_spz, write_spz
from walksplat.export.stream.columns import pack_columns, unpack_columns
from walksplat.export.stream.decoder import StreamDecoder
from walksplat.export.stream.snapshot import encode_scene
from walksplat.export.stream.wire import HELLO, split
from walksplat.models.gaussians import Gaussians

seeded = settings(derandomize=True, max_examples=40, deadline=None)


def round_trip(gaussians):
    """The decoded Gaussians, in the order of the originals."""
    back = decoded(encode_scene(gaussians)).gaussians
    nearest = KDTree(back.means).query(gaussians.means)[1]
    assert len(back) == len(gaussians) == len(set(nearest))
    return back[nearest]


def covariances(gaussians):
    axes = gaussians.rotations * gaussians.scales[:, None]
    return axes @ axes.transpose(0, 2, 1)


@seeded
@given(st.lists(arrays(np.int32, st.integers(0, 600)), min_size=1, max_size=5))
def test_columns_come_back_exactly(columns):
    back = unpack_columns(pack_columns(columns), [len(column) for column in columns])
    assert [column.tolist() for column in back] == [column.tolist() for column in columns]


@seeded
@given(st.integers(1, 200), st.integers(0, 999), st.integers(0, 3), st.floats(-6, 6), st.sampled_from([0, 1, 300]))
def test_scenes_of_any_size_and_place_keep_their_shapes_and_colours(count, seed, degree, magnitude, offset):
    scale = 10**magnitude
    scene = cloud(count, seed, degree).transformed(Similarity(translation=np.full(3, offset * scale), scale=scale))
    back, longest = round_trip(scene), scene.scales.max(axis=1)
    assert back.degree == degree
    assert (np.linalg.norm(back.means - scene.means, axis=1) < longest / 4).all()
    assert (np.abs(covariances(back) - covariances(scene)).max(axis=(1, 2)) < 0.15 * longest**2).all()
    assert np.abs(back.opacities - scene.opacities).max() < 0.04
    assert np.abs(back.colours - scene.colours).max() < 2.1 / 255
    assert np.sqrt(np.mean((back.sh - scene.sh) ** 2)) < 0.025


def test_far_outliers_neither_wrap_nor_blur_what_is_near():
    near, far = cloud(500), cloud(3, seed=1)
    far = replace(far, means=[[1e4, -1e4, 3], [-7e8, 0, 0], [0, 0, 1e20]])
    back = round_trip(Gaussians.concatenate([near, far]))
    assert np.abs(back.means[:500] - near.means).max() < 1e-3
    np.testing.assert_allclose(back.means[500:].max(axis=0), far.means.max(axis=0), rtol=1e-6, atol=1)
    np.testing.assert_allclose(back.means[500:].min(axis=0), far.means.min(axis=0), rtol=1e-6, atol=1)


@pytest.mark.filterwarnings("error")
@seeded
@given(arrays(np.float32, (6, 23), elements=st.floats(width=32)))
def test_whatever_the_floats_the_snapshot_decodes(values):
    odd = Gaussians(values[:, :3], values[:, 3:6], values[:, 6:10], values[:, 10], values[:, 11:].reshape(6, 4, 3))
    assert 4 <= len(decoded(encode_scene(Gaussians.concatenate([cloud(4), odd]))).ids) <= 10


def test_empty_scene():
    assert len(decoded(encode_scene(Gaussians.empty().with_degree(2))).ids) == 0


def test_identical_splats_still_cost_a_byte_each():
    same = cloud(1)[np.zeros(20_000, int)]
    assert len(decoded(encode_scene(same)).ids) == 20_000


def test_the_most_visible_come_first():
    small, large = cloud(12_000), cloud(1000, seed=1)
    large = replace(large, log_scales=large.log_scales + 4)
    decoder = StreamDecoder()
    messages = [whole for _, whole in split(encode_scene(Gaussians.concatenate([small, large])))]
    decoder.push(HELLO + messages[0] + messages[1])
    assert len(decoder.ids) < 5000
    assert decoder.ids.tolist() == list(range(len(decoder.ids)))
    assert np.count_nonzero(decoder.gaussians.log_scales[:, 0] > -3) == 1000


def psnr(scene, other):
    one, other = (reference.render(vars(it), Camera(40, 40, 100.0), np.eye(4))[0][..., :3] for it in (scene, other))
    assert one.mean() > 0.2
    return -10 * np.log10(np.mean((one - other) ** 2))


def test_the_picture_is_kept():
    scene = cloud(300)
    scene = replace(scene, log_scales=scene.log_scales + 1.5)
    assert psnr(scene, round_trip(scene)) > 38


def test_the_harmonics_are_kept():
    scene = cloud(300, degree=3)
    scene = replace(scene, log_scales=scene.log_scales + 1.5)
    # On the scene's own geometry, since in this dense cloud a swap of two depths costs more than any rounding.
    kept = round_trip(scene)
    rounded = replace(scene, sh=kept.sh[KDTree(kept.means).query(scene.means)[1]])
    assert psnr(scene, rounded) > 38 > psnr(scene, scene.with_degree(0))


def test_a_real_scene_is_smaller_than_its_spz(tmp_path):
    scene = read_spz(shared("splats/biker.spz"))
    write_spz(scene, tmp_path / "scene.spz")
    assert len(encode_scene(scene)) < 0.75 * (tmp_path / "scene.spz").stat().st_size
