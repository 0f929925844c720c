"""The whole tracker, on generated walks whose poses are known."""

from dataclasses import dataclass, field, replace
from functools import cache

import cv2
import numpy as np
import pytest
from scipy.spatial import procrustes

from support.walks import TINY, forward_walk, loop_walk, orbit_walk, passer_mask, turning_walk, with_passer
from walksplat.capture.camera import Camera
from walksplat.capture.frame import Frame
from walksplat.capture.geometry import invert
from walksplat.capture.keyframe import Advice, Placement, Solution
from walksplat.capture.tracking.optimiser import map_adjustment
from walksplat.capture.tracking.settings import KeyframeSettings, TrackerSettings
from walksplat.capture.tracking.tracker import Tracker

HOLDOUT = 8


@dataclass
class Run:
    steps: list = field(default_factory=list)
    keyframes: dict = field(default_factory=dict)  # as a fitter that applied every correction would hold them
    live: dict = field(default_factory=dict)  # the same, just before the finish
    solution: Solution | None = None

    def take(self, tracked):
        for index, correction in tracked.corrections.items():
            self.keyframes[index] = self.keyframes[index].corrected(correction, tracked.camera)
        for keyframe in tracked.keyframes:
            assert keyframe.frame.index not in self.keyframes
            assert not keyframe.frame.held_out
            self.keyframes[keyframe.frame.index] = keyframe

    @property
    def segments(self):
        return {index: placement.segment for index, placement in self.solution.placements.items()}

    def advice(self, first=0, last=None):
        return {step.advice for step in self.steps[first:last]}


def track(pictures, fps=30, settings=None, **frame_fields):
    tracker, run = Tracker(settings), Run()
    for index, picture in enumerate(pictures):
        run.steps.append(
            tracker.track(Frame(index, index / fps, picture, held_out=index % HOLDOUT == 0, **frame_fields))
        )
        run.take(run.steps[-1])
    run.live = dict(run.keyframes)
    run.solution = tracker.finish()
    run.take(run.solution.last)
    assert set(run.solution.sparse_depths) == set(run.keyframes) <= set(run.solution.placements)
    return run


def path_error(placed, poses):
    """RMS distance after the best similarity, in percent of the path's diagonal."""
    truth = np.array([poses[index][:3, 3] for index in placed])
    unexplained = procrustes(truth, [placement.world_from_camera[:3, 3] for placement in placed.values()])[2]
    return 100 * np.sqrt(unexplained * truth.var(axis=0).sum()) / np.linalg.norm(np.ptp(truth, axis=0))


def rotation_error(placed, poses):
    """The worst error, in degrees, of a rotation from the first frame. A similarity fits any two positions."""
    first = min(placed)
    found = (invert(placed[first].world_from_camera) @ its.world_from_camera for its in placed.values())
    errors = (invert(motion) @ invert(poses[first]) @ poses[index] for index, motion in zip(placed, found, strict=True))
    return max(np.degrees(np.linalg.norm(cv2.Rodrigues(error[:3, :3])[0])) for error in errors)


def assert_followed(run, poses, limit=0.2):
    """Every frame with a true pose, and no other, is in one segment and near where it was."""
    assert set(run.segments) == {index for index, pose in enumerate(poses) if pose is not None}
    assert len(set(run.segments.values())) == 1
    assert path_error(run.solution.placements, poses) < limit


def pictures_of(walk):
    return [frame.image for frame in walk.frames()]


@cache
def orbit(seed=0):
    walk = orbit_walk(60, 120, seed)
    return walk, pictures_of(walk)


@cache
def orbit_run():
    return track(orbit()[1])


def test_an_orbit_gives_its_path_and_lens():
    walk, run = orbit()[0], orbit_run()
    assert_followed(run, walk.poses, 0.1)
    assert run.solution.last.camera.focal == pytest.approx(walk.camera.focal, rel=0.01)
    assert run.advice(10) <= {Advice.NONE, Advice.SLOW_DOWN}


def test_keyframes_come_promptly_with_true_depths_all_over():
    walk, run = orbit()[0], orbit_run()
    delays = [now - keyframe.frame.index for now, step in enumerate(run.steps) for keyframe in step.keyframes]
    assert len(delays) > 20
    assert max(delays) <= 16
    ratios = []
    for index, keyframe in list(run.live.items())[::6]:
        columns, rows = keyframe.sparse_pixels.astype(int).T
        ratios += list(keyframe.sparse_depths / walk.depth(index)[rows, columns])
        assert np.histogram2d(columns, rows, 3, [(0, 320), (0, 240)])[0].min() >= 5
        assert 0.3 < np.median(keyframe.sparse_depths) < 3
        assert keyframe.moving is None
    assert np.mean(np.abs(ratios / np.median(ratios) - 1) < 0.05) > 0.8


