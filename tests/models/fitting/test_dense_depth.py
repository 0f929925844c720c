"""Stereo and its completion, against generated walks' true depths."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from support.walks import SMALL, orbit_walk
from walksplat.capture.geometry import look_at
from walksplat.capture.synthetic import paths
from walksplat.capture.synthetic.interiors import corridor
from walksplat.capture.synthetic.mesh_builder import at
from walksplat.capture.synthetic.walk import Walk
from walksplat.models.depth.depth_map import MATCHED
from walksplat.models.depth.stereo import StereoSettings
from walksplat.models.fitting.dense_depth import DenseDepth
from walksplat.models.fitting.surface_seeding import surface_seeds

SETTINGS = StereoSettings(sweeps=(4, 3))


def maps_of(keyframes):
    keys = [keyframe.frame.index for keyframe in keyframes]
    return DenseDepth(keyframes, lambda keyframe: keyframe.frame.image, SETTINGS).maps(keys, lambda _: True)


def compared(walk, maps):
    """Each cell's depth, true depth and confidence."""
    true = [cv2.resize(walk.depth(key), its.confidence.shape[::-1]) for key, its in maps.items()]
    return (
        1 / np.array([its.planes[..., 0] for its in maps.values()]),
        np.array(true),
        np.array([its.confidence for its in maps.values()]),
    )


@pytest.fixture(scope="module")
def orbit():
    walk = orbit_walk(12, 60)
    return walk, maps_of(walk.keyframes(1))


def test_confident_depths_are_right(orbit):
    found, true, confidence = compared(*orbit)
    errors = np.abs(found / true - 1)[confidence > MATCHED]
    assert len(errors) > 0.5 * found.size
    assert np.median(errors) < 0.01 and np.mean(errors > 0.05) < 0.1


def test_seeds_lie_flat_on_the_floor(orbit):
    seeds, owners = surface_seeds(orbit[1], 5000)
    assert 4500 < len(seeds) <= 5000 and set(owners) == set(orbit[1])
    floor = seeds[np.abs(seeds.means[:, 1]) < 0.03]
    assert len(floor) > 500 and (floor.scales.argmin(axis=1) == 2).all()
    assert np.median(np.abs(floor.rotations[:, 1, 2])) > 0.95


def test_plain_walls_get_their_planes():
    walk = Walk(corridor(), SMALL, paths.ahead(20, 5))
    found, true, confidence = compared(walk, maps_of(walk.keyframes(1)))
    assert np.mean((confidence > 0) & (np.abs(found / true - 1) < 0.05)) > 0.75
    assert found.max() < 2 * true.max() or not confidence[found > 2 * true.max()].any()


def test_the_sky_is_far():
    eyes = [at(x, 1.5, 0.5) for x in np.linspace(-1, 1, 8)]
    walk = replace(orbit_walk(), poses=[look_at(eye, eye + at(0, 0.4, 1)) for eye in eyes])
    found, true, confidence = compared(walk, maps_of(walk.keyframes(1)))
    assert np.mean((found > 15)[true > 20]) > 0.7
    assert not np.mean(((found > 15) & (confidence > 0))[true < 20]) > 0.02


def test_a_lone_keyframe_or_one_spot_gives_no_map():
    keyframe = orbit_walk(1).keyframes(1)[0]
    assert not maps_of([keyframe])
    assert not maps_of([keyframe, replace(keyframe, frame=replace(keyframe.frame, index=1))])
