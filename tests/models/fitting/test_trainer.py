from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from support.backend_suite import holding, psnr
from support.walks import TINY, orbit_walk, passer_mask, with_passer
from walksplat.capture.geometry import Similarity, invert, make_pose, transform
from walksplat.capture.keyframe import Correction, Tracked
from walksplat.models.backends import hardware
from walksplat.models.backends.cpu.backend import CpuBackend
from walksplat.models.depth.net import DepthNet
from walksplat.models.fitting import recipe
from walksplat.models.fitting.photometry import Glance, exposure_gains
from walksplat.models.fitting.pose_interpolation import interpolate_poses
from walksplat.models.fitting.segments import SegmentTrainers
from walksplat.models.fitting.trainer import Trainer
from walksplat.models.fitting.transients import with_better_masks

WALK = orbit_walk(32, 50, camera=TINY)
BETWEEN = [5, 15, 25]  # never keyframes


@pytest.fixture(scope="module")
def keyframes():
    return WALK.keyframes(2)


def make_trainer(first_id=0, max_splats=20_000, **changes):
    return Trainer(replace(hardware.cpu(), **changes), max_splats, lambda keyframe: keyframe.frame.image, first_id)


def fitted(keyframes, steps=500, trainer=None, net=None, rough_poses=False):
    trainer = trainer or make_trainer()
    for keyframe in keyframes:
        trainer.add(keyframe, net)
        trainer.fit_walking(4)
    breadth = trainer.breadth()
    if steps:
        trainer.reseed(trainer.views.keys(), recipe.BALANCED, breadth, net, lambda _: True)
    trainer.finish(recipe.BALANCED, breadth, np.linspace(0, 1, steps), rough_poses)
    return trainer


def score(trainer, poses=WALK.poses):
    return np.mean([psnr(trainer.backend.render(TINY, poses[i]).colour, WALK.frame(i).image / 255) for i in BETWEEN])


def subject_cover(trainer):
    """How much of the table and its flowers is painted by Gaussians that lie there."""
    gaussians = trainer.backend.snapshot()
    near = transform(invert(WALK.poses[15]), gaussians.means)[:, 2] < 2.3
    return holding(CpuBackend, gaussians[near]).render(TINY, WALK.poses[15]).alpha[WALK.depth(15) < 2].mean()


def painted(keyframe, image, **changes):
    return replace(keyframe, frame=replace(keyframe.frame, image=image.clip(0, 255).astype(np.uint8)), **changes)


@pytest.fixture(scope="module")
def clean(keyframes):
    return fitted(keyframes)


def test_new_views_look_right_and_solid(clean):
    assert score(clean) > 23.8  # with smeared flowers it is 23.5
    assert clean.backend.render(TINY, WALK.poses[15]).alpha.mean() > 0.98
    assert clean.backend.snapshot().degree == 3


def test_colours_stay_within_what_8_bit_viewers_can_blend(clean):
    assert clean.backend.snapshot().colours.max() < 1.001


def test_the_budget_is_hard_and_the_subject_keeps_its_share(keyframes):
    class Watched(CpuBackend):
        def step(self, step):
            assert len(self) <= 1000
            super().step(step)

    trainer = fitted(keyframes, trainer=make_trainer(max_splats=1000, make_backend=Watched))
    assert score(trainer) > 21
    assert subject_cover(trainer) > 0.75


def test_ids_stay_with_their_gaussians(keyframes):
    trainer = fitted(keyframes, steps=0)
    before = dict(zip(trainer.population.ids, trainer.backend.snapshot().means, strict=True))
    trainer.finish(replace(recipe.BEST, density=1), 1, np.linspace(0.5, 0.65, 110))
    after = dict(zip(trainer.population.ids, trainer.backend.snapshot().means, strict=True))
    assert len(after) == len(trainer.population) and after.keys() - before.keys()
    assert min(after.keys() - before.keys()) > max(before)
    assert np.median([np.linalg.norm(after[key] - before[key]) for key in after.keys() & before.keys()]) < 0.1


