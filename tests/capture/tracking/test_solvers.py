"""The parts, each against a known answer."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from walksplat.capture.camera import Camera
from walksplat.capture.geometry import transform
from walksplat.capture.tracking.frontend import patches
from walksplat.capture.tracking.frontend.features import describe, match
from walksplat.capture.tracking.loops.place_index import PlaceIndex
from walksplat.capture.tracking.optimiser.bundle import Bundle, FocalPrior, retracted
from walksplat.capture.tracking.optimiser.pnp import epipolar_motion

CAMERA = Camera(640, 480, 500.0, -0.04)


def texture(seed):
    noise = np.random.default_rng(seed).integers(0, 256, (40, 50), np.uint8)
    return cv2.resize(noise, None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC)


def exact_bundle(random, cameras=6, count=150):
    points = np.c_[random.uniform(-0.4, 0.4, (count, 2)), random.uniform(0.3, 1, count)]
    positions = np.c_[points[:, :2], np.ones(count)] / points[:, 2:]
    poses = retracted(np.tile(np.eye(4), (cameras, 1, 1)), random.normal(0, 0.12, (cameras, 6)))
    pixels = np.stack([CAMERA.project(transform(pose, positions)) for pose in poses], axis=1).reshape(-1, 2)
    hosts, priors = np.tile(np.eye(4), (count, 1, 1)), np.tile([0.6, 1e-4], (count, 1))
    starts, seen_by = np.arange(count + 1) * cameras, np.tile(np.arange(cameras), count)
    return Bundle(CAMERA, poses, cameras - 2, hosts, points, priors, starts, seen_by, pixels, FocalPrior(500, 1e-3))


@pytest.mark.parametrize("seed", range(3))
def test_adjustment_recovers_poses_and_lens_despite_outliers(seed):
    random = np.random.default_rng(seed)
    truth = exact_bundle(random)
    assert truth.errors().max() < 1e-9
    poses, pixels = truth.poses.copy(), truth.pixels.copy()
    poses[: truth.free] = retracted(poses[: truth.free], random.normal(0, 0.003, (truth.free, 6)))
    pixels[::25] += random.uniform(20, 50, pixels[::25].shape)
    start = replace(truth, camera=Camera(640, 480, 490.0), poses=poses, pixels=pixels, points=truth.points * 1.01)
    solved, variances = start.solved(40)
    assert solved.poses == pytest.approx(truth.poses, abs=1e-3)
    assert solved.camera.focal == pytest.approx(500, abs=0.5)
    assert solved.camera.radial == pytest.approx(-0.04, abs=0.003)
    assert 0 < np.median(variances) < 0.02**2


@pytest.mark.parametrize("seed", range(5))
def test_patches_are_found_to_a_tenth_of_a_pixel_under_a_warp_and_a_new_exposure(seed):
    random, gray = np.random.default_rng(seed), texture(seed)
    linear, translation = np.eye(2) + random.uniform(-0.12, 0.12, (2, 2)), random.uniform(-3, 3, 2)
    warped = cv2.warpAffine(gray, np.c_[linear, translation], gray.shape[::-1], flags=cv2.INTER_CUBIC)
    pixels, warps = random.uniform(70, 170, (50, 2)), np.tile(1.1 * np.eye(2), (50, 1, 1))
    truth = (pixels - 0.5) @ linear.T + translation + 0.5
    templates, guesses = patches.cut(gray, pixels, warps), truth + random.uniform(-4, 4, truth.shape)
    found, _, ncc = patches.align(cv2.convertScaleAbs(warped, alpha=0.5, beta=30), templates, guesses, warps, 4)
    assert np.quantile(np.linalg.norm(found - truth, axis=1), 0.8) < 0.1
    assert np.median(ncc) > 0.98


def test_patches_outside_the_picture_are_not_found():
    pixels, warps = np.array([[-5, 20], [1e9, 1e9], [np.nan, 9], [1, 1]]), np.tile(np.eye(2), (4, 1, 1))
    templates = patches.cut(texture(0), pixels, warps)
    assert not patches.align(texture(0), templates, pixels, warps, 3)[2].any()


def test_a_place_is_recalled_from_a_turned_and_nearer_picture():
    places = PlaceIndex()
    for number in range(12):
        places.add(number, describe(texture(number), thorough=False))
    again = cv2.warpAffine(texture(7), cv2.getRotationMatrix2D((150, 120), 25, 1.2), (300, 240))
    assert places.query(describe(again, thorough=False))[0][0] == 7


def test_degenerate_geometry_raises_nothing():
    features = describe(texture(0), thorough=False)
    matches = match(features, features)
    assert np.array_equal(matches.source, matches.target)
    for normalised_xy in (np.zeros((30, 2)), np.linspace([0, 0], [1, 1], 30)):
        motion = epipolar_motion(normalised_xy, normalised_xy, 0.002)
        assert motion is None or np.isfinite(motion).all()
