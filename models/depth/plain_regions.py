"""Depth where stereo has no texture to match: plain walls, floors and ceilings from fitted planes, and the sky.

Only planes that bound the scene count, which are those with little seen behind them. Each ray ends at the first of
these, as in a room, and a region takes that depth only if the matched cells round it agree.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from ...capture.arrays import Floats, Ints, Mask
from ...capture.geometry import invert, transform
from .depth_map import INFERRED, MATCHED, DepthMap

SKY_DISTANCE = 80  # typical depths: no parallax shows there, and every format can hold it
_PLAIN = 12.0  # variance of grey levels
_MIN_REGION = 0.004  # of the picture
_SAMPLES, _HYPOTHESES, _MAX_PLANES = 400, 48, 8  # the first for each map
_ON_PLANE, _BEHIND = 0.02, 0.12  # of the camera's distance from it
_MIN_SUPPORT, _MAX_BEHIND = 0.02, 0.4  # of all samples, and of the plane's own
_AGREES, _MIN_AGREEING = 0.06, 0.6  # relative depth, and the share of a region's rim
_BLUE, _BRIGHT, _WHITE = 20, 140, 240  # levels: of blue over red, of blue, and of an overcast sky


def surface_samples(depth: DepthMap) -> Floats:
    """Some matched points and their normals, (N, 6) in the world."""
    matched = np.dstack([depth.points(), depth.normals()])[depth.confidence > MATCHED]
    return matched[:: 1 + len(matched) // _SAMPLES].copy()


def completed(depth: DepthMap, samples: Sequence[Floats], typical_depth: float) -> DepthMap:
    """The map with its plain regions filled, from its own and its neighbours' samples. The world's +y is down."""
    rays, usable, matched = depth.rays(), depth.photo[..., 3] > 127, depth.confidence > MATCHED
    planes, confidence, plain = depth.planes.copy(), depth.confidence.copy(), usable & (depth.texture < _PLAIN)
    sky = _sky(depth, rays, plain, typical_depth)
    planes[sky], confidence[sky] = (1 / (SKY_DISTANCE * typical_depth), 0, 0), INFERRED

    everything, pose = np.concatenate(samples), depth.world_from_camera
    bounds = _bounding_planes(transform(invert(pose), everything[:, :3]), everything[:, 3:] @ pose[:3, :3])
    if len(bounds):
        first = bounds[(rays @ bounds.T).argmax(axis=2)]
        envelope = np.dstack([np.sum(first * rays, axis=2), first[..., :2] / depth.camera.focal])
        agrees = np.abs(envelope[..., 0] - planes[..., 0]) < _AGREES * planes[..., 0]
        regions = _regions(plain & ~matched & ~sky & (envelope[..., 0] > 1 / (SKY_DISTANCE * typical_depth)))
        rims = cv2.dilate(regions.astype(np.float32), np.ones((5, 5), np.uint8)).astype(np.intp)[matched]
        votes, voters = (np.bincount(rims, weights, regions.max() + 1) for weights in (agrees[matched], None))
        filled = (votes > _MIN_AGREEING * voters)[regions] & (regions > 0)
        planes[filled], confidence[filled] = envelope[filled], INFERRED
    return replace(depth, planes=planes, confidence=confidence)


def _regions(cells: Mask) -> Ints:
    """A label for each connected region of some size, and zero elsewhere."""
    labels: Ints = cv2.connectedComponents(cells.astype(np.uint8), connectivity=4)[1].astype(np.intp)
    return np.where(np.bincount(labels.ravel())[labels] > _MIN_REGION * labels.size, labels, 0)


def _sky(depth: DepthMap, rays: Floats, plain: Mask, typical_depth: float) -> Mask:
    """Regions of the sky's colours that keep above the horizon, and in which next to nothing was matched nearby."""
    red, blue = depth.photo[..., 0].astype(np.int16), depth.photo[..., 2]
    regions = _regions(
        plain & (((blue > red + _BLUE) & (blue > _BRIGHT)) | (depth.photo[..., :3].min(axis=2) > _WHITE))
    )
    near = (depth.confidence > MATCHED) & (depth.planes[..., 0] > 0.2 / typical_depth)
    below = rays @ depth.world_from_camera[1, :3] > 0.05
    area, solid, low = (np.bincount(regions.ravel(), weights) for weights in (None, near.ravel(), below.ravel()))
    sky: Mask = ((solid < 0.15 * area) & (low < 0.01 * area))[regions] & (regions > 0)
    return sky


def _bounding_planes(points: Floats, normals: Floats) -> Floats:
    """Sequential RANSAC on oriented points in camera axes. A plane is the n (3,) for which n @ point = 1."""
    random, found, left = np.random.default_rng(0), [], np.ones(len(points), bool)
    least = max(12, _MIN_SUPPORT * len(points))
    for _ in range(_MAX_PLANES):
        if left.sum() < least:
            break
        own, facing = points[left], normals[left]
        tried = random.integers(len(own), size=_HYPOTHESES)
        guesses = facing[tried] / (np.sum(facing[tried] * own[tried], axis=1, keepdims=True) + 1e-12)
        fits = (np.abs(own @ guesses.T - 1) < 2 * _ON_PLANE) & (facing @ facing[tried].T > 0.85)
        inliers = fits[:, fits.sum(axis=0).argmax()]
        for _ in range(3):
            plane = np.linalg.lstsq(own[inliers], np.ones(inliers.sum()))[0]
            inliers = (np.abs(own @ plane - 1) < _ON_PLANE) & (facing @ plane > 0.7 * np.linalg.norm(plane))
        if inliers.sum() >= least and np.sum(points @ plane > 1 + _BEHIND) < _MAX_BEHIND * inliers.sum():
            found.append(plane)
        left &= np.abs(points @ plane - 1) > 2 * _ON_PLANE
    return np.array(found, np.float32)
