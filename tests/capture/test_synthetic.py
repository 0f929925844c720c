from dataclasses import replace

import av
import cv2
import numpy as np
import pytest

from support.walks import SMALL, TINY, forward_walk, loop_walk, orbit_walk, passer_mask, turning_walk, with_passer
from walksplat.capture.camera import Camera
from walksplat.capture.geometry import invert, look_at, normalised, transform
from walksplat.capture.synthetic.courtyard import courtyard
from walksplat.capture.synthetic.render import render
from walksplat.capture.synthetic.walk import demo_walk


def psnr(a, b):
    return 10 * np.log10(255**2 / np.mean((a.astype(float) - b) ** 2))


def nearest_hits(scene, origin, directions):
    """The textbook test of each ray against every triangle."""
    vertices, triangles = scene.at(0.0)
    a, b, c = vertices[triangles].transpose(1, 0, 2)
    normal, towards = np.cross(b - a, c - a), origin - a
    for_u, for_v, reach = np.cross(c - a, towards), np.cross(towards, b - a), -np.sum(towards * normal, axis=1)
    for direction in directions:
        with np.errstate(divide="ignore", invalid="ignore"):
            u, v, t = np.array([for_u @ -direction, for_v @ -direction, reach]) / (normal @ direction)
            yield t[(u >= 0) & (v >= 0) & (u + v <= 1) & (t > 0)].min()


@pytest.mark.parametrize("radial", [0.0, -0.12, 0.1])
def test_anchors_lie_where_their_rays_first_meet_the_scene(radial):
    walk = orbit_walk(1, camera=replace(SMALL, radial=radial))
    [keyframe] = walk.keyframes(1)
    assert len(keyframe.sparse_depths) > 200
    pose, chosen = keyframe.world_from_camera, slice(None, None, 8)
    directions = walk.camera.rays(keyframe.sparse_pixels[chosen]) @ pose[:3, :3].T
    errors = abs(keyframe.sparse_depths[chosen] / list(nearest_hits(walk.scene, pose[:3, 3], directions)) - 1)
    assert np.median(errors) < 1e-5
    assert errors.max() < 0.02


@pytest.mark.parametrize("radial", [0.0, -0.12])
def test_optical_flow_agrees_with_the_poses_and_depth(radial):
    walk = orbit_walk(2, degrees=2, camera=replace(SMALL, radial=radial))
    first, second = walk.keyframes(1)
    start = (first.sparse_pixels - 0.5).astype(np.float32)
    flowed, _, _ = cv2.calcOpticalFlowPyrLK(first.frame.image, second.frame.image, start, None, winSize=(11, 11))
    expected = walk.camera.project(transform(invert(second.world_from_camera), first.sparse_points))
    assert np.median(np.linalg.norm(expected - first.sparse_pixels, axis=1)) > 2
    assert np.median(np.linalg.norm(flowed + 0.5 - expected, axis=1)) < 0.15


def test_the_floor_is_at_zero_and_down_is_positive():
    pose = look_at(np.array([0.0, -1.0, -1.5]), np.array([0.3, 0.0, -1.6]))
    _, depth = render(courtyard(0), TINY, pose)
    assert abs(transform(pose, TINY.rays(TINY.pixel_grid()) * depth[..., None])[..., 1]).max() < 1e-5


def test_every_ray_meets_something_from_anywhere():
    random = np.random.default_rng(0)
    for _ in range(20):
        eye = random.uniform([-2.5, -2.5, -2.5], [2.5, -0.1, 2.5])
        camera = Camera(*random.integers(1, 80, 2).tolist(), 60.0, random.uniform(-0.1, 0.1))
        picture, depth = render(courtyard(0), camera, look_at(eye, eye + normalised(random.normal(size=3))))
        assert picture.shape == (camera.height, camera.width, 3)
        assert 0 < depth.min() <= depth.max() < 35


def test_a_picture_is_close_to_a_larger_one_shrunk():
    small, large = (orbit_walk(1, camera=camera).frame(0).image for camera in (SMALL, SMALL.resized(1280, 960)))
    assert psnr(small, cv2.resize(large, (320, 240), interpolation=cv2.INTER_AREA)) > 30


def test_a_seed_repeats():
    assert np.array_equal(courtyard.__wrapped__(0).texels, courtyard(0).texels)


def test_other_seeds_share_few_features():
    def features(walk, index):
        return cv2.SIFT_create().detectAndCompute(walk.frame(index).image, None)[1]

    def matches(other):
        pairs = cv2.BFMatcher().knnMatch(features(orbit_walk(), 0), other, 2)
        return sum(best.distance < 0.7 * second.distance for best, second in pairs)

    assert matches(features(orbit_walk(seed=1), 0)) < 0.1 * matches(features(orbit_walk(), 3))


def test_the_balloon_crosses_and_leaves_the_rest_alone():
    still = turning_walk(21, degrees=0, camera=TINY)
    walk = with_passer(still, 5, 15)
    assert not any(passer_mask(walk, index).any() for index in (0, 5, 15, 20))
    early, late = passer_mask(walk, 8), passer_mask(walk, 12)
    assert early.mean() > 0.1
    assert np.nonzero(early)[1].mean() < TINY.width / 2 < np.nonzero(late)[1].mean()
    changed = (walk.frame(8).image != still.frame(8).image).any(axis=-1)
    assert changed[early].mean() > 0.95
    assert not changed[~early].any()


def test_a_turn_has_no_parallax():
    poses = np.array(turning_walk(degrees=90).poses)
    assert np.ptp(poses[:, :3, 3], axis=0).max() == 0
    assert abs(poses[0, ::2, 2] @ poses[-1, ::2, 2]) < 0.02


def test_the_loop_sees_its_start_only_on_returning():
    walk = loop_walk(37, degrees=360)
    start = walk.keyframes(len(walk))[0].sparse_points

    def share_seen(pose):
        points = transform(invert(pose), start)
        return np.mean((points[:, 2] > 0) & (abs(SMALL.project(points) - SMALL.centre) < SMALL.centre).all(axis=1))

    assert max(map(share_seen, walk.poses[6:-6])) == 0
    assert share_seen(walk.poses[-1]) > 0.9


@pytest.mark.parametrize("make", [demo_walk, loop_walk, lambda: forward_walk(metres=5)])
def test_paths_keep_clear_of_things_and_see_texture(make):
    walk = replace(make(), camera=TINY)
    for keyframe in walk.keyframes(len(walk) // 8):
        assert walk.depth(keyframe.frame.index).min() > 0.4
        assert len(keyframe.sparse_depths) > 100


def test_the_video_decodes_to_the_frames(tmp_path):
    walk = orbit_walk(32, degrees=20)
    walk.write_video(tmp_path / "walk.mp4")
    with av.open(tmp_path / "walk.mp4") as container:
        assert "Baseline" in container.streams.video[0].profile
        frames = list(container.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(32) / 30)
    assert [index for index, frame in enumerate(frames) if frame.key_frame] == [0, 30]
    assert (frames[0].colorspace, frames[0].color_range) == (1, 1)
    # Shrunk, because 4:2:0 keeps colour at half size only.
    decoded, true = (cv2.pyrDown(cv2.pyrDown(p)) for p in (frames[9].to_ndarray(format="rgb24"), walk.frame(9).image))
    assert psnr(decoded, true) > 40