def test_the_path_check_fails_on_two_photos_with_a_wrong_rotation():
    poses = far_apart(38)[1]
    placed = {0: Placement(0, poses[0]), 1: Placement(0, poses[2])}
    assert path_error(placed, poses) < 1e-3 < 30 < rotation_error(placed, poses)


def test_settings_change_the_spacing_of_keyframes():
    sparse = track(orbit()[1][:30], settings=TrackerSettings(KeyframeSettings(view_motion=0.15)))
    assert 2 <= len(sparse.keyframes) < 0.5 * sum(index < 30 for index in orbit_run().keyframes)


def test_the_log_says_why_a_frame_was_lost(caplog):
    with caplog.at_level("DEBUG", "walksplat"):
        track([*orbit()[1][:8], np.zeros((240, 320, 3), np.uint8), *slide(1, 4)])
    assert "frame 8: lost, with too little contrast" in caplog.messages
    assert any(line.startswith("frame 9: no pose") for line in caplog.messages)


def test_a_run_repeats_exactly():
    first, second = (track(orbit()[1][:12]).solution.placements for _ in range(2))
    assert len(first) == 12
    assert all(np.array_equal(first[index].world_from_camera, second[index].world_from_camera) for index in first)


def test_a_map_too_large_to_adjust_at_once_goes_in_parts(monkeypatch):
    for name, value in (("_PART", 5), ("_PART_OVERLAP", 2), ("_MAX_OBSERVATIONS", 6)):
        monkeypatch.setattr(map_adjustment, name, value)
    walk, pictures = orbit()
    assert_followed(track(pictures[::3]), walk.poses[::3])


def test_walking_straight_ahead():
    walk = forward_walk(30, 2.5)
    assert_followed(track(pictures_of(walk)), walk.poses)


def test_photos_far_apart_one_of_them_on_its_side():
    walk = orbit_walk(7, 140, camera=Camera(300, 300, 260.0))
    pictures = pictures_of(walk)
    pictures[3] = np.rot90(pictures[3]).copy()
    run = track(pictures, fps=1, focal_hint=260 / 300)
    assert_followed(run, walk.poses, 0.3)
    assert len(run.keyframes) == 6


def far_apart(degrees):
    walk = orbit_walk(6, 5 * degrees, camera=Camera(320, 240, 320.0))
    return pictures_of(walk), walk.poses


def test_photos_that_share_little_but_the_floor():
    pictures, poses = far_apart(38)
    assert_followed(track(pictures, fps=1), poses, 0.5)


@pytest.mark.parametrize("order", [1, -1])
def test_a_step_too_long_to_measure_gets_no_wrong_pose(order):
    pictures, poses = (items[::order] for items in far_apart(42))
    run = track(pictures, fps=1)
    assert len(run.segments) >= 4
    for segment in set(run.segments.values()):
        placed = {index: its for index, its in run.solution.placements.items() if its.segment == segment}
        assert path_error(placed, poses) < 1
        assert rotation_error(placed, poses) < 2


def test_photos_of_a_turn_after_the_walk_stay_on_the_spot():
    (walk, pictures), rotation = orbit(), turning_walk(5, 120)
    run = track(pictures[24:0:-6] + pictures_of(rotation), fps=1)
    assert_followed(run, walk.poses[24:0:-6] + rotation.poses, 1.0)


def test_photos_of_a_turn_before_the_walk_stay_on_the_spot():
    walk, rotation = orbit_walk(4, 48, seed=1), turning_walk(5, 100, seed=1)
    run = track(pictures_of(rotation)[::-1] + pictures_of(walk), fps=1)
    assert_followed(run, rotation.poses[::-1] + walk.poses, 1.0)


def test_a_wide_bent_lens_does_not_turn_the_depths_inside_out():
    walk = loop_walk(12, 150, camera=Camera(480, 320, 190.0, -0.05))
    run = track(pictures_of(walk), fps=3)
    assert_followed(run, walk.poses, 0.3)
    assert run.solution.last.camera.focal == pytest.approx(190, rel=0.03)
    assert run.solution.last.camera.radial == pytest.approx(-0.05, abs=0.01)


def test_a_covered_lens():
    walk, pictures = orbit()
    dark = list(np.random.default_rng(0).integers(0, 8, (60, 240, 320, 3), np.uint8))
    run = track(pictures[:20] + dark + pictures[28:45])
    assert_followed(run, walk.poses[:20] + [None] * 60 + walk.poses[28:45])
    assert run.advice(20, 80) == {Advice.TOO_DARK}
    assert run.steps[86].placement.segment == run.steps[19].placement.segment