def test_corrected_keyframes_carry_their_gaussians(keyframes):
    trainer, move = fitted(keyframes, steps=0), Similarity(Rotation.random(rng=1).as_matrix(), np.ones(3), 1.7)
    before = trainer.backend.render(TINY, WALK.poses[15]).colour
    trainer.correct({k.frame.index: Correction(0, move.pose(k.world_from_camera), 1.7) for k in keyframes}, TINY)
    assert psnr(trainer.backend.render(TINY, move.pose(WALK.poses[15])).colour, before) > 60


def test_a_joining_segment_is_not_doubled(keyframes):
    segments, away = SegmentTrainers(make_trainer), Similarity(translation=np.array([5.0, 0, 0]))
    segments.apply(Tracked(None, TINY, keyframes=keyframes[::2]), None)
    alone = len(segments.current.population)
    apart = [replace(k, segment=1, world_from_camera=away.pose(k.world_from_camera)) for k in keyframes[1::2]]
    segments.apply(Tracked(None, TINY, keyframes=apart), None)
    assert len(segments.trainers[0].population) == alone
    assert not set(segments.trainers[0].population.ids) & set(segments.trainers[1].population.ids)
    segments.apply(
        Tracked(None, TINY, corrections={k.frame.index: Correction(0, k.world_from_camera) for k in keyframes[1::2]}),
        None,
    )
    assert list(segments.trainers) == [0] and len(segments.current.views) == len(keyframes)
    assert len(segments.current.population) < 1.3 * alone


def test_an_exposure_swing_does_not_reach_the_scene(keyframes, clean):
    gains = np.where(np.arange(len(keyframes)) % 4 < 2, 0.85, 1.15)
    swung = [painted(k, k.frame.image * gain) for k, gain in zip(keyframes, gains, strict=True)]
    assert score(fitted(swung)) > score(clean) - 0.7


def test_a_confidently_wrong_net_does_not_spoil_the_scene(keyframes, clean):
    bright_is_near = DepthNet(lambda pixels: pixels[:, 0] * 10)
    assert score(fitted(keyframes, net=bright_is_near)) > score(clean) - 0.5


def test_what_moved_leaves_no_ghost(keyframes):
    moving = np.zeros((TINY.height, TINY.width), bool)
    moving[40:80, 60:100] = True
    haunted = [
        painted(k, np.where(moving[..., None], [255, 0, 255], k.frame.image), moving=moving[::4, ::4])
        for k in keyframes[:9]
    ]
    colours = fitted(haunted + keyframes[9:], steps=200).backend.snapshot().colours
    assert not np.any(np.linalg.norm(colours - [1, 0, 1], axis=1) < 0.15)


def test_what_flow_missed_in_some_keyframes_leaves_no_ghost_either():
    walk = with_passer(WALK, 4, 28)
    masks = {k.frame.index: passer_mask(walk, k.frame.index) for k in WALK.keyframes(2)}
    given = [
        replace(k, frame=walk.frame(key), moving=masks[key] if key % 6 and masks[key].any() else None)
        for k, key in zip(WALK.keyframes(2), masks, strict=True)
    ]
    found = {k.frame.index: k.moving for k in with_better_masks(given, lambda k: k.frame.image)}
    for missed in (12, 18):
        mask = cv2.resize(found[missed].astype(np.uint8), (TINY.width, TINY.height)) > 0
        assert mask[masks[missed]].mean() > 0.9
        assert mask[~masks[missed]].mean() < 0.3


def test_blurred_keyframes_do_not_blur_the_scene(keyframes, clean):
    shaken = [k if i % 2 else painted(k, cv2.blur(k.frame.image, (9, 1))) for i, k in enumerate(keyframes)]
    assert score(fitted(shaken)) > score(clean) - 1


def test_gains_are_found_where_they_swing_and_nowhere_else(keyframes):
    swing = np.exp(0.3 * np.sin(np.arange(len(keyframes)) * 1.1))
    for gains in (swing, np.ones(len(keyframes))):
        glances = [
            Glance.at(painted(k, k.frame.image * gain).frame.image) for k, gain in zip(keyframes, gains, strict=True)
        ]
        np.testing.assert_allclose(exposure_gains(keyframes, glances), np.outer(gains, np.ones(3)), rtol=0.08)


