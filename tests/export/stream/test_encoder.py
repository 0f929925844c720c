from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from support.streams import CAMERA, PATH, UP, assert_same_scene, churning_scan, cloud, decoded, kinds
from walksplat.capture.geometry import Similarity
from walksplat.export.stream.changes import find_slots
from walksplat.export.stream.encoder import StreamEncoder
from walksplat.export.stream.wire import Kind, split
from walksplat.models.gaussians import Gaussians

PIXEL = 1 / CAMERA.focal


class Link:
    """An encoder, and a viewer that gets all it says."""

    def __init__(self, **options):
        self.encoder, self.viewer, self.now = StreamEncoder(**options), decoded(), 0.0

    def show(self, gaussians, ids=None, seconds=1.0, path=PATH):
        self.now += seconds
        ids = np.arange(len(gaussians)) if ids is None else ids
        data = self.encoder.update(ids, gaussians, CAMERA, path, UP, self.now)
        self.viewer.push(data)
        return data

    def settle(self, gaussians, ids=None):
        while Kind.UPDATE in kinds(self.show(gaussians, ids)):
            pass

    def holds(self, gaussians, within=PIXEL):
        """For each Gaussian, whether the viewer has one there."""
        return KDTree(self.viewer.gaussians.means).query(gaussians.means)[0] < within


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(0, 2**62), unique=True), st.lists(st.integers(0, 2**62)))
def test_slots_are_found_for_any_ids(owners, others):
    owners = [slot for owner in owners for slot in (owner, -1)]
    ids = [*owners[::2], *others]
    slots = find_slots(np.array(owners, np.int64), np.array(ids, np.int64))
    assert slots.tolist() == [owners.index(one) if one in owners else -1 for one in ids]


@pytest.mark.parametrize("seed", range(3))
def test_after_any_edits_the_viewer_catches_up(seed):
    rng, link, scene = np.random.default_rng(seed), Link(bitrate=50_000), cloud(2000, seed)
    for _ in range(8):
        ids = rng.permutation(2000)[: rng.integers(2000)]
        scene = replace(scene, means=scene.means + rng.normal(0, 0.02, (2000, 3)) * (rng.random((2000, 1)) < 0.3))
        link.show(scene[ids], ids * 10**12)
    link.settle(scene[ids], ids * 10**12)
    assert len(link.viewer.ids) == len(ids)
    assert link.holds(scene[ids]).all()
    assert link.viewer.ids.max() < 2000


def test_only_visible_changes_are_sent_and_ids_stay():
    link, scene = Link(), cloud(1000)
    link.show(scene)
    before = link.viewer.gaussians
    assert link.show(replace(scene, means=scene.means + 1e-6, sh=scene.sh + 0.003)) == b""
    recoloured = replace(scene, sh=scene.sh + (np.arange(1000) < 10)[:, None, None])
    assert len(link.show(recoloured)) < 500
    np.testing.assert_array_equal(link.viewer.gaussians.means, before.means)
    assert np.count_nonzero((link.viewer.gaussians.colours != before.colours).any(axis=1)) == 10


@pytest.mark.parametrize("field", ["means", "log_scales", "quaternions", "opacity_logits", "sh"])
def test_slow_drift_in_any_field_adds_up_to_an_update(field):
    link, scene = Link(), replace(cloud(1), log_scales=[[-4, -5, -6]])
    link.show(scene)
    step = 2e-5 if field == "means" else 0.005
    sent = [link.show(replace(scene, **{field: getattr(scene, field) + step * index})) for index in range(1, 80)]
    assert 0 < sum(Kind.UPDATE in kinds(data) for data in sent) < 30


def test_a_change_costs_less_than_a_new_splat_and_follows_the_camera_closer():
    link, scene = Link(), cloud(5000)
    first = link.show(scene)
    scene = replace(scene, means=scene.means + np.random.default_rng(1).normal(0, PIXEL, (5000, 3)))
    assert len(link.show(scene)) < len(first) / 2
    assert link.holds(scene).mean() > 0.99
    scene, close = replace(scene, sh=-scene.sh), PATH.copy()
    close[0, 2, 3] = 0.99
    link.show(scene, path=close)
    assert link.holds(scene, PIXEL / 8).mean() > 0.9