def test_a_jump_to_an_earlier_place():
    walk, pictures = orbit()
    run = track(pictures[:50] + pictures[3:10])
    assert_followed(run, walk.poses[:50] + walk.poses[3:10])
    assert run.steps[50].placement.segment == run.steps[49].placement.segment


def test_a_new_segment_joins_the_old_one_when_they_meet():
    walk = loop_walk(40, 200)
    order = [*range(14), *range(39, 7, -1)]
    pictures, poses = pictures_of(walk), [walk.poses[index] for index in order]
    run = track([pictures[index] for index in order], fps=10)
    assert run.steps[20].placement.segment != run.steps[13].placement.segment
    joined = next(now for now in range(21, 46) if run.steps[now].placement.segment == run.steps[13].placement.segment)
    assert run.advice(20, joined) == {Advice.LOST} and Advice.LOST not in run.advice(joined)
    assert_followed(run, poses, 0.3)
    assert len({keyframe.segment for keyframe in run.live.values()}) == 1
    assert path_error(run.live, poses) < 0.5
    scales = [
        np.median(keyframe.sparse_depths / walk.depth(order[index])[*keyframe.sparse_pixels.astype(int).T[::-1]])
        for index, keyframe in list(run.live.items())[::5]
    ]
    assert max(scales) / min(scales) < 1.1