def test_the_surfaces_are_where_they_should_be(clean):
    errors = np.abs(clean.backend.render(TINY, WALK.poses[15]).depth / WALK.depth(15) - 1)
    assert np.median(errors) < 0.03  # at 160 px, from an arc of 50 degrees


def test_reseeding_some_keyframes_leaves_the_others_gaussians(keyframes, clean):
    trainer, old = make_trainer(), clean.backend.snapshot()
    trainer.resume(keyframes[:10], old)
    ids = trainer.population.ids
    for keyframe in keyframes[10:]:
        trainer.add(keyframe, None)
    trainer.reseed(trainer.views.keys()[10:], recipe.FAST, 1, None, lambda _: True)
    assert set(ids) < set(trainer.population.ids)


def test_a_reseeding_that_is_called_off_changes_nothing(keyframes):
    trainer = fitted(keyframes, steps=0)
    ids = trainer.population.ids
    trainer.reseed(trainer.views.keys(), recipe.FAST, 1, None, lambda share: share < 0.5)
    np.testing.assert_array_equal(trainer.population.ids, ids)


def test_outside_a_matte_the_scene_is_empty(keyframes):
    def cut_out(keyframe):
        matte = np.uint8(255) * (WALK.depth(keyframe.frame.index) < 2)
        return replace(keyframe, frame=replace(keyframe.frame, matte=matte))

    alpha = fitted(list(map(cut_out, keyframes))).backend.render(TINY, WALK.poses[15]).alpha
    inside = WALK.depth(15) < 2
    assert alpha[inside].mean() > 0.85 and alpha[~inside].mean() < 0.04


def test_a_wrong_pose_is_pulled_back(keyframes):
    truth, nudge = keyframes[8].world_from_camera, make_pose(Rotation.from_rotvec([0, 0.004, 0]).as_matrix(), 0)
    given = [*keyframes[:8], replace(keyframes[8], world_from_camera=truth @ nudge), *keyframes[9:]]
    trainer = fitted(given, rough_poses=True)
    found = trainer.views[keyframes[8].frame.index]
    pixels = TINY.project(
        (keyframes[8].sparse_points - found.world_from_camera[:3, 3]) @ found.world_from_camera[:3, :3]
    )
    assert np.median(np.linalg.norm(pixels - keyframes[8].sparse_pixels, axis=1)) < 0.5 * 0.004 * TINY.focal


def test_adjusted_poses_are_left_alone(keyframes, clean):
    for given, found in zip(keyframes, clean.views.keyframes(), strict=True):
        np.testing.assert_array_equal(found.world_from_camera, given.world_from_camera)


def test_frames_between_keyframes_follow_them():
    poses = dict(enumerate(WALK.poses[:5]))
    after = {0: poses[0], 4: make_pose(np.eye(3), [0.4, 0, 0]) @ poses[4]}
    moved = interpolate_poses(poses, {0: poses[0], 4: poses[4]}, after)
    np.testing.assert_allclose([moved[i][0, 3] - poses[i][0, 3] for i in poses], [0, 0.1, 0.2, 0.3, 0.4], atol=1e-9)


def test_few_pictures_in_memory_give_the_same_scene(keyframes):
    class Watched(CpuBackend):
        def add_view(self, key, view):
            super().add_view(key, view)
            assert sum(planes.nbytes for planes, _ in self._views.values()) <= 250_000

    tight = fitted(keyframes, 60, make_trainer(view_bytes=240_000, make_backend=Watched))
    np.testing.assert_array_equal(tight.backend.snapshot().means, fitted(keyframes, 60).backend.snapshot().means)


def test_running_out_of_memory_lowers_the_budget_and_keeps_the_scan(keyframes):
    class Small(CpuBackend):
        def append(self, gaussians):
            if len(self) + len(gaussians) > 4500:
                raise MemoryError
            super().append(gaussians)

    trainer = fitted(keyframes, trainer=make_trainer(make_backend=Small))
    assert trainer.ran_out_of_memory
    assert trainer.max_splats < 4500 and len(trainer.population) == len(trainer.backend)
    assert score(trainer) > 19
