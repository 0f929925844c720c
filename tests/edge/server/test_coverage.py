"""What a walk has seen, by side and height."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from walksplat.capture.camera import Camera
from walksplat.capture.geometry import look_at, normalised
from walksplat.edge.server.worker.coverage import Seen, coverage

CAMERA, UP = Camera(320, 240, 260.0), np.array([0.0, -1, 0])
WALLS = 3 * normalised(np.random.default_rng(0).normal(size=(5000, 3)))


def ahead(degrees, down=0):
    """0 is +z, and 90 is to the right of that."""
    turn, tilt = np.radians([degrees, down])
    return np.array([np.sin(turn) * np.cos(tilt), np.sin(tilt), np.cos(turn) * np.cos(tilt)])


def cells_of(poses, seed):
    """In a world that stands any way up, at any size."""
    chance = np.random.default_rng(seed)
    turn, size, path = Rotation.random(rng=chance).as_matrix(), 10 ** chance.uniform(-1, 1), np.array(poses)
    path[:, :3] = turn @ path[:, :3]
    path[:, :3, 3] *= size
    found = coverage(path, CAMERA, size * WALLS @ turn.T, turn @ UP)
    return found["subject"] is not None, np.array(found["cells"])


@pytest.mark.parametrize("seed", range(3))
def test_round_a_subject_the_far_side_and_other_heights_are_missing(seed):
    half = [look_at(-ahead(angle, 25), np.zeros(3)) for angle in range(0, 181, 8)]
    once_from_above = look_at(-ahead(270, 60), np.zeros(3))
    circles, cells = cells_of([*half, once_from_above], seed)
    assert circles
    assert (cells[1, 1:6] == Seen.WELL).all() and not cells[1, 7:].any() and not cells[0].any()
    assert cells[2].tolist() == [0] * 9 + [Seen.THINLY, 0, 0]


@pytest.mark.parametrize("seed", range(3))
def test_in_a_room_turning_on_the_spot_is_not_enough(seed):
    def walk(radius):
        return [look_at(radius * ahead(angle), 3 * ahead(angle)) for angle in range(0, 181, 5)]

    (circles, turned), (_, walked) = cells_of(walk(0.01), seed), cells_of(walk(1.0), seed)
    assert not circles
    assert (turned[1, :7] == Seen.THINLY).all() and not turned[:, 8:11].any()
    assert (walked[1, 1:6] == Seen.WELL).all() and not walked[:, 8:11].any()
    assert (walked[[0, 2]] != Seen.WELL).all()  # the floor and the ceiling were only glimpsed
