"""A tiny made-up scan, for tests of what is stored: cameras on a circle round a cloud of points."""

from dataclasses import astuple, replace

import numpy as np

from walksplat.capture.camera import Camera
from walksplat.capture.frame import Frame
from walksplat.capture.geometry import invert, look_at, transform
from walksplat.capture.keyframe import Keyframe, Placement, Tracked
from walksplat.capture.saved_map import TABLES, SavedMap
from walksplat.edge.store.scan import Scan, Segment
from walksplat.models.gaussians import Gaussians

CAMERA = Camera(64, 48, 60.0, 0.02)
POINTS = np.random.default_rng(0).uniform(-0.6, 0.6, (20, 3))
KEYFRAME_EVERY = 3


def pose_at(index):
    return look_at(np.array([3 * np.sin(index / 10), -1, -3 * np.cos(index / 10)]), np.zeros(3))


def frame_at(index):
    ramps = CAMERA.pixel_grid() * 3
    image = np.dstack([ramps, np.full(ramps.shape[:2], index * 7 % 256)]).astype(np.uint8)
    blank = ramps[..., 1] < 12 if index == 6 else None
    return Frame(index, index / 30, image, up=-pose_at(index)[1, :3], focal_hint=0.9, blank=blank, turns=index % 4)


def keyframe_at(index, segment=0):
    local = transform(invert(pose_at(index)), POINTS)
    moving = np.random.default_rng(index).random((5, 7)) < 0.3 if index % 2 else None
    return Keyframe(frame_at(index), segment, CAMERA, pose_at(index), CAMERA.project(local), local[:, 2], moving)


def tracked_at(index, segment=0):
    keyframes = [] if index % KEYFRAME_EVERY else [keyframe_at(index, segment)]
    return Tracked(Placement(segment, pose_at(index)), CAMERA, keyframes=keyframes)


def gaussians_of(count=20):
    colours = np.random.default_rng(count).normal(0, 0.3, (count, 4, 3))
    return Gaussians(
        POINTS[:count], np.full((count, 3), -3), np.tile([1, 0, 0, 0], (count, 1)), np.ones(count), colours
    )


def segment_of(indices, segment=0, gaussians=None):
    keyframes = [keyframe_at(index, segment) for index in indices if index % KEYFRAME_EVERY == 0]
    return Segment(keyframes, {index: (index / 30, pose_at(index)) for index in indices}, gaussians)


def small_scan():
    return Scan([segment_of(range(9), 0, gaussians_of()), segment_of(range(12, 15), 1)])


def map_of(scan):
    """A map without pictures, in which every keyframe of the first segment observes every point."""
    keyframes = scan.segments[0].keyframes
    sizes = dict.fromkeys(TABLES, 0) | {"cameras": 1, "keyframes": len(keyframes), "landmarks": len(POINTS)}
    sizes["keyframe_observations"] = len(keyframes) * len(POINTS)
    tables = {name: np.zeros(size, TABLES[name]) for name, size in sizes.items()}
    tables["cameras"][0] = *astuple(CAMERA), CAMERA.focal, 1
    rows, landmarks, seen = tables["keyframes"], tables["landmarks"], tables["keyframe_observations"]
    rows["frame"], rows["observations"] = [each.frame.index for each in keyframes], len(POINTS)
    rows["pose"] = [each.world_from_camera for each in keyframes]
    local = transform(invert(rows["pose"][0]), POINTS)
    landmarks["point"], landmarks["observations"] = np.c_[local[:, :2], np.ones(len(local))] / local[:, 2:], len(rows)
    seen["landmark"] = np.tile(range(len(POINTS)), len(rows))
    seen["pixel"] = np.concatenate([each.sparse_pixels for each in keyframes])
    return SavedMap(**tables)


def write_journal(folder, count):
    with folder.journal() as journal:
        for index in range(count):
            journal.add(frame_at(index), tracked_at(index))


def assert_same_scan(found, expected):
    assert len(found.segments) == len(expected.segments)
    for ours, theirs in zip(found.segments, expected.segments, strict=True):
        assert list(ours.trajectory) == list(theirs.trajectory)
        for index, (seconds, pose) in theirs.trajectory.items():
            assert ours.trajectory[index][0] == seconds
            np.testing.assert_allclose(ours.trajectory[index][1], pose, atol=1e-9)
        for pair in zip(ours.keyframes, theirs.keyframes, strict=True):
            _assert_same_keyframe(*pair)
        assert (ours.gaussians is None) == (theirs.gaussians is None)
        if theirs.gaussians is not None:
            np.testing.assert_allclose(ours.gaussians.means, theirs.gaussians.means, atol=1e-6)
            np.testing.assert_allclose(ours.gaussians.sh, theirs.gaussians.sh, atol=1e-6)


def _assert_same_keyframe(ours, theirs):
    assert (ours.segment, ours.camera) == (theirs.segment, theirs.camera)
    no_arrays = {"image": None, "up": None, "blank": None}
    assert replace(ours.frame, **no_arrays) == replace(theirs.frame, **no_arrays)
    assert np.abs(ours.frame.image.astype(int) - theirs.frame.image).mean() < 1
    assert np.array_equal(ours.moving, theirs.moving) and np.array_equal(ours.frame.blank, theirs.frame.blank)
    np.testing.assert_allclose(ours.frame.up, theirs.frame.up, atol=1e-9)
    np.testing.assert_allclose(ours.world_from_camera, theirs.world_from_camera, atol=1e-9)
    np.testing.assert_allclose(ours.sparse_points, theirs.sparse_points, atol=1e-5)