def wall(seed, period=1200):
    """Two bands of noise that repeat, for a camera that slides past them."""
    noise = np.random.default_rng(seed).integers(0, 256, (40, period // 6, 3), np.uint8)
    return cv2.resize(np.tile(noise, (1, 6, 1)), None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC)


def slide(count, step, seed=0, period=1200):
    bands = wall(seed, period)
    return [np.vstack([bands[:120, step * i :][:, :320], bands[120:, 2 * step * i :][:, :320]]) for i in range(count)]


@pytest.mark.parametrize("poster", [False, True])
def test_a_cut_to_an_unrelated_scene_stays_apart(poster):
    walk, pictures = orbit()
    elsewhere = slide(15, 4)
    for index, picture in list(enumerate(elsewhere))[4:] if poster else []:  # A piece of the first scene hangs here.
        picture[10:110, 180 - 4 * index : 300 - 4 * index] = pictures[10][70:170, 100:220]
    run = track(pictures[:20] + elsewhere)
    assert len(run.segments) == 35
    assert (
        len({run.segments[index] for index in range(20)}) == len({run.segments[index] for index in range(20, 35)}) == 1
    )
    assert run.segments[0] != run.segments[20]
    assert run.steps[20].advice == Advice.LOST
    assert path_error({index: run.solution.placements[index] for index in range(20)}, walk.poses) < 0.2


def past_a_poster(seed, count):
    """At the ninth picture the poster is in the middle, and fills two thirds of it."""
    poster, pictures = wall(9)[:210, :250], slide(count, 20, seed)
    for index, picture in enumerate(pictures):
        wide = np.pad(picture, [(0, 0), (300, 300), (0, 0)])
        wide[15:225, 575 - 30 * index :][:, :250] = poster
        picture[:] = wide[:, 300:-300]
    return pictures


def test_two_places_that_show_the_same_large_poster_stay_apart():
    run = track(past_a_poster(0, 12) + past_a_poster(1, 12), fps=5)
    assert {run.segments[index] for index in range(12)}.isdisjoint(run.segments[index] for index in range(12, 24))


def test_an_exact_twin_further_along_closes_no_loop():
    pictures = slide(50, 12, period=480)
    assert np.abs(pictures[5].astype(int) - pictures[45]).max() <= 1
    poses = [np.eye(4) + index * np.eye(4, k=3) for index in range(50)]
    assert_followed(track(pictures), poses, 1.0)


def test_a_long_loop_closes_and_moves_its_keyframes():
    walk = loop_walk(70, 390)
    run = track(pictures_of(walk), fps=10)
    assert_followed(run, walk.poses, 0.15)
    assert path_error(run.live, walk.poses) < 0.2
    assert any(min(step.corrections, default=99) < 35 for step in run.steps[55:])


@pytest.mark.parametrize("degrees", [0, 80])
def test_standing_still_or_turning_on_the_spot_gives_nothing(degrees):
    run = track(pictures_of(turning_walk(25, degrees)), fps=15)
    assert not run.segments
    assert not run.keyframes
    assert run.advice() == {Advice.STEP_SIDEWAYS}


@pytest.mark.parametrize("order", [1, -1])
def test_a_pure_turn_before_or_after_the_walk_is_posed(order):
    (walk, pictures), rotation = orbit(), turning_walk(25, 100)
    poses = (rotation.poses[::-1] + walk.poses[:25])[::order]
    run = track((pictures_of(rotation)[::-1] + pictures[:25])[::order])
    assert_followed(run, poses, 0.6)
    first, last = (run.solution.placements[index].world_from_camera for index in (0, 49))
    left_over = (invert(first) @ last)[:3, :3] @ (invert(poses[0]) @ poses[49])[:3, :3].T
    assert np.degrees(np.linalg.norm(cv2.Rodrigues(left_over)[0])) < 1


def test_an_exposure_swing():
    walk, pictures = orbit()
    gains = 2 ** (1.4 * np.sin(np.arange(30) * 0.7) - 0.6)
    run = track([cv2.convertScaleAbs(pictures[index], alpha=gain) for index, gain in enumerate(gains)])
    assert_followed(run, walk.poses[:30])
    assert all(keyframe.moving is None for keyframe in run.keyframes.values())


def test_a_passing_object_is_masked_and_drags_nothing():
    walk = with_passer(orbit_walk(45, 45), 8, 40)
    run = track(pictures_of(walk))
    assert_followed(run, walk.poses)
    crossed = [index for index in run.keyframes if 14 <= index <= 34]
    assert len(crossed) >= 5
    for index in crossed[::2]:
        truth = passer_mask(walk, index)
        mask = cv2.resize(run.keyframes[index].moving.astype(np.uint8), (320, 240)) > 0
        assert mask[truth].mean() > 0.95
        assert mask[~truth].mean() < 0.15


def test_a_subject_far_nearer_than_its_background_has_sparse_depths():
    far, near = wall(0), wall(1)[:130, :110]
    pictures = [far[:, 30 * index :][:, :320].copy() for index in range(8)]
    for index, picture in enumerate(pictures):  # The camera turns to keep the subject in the middle.
        picture[:80] = far[:80, 36 * index :][:, :320]
        picture[100:230, 105:215] = near
    run = track(pictures, fps=1)
    for pixels, _ in run.solution.sparse_depths.values():
        assert np.sum((np.abs(pixels - (160, 165)) < 45).all(axis=1)) >= 20
    assert len(run.solution.sparse_depths) >= 5


def test_sharp_frames_are_preferred():
    walk = orbit_walk(40, 24)
    pictures = [picture if index % 2 else cv2.blur(picture, (5, 1)) for index, picture in enumerate(pictures_of(walk))]
    run = track(pictures)
    assert len(run.keyframes) >= 6
    assert all(index % 2 for index in run.keyframes)


@pytest.mark.parametrize("camera", [TINY, TINY.resized(1280, 960)])
def test_results_are_at_the_frames_own_size(camera):
    size = camera.width, camera.height
    run = track([cv2.resize(picture, size, interpolation=cv2.INTER_AREA) for picture in orbit()[1][:16]])
    found = run.solution.last.camera
    assert (found.width, found.height) == size
    assert found.focal == pytest.approx(camera.focal, rel=0.05)
    pixels = np.concatenate([pixels for pixels, _ in run.solution.sparse_depths.values()])
    assert pixels.min() >= 0
    assert pixels.max(axis=0) == pytest.approx(size, rel=0.05)


def test_dropped_frames_leave_gaps():
    (walk, pictures), tracker = orbit(), Tracker()
    kept = [0, 1, 2, 7, 8, 15, 16, 17, 26, 27, 30]
    for index in kept:
        tracker.track(replace(Frame(index, index / 30, pictures[index]), blank=np.zeros((240, 320), bool)))
    placements = tracker.finish().placements
    assert list(placements) == kept
    assert path_error(placements, walk.poses) < 0.2


@pytest.mark.parametrize("shape", [(240, 320), (1, 1), (3, 500), (500, 40)])
def test_blank_pictures_and_noise_give_no_pose(shape):
    blank = [np.full((*shape, 3), 128, np.uint8)] * 3
    noise = list(np.random.default_rng(0).integers(0, 256, (6, *shape, 3), np.uint8))
    run = track(blank + noise)
    assert not run.segments
    assert run.advice(0, 3) == {Advice.LOW_TEXTURE}


def test_no_frames_at_all():
    assert not Tracker().finish().placements


def test_walking_the_same_ground_again_adds_little():
    walk, pictures = orbit()
    once, again = track(pictures), track((pictures + pictures[::-1]) * 2)
    assert_followed(again, (list(walk.poses) + list(walk.poses)[::-1]) * 2)
    assert len(again.keyframes) < 1.6 * len(once.keyframes)