def test_updates_use_the_budget_and_stay_within_it():
    sent = [
        sum(len(whole) for kind, whole in split(data) if kind in (Kind.UPDATE, Kind.STATUS))
        for data in churning_scan(previews=21, count=10_000, bitrate=400_000)
    ]
    assert sent[0] <= 50_000
    assert 0.85 * 500_000 < sum(sent[1:]) <= 500_000


def test_a_long_path_takes_a_small_share():
    link, path = Link(), np.tile(np.eye(4), (2000, 1, 1))
    path[:, :3, 3] = np.random.default_rng(0).normal(size=(2000, 3))
    sent = sum(len(link.show(cloud(0), seconds=0.5, path=np.roll(path, index, axis=0))) for index in range(120))
    assert len(link.viewer.status["path"]) == 2000
    assert sent < 0.06 * 60 * 250_000


def test_new_gaussians_in_view_go_before_all_and_large_before_small():
    link, old = Link(bitrate=100_000), cloud(3000)
    old = replace(old, log_scales=old.log_scales + 2)
    link.settle(old)
    behind, ahead = cloud(3000, seed=1, centre=(0, 0, -1)), cloud(300, seed=2, centre=(0, 0, 2))
    behind = replace(behind, log_scales=behind.log_scales + 4 * (np.arange(3000) < 50)[:, None])
    link.show(Gaussians.concatenate([replace(old, sh=-old.sh), behind, ahead]))
    assert link.holds(ahead, 2 * PIXEL).all()
    assert link.holds(behind)[:50].all()
    assert link.holds(behind).mean() < 0.3


def test_a_turned_world_is_replaced_at_once():
    link, scene = Link(bitrate=100_000), cloud(5000)
    link.settle(scene)
    upright = Similarity(Rotation.from_rotvec([0.4, 0.1, 0]).as_matrix(), np.array([0, -1.5, 0]), 2.0)
    path = upright.pose(PATH[0])[None]
    assert Kind.SNAPSHOT in kinds(link.show(scene.transformed(upright), seconds=0.1, path=path))
    assert len(link.viewer.ids) == 5000
    assert link.holds(scene.transformed(upright), 2 * PIXEL).all()
    assert link.viewer.status["path"][0][:3] == [0, -1.5, 0]
    assert Kind.UPDATE not in kinds(link.show(scene.transformed(upright), path=path))


def test_what_a_loop_closure_moves_is_never_left_in_its_old_place():
    link, still, moving = Link(bitrate=100_000), cloud(4000), cloud(3000, seed=1, centre=(1, 0, 1))
    link.settle(Gaussians.concatenate([still, moving]))
    moved = moving.transformed(Similarity(translation=np.array([0, 0.5, 0])))
    assert Kind.SNAPSHOT not in kinds(link.show(Gaussians.concatenate([still, moved])))
    assert link.holds(still).all()
    assert link.holds(moved, 2 * PIXEL).any()
    assert not link.holds(moving, 2 * PIXEL).any()


def test_past_the_limit_the_most_visible_are_kept():
    link, small, large = Link(max_splats=1000), cloud(1000), cloud(400, seed=1, centre=(0.5, 0, 1))
    large = replace(large, log_scales=large.log_scales + 3)
    link.show(small)
    link.settle(Gaussians.concatenate([small, large]))
    assert link.viewer.ids.tolist() == list(range(1000))
    assert link.holds(large).all()


def test_a_whole_large_scene_can_vanish():
    link = Link(bitrate=1e8)
    link.settle(cloud(70_000))
    assert len(link.viewer.ids) == 70_000
    link.show(cloud(0))
    assert len(link.viewer.ids) == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("field", ["means", "log_scales", "quaternions", "opacity_logits", "sh"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 0, 1e30, -1e30])
def test_a_fit_that_blows_up_does_not_break_the_stream(field, value):
    link, scene = Link(max_splats=100), cloud(20)
    link.show(scene[:10])
    getattr(scene, field)[9:11] = value
    link.show(scene)
    assert link.holds(scene[np.r_[:9, 11:20]]).all()


def test_snapshots_for_late_joiners_repeat_exactly_what_the_updates_built():
    viewer, checked = decoded(), 0
    for data in churning_scan(previews=14, count=15_000):
        messages = list(split(data))
        viewer.push(b"".join(whole for kind, whole in messages if kind == Kind.UPDATE))
        if snapshot := [whole for kind, whole in messages if kind in (Kind.SNAPSHOT, Kind.PART)]:
            assert_same_scene(viewer, decoded(*snapshot))
            checked += 1
    assert checked >= 2
