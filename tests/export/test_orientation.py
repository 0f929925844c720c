"""Up, the ground and the guess at size, on generated walks whose world has been turned, moved and scaled."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from support.walks import TINY, forward_walk, loop_walk, orbit_walk, turning_walk
from walksplat.capture.camera import Camera
from walksplat.capture.frame import Frame
from walksplat.capture.geometry import Similarity, invert, look_at, make_pose, transform
from walksplat.capture.keyframe import Correction, Keyframe
from walksplat.export.life_size import EYE_HEIGHT
from walksplat.export.orientation import estimate_up, ground_frame

UP = np.array([0.0, -1.0, 0.0])
WALKS = {
    "orbit": lambda: orbit_walk(24, 360, camera=TINY),
    "quarter": lambda: orbit_walk(10, 90, camera=TINY),
    "glance": lambda: orbit_walk(4, 10, camera=TINY),
    "forward": lambda: forward_walk(10, camera=TINY),
    "turning": lambda: turning_walk(10, camera=TINY),
    "loop": lambda: loop_walk(24, camera=TINY),
}


@cache
def true_keyframes(name):
    return WALKS[name]().keyframes(1)


def as_tracked(keyframes, seed):
    """In a world of the tracker's choosing, with errors in depth. Returns that world too."""
    random = np.random.default_rng(seed)
    world = Similarity(Rotation.random(rng=random).as_matrix(), random.normal(size=3), np.exp(random.normal() * 2))
    moved = [k.corrected(Correction(0, world.pose(k.world_from_camera), world.scale), k.camera) for k in keyframes]
    noisy = [replace(k, sparse_depths=k.sparse_depths * random.normal(1, 0.01, len(k.sparse_depths))) for k in moved]
    return noisy, world


def rolled(keyframe, degrees, turns=0):
    pose = keyframe.world_from_camera @ make_pose(Rotation.from_euler("z", degrees, degrees=True).as_matrix(), 0)
    camera = Camera(200, 200, keyframe.camera.focal)
    pixels = camera.project(transform(invert(pose), keyframe.sparse_points))
    frame = replace(keyframe.frame, turns=turns)
    return replace(keyframe, frame=frame, camera=camera, world_from_camera=pose, sparse_pixels=pixels)


def degrees_between(first, second):
    return np.degrees(np.arccos(np.clip(first @ second, -1, 1)))


@pytest.mark.parametrize("name", WALKS)
@pytest.mark.parametrize("roll", [0, 10])
def test_up_is_found_however_the_phone_was_held(name, roll):
    for seed in range(3):
        keyframes, world = as_tracked([rolled(keyframe, roll) for keyframe in true_keyframes(name)], seed)
        assert degrees_between(estimate_up(keyframes), world.rotation @ UP) < 5


def test_frames_that_were_turned_to_match_the_first_do_not_tilt_the_scene():
    first, *rest = true_keyframes("quarter")
    keyframes = [first, *(rolled(keyframe, 90, turns=1) for keyframe in rest)]
    assert degrees_between(estimate_up(keyframes), UP) < 2


def test_a_sensor_decides_and_one_bad_reading_does_not():
    up = np.array([0.6, 0.0, 0.8])
    keyframes = [
        replace(k, frame=replace(k.frame, up=k.world_from_camera[:3, :3].T @ (up if index else UP)))
        for index, k in enumerate(true_keyframes("quarter"))
    ]
    assert degrees_between(estimate_up(keyframes), up) < 0.1


@pytest.mark.parametrize("name", ["orbit", "quarter"])
def test_a_subject_stands_on_the_origin_at_its_true_size(name):
    keyframes, world = as_tracked(true_keyframes(name), seed=1)
    frame = ground_frame(keyframes)
    assert np.linalg.norm(frame.points(world.points(np.zeros(3)))) < 0.05 * 1.6 * frame.scale * world.scale
    assert frame.scale * world.scale == pytest.approx(1, rel=0.2)
    cameras = np.array([frame.pose(keyframe.world_from_camera) for keyframe in keyframes])
    assert cameras[0, 2, 2] > 0.8


@pytest.mark.parametrize("name", ["forward", "loop"])
def test_a_room_is_seen_from_eye_height(name):
    keyframes, world = as_tracked(true_keyframes(name), seed=2)
    frame = ground_frame(keyframes)
    assert abs(frame.points(world.points(np.zeros(3)))[1]) < 0.12
    heights = [-frame.pose(keyframe.world_from_camera)[1, 3] for keyframe in keyframes]
    assert np.median(heights) == pytest.approx(EYE_HEIGHT, rel=0.01)


def test_a_table_that_fills_the_view_is_not_taken_for_the_floor():
    def with_table(keyframe):
        rows = np.flatnonzero(keyframe.sparse_points[:, 1] > -0.01).repeat(6)
        eye = keyframe.world_from_camera[1, 3]
        depths = np.append(keyframe.sparse_depths, keyframe.sparse_depths[rows] * (eye + 0.7) / eye)
        return replace(
            keyframe,
            sparse_pixels=np.vstack([keyframe.sparse_pixels, keyframe.sparse_pixels[rows]]),
            sparse_depths=depths,
        )

    frame = ground_frame([with_table(keyframe) for keyframe in true_keyframes("forward")])
    assert abs(frame.points(np.zeros(3))[1]) < 0.1


def filmed(random, surfaces, eyes, targets):
    """Keyframes of boxes of points, each a (count, centre, size) in metres, from a hand that wanders by 3 cm."""
    points = np.vstack([centre + size * random.uniform(-0.5, 0.5, (n, 3)) for n, centre, size in surfaces])
    keyframes = []
    for index, (eye, target) in enumerate(zip(eyes, np.broadcast_to(targets, eyes.shape), strict=True)):
        pose = look_at(eye + random.normal(0, 0.03, 3), target)
        seen = transform(invert(pose), points)
        seen = random.permutation(seen[(np.abs(seen[:, :2]) < (0.6, 0.45) * seen[:, 2:]).all(axis=1)])[:300]
        keyframes.append(Keyframe(Frame(index, index, None), 0, TINY, pose, TINY.project(seen), seen[:, 2]))
    return keyframes


def circle(radius, height, degrees=200):
    angles = np.radians(np.linspace(0, degrees, 20))
    return np.column_stack([radius * np.sin(angles), np.full(20, -height), -radius * np.cos(angles)])


def sweep(length, height, degrees_down):
    eyes = np.linspace((-length / 2, -height, 0), (length / 2, -height, 0), 20)
    return eyes, eyes + np.array([0, height, height / np.tan(np.radians(degrees_down))])


FLOOR, TABLE = (9000, (0, 0, 0), (12, 0, 12)), (3000, (0, -0.75, 0), (1.6, 0, 1.2))
TOY, CHAIR = (500, (0, -0.83, 0), (0.12, 0.16, 0.12)), (200, (0, -0.45, 0), (0.5, 0.9, 0.5))
SHOTS = {
    "a chair on the ground": ([FLOOR, CHAIR], circle(1.0, 1.4), (0, -0.4, 0)),
    "a statue in a square": (
        [(9000, (0, 0, 0), (30, 0, 30)), (900, (0, -1.5, 0), (1, 3, 1))],
        circle(4, 1.6),
        (0, -1.4, 0),
    ),
    "a toy on a table in a room": ([FLOOR, TABLE, TOY], circle(0.35, 0.95), (0, -0.83, 0)),
    "a toy on a table that fills the view": ([TABLE, TOY], circle(0.35, 1.15), (0, -0.8, 0)),
    "a toy cut out": ([TOY], circle(0.45, 1.0), (0, -0.83, 0)),
    "a table from above": ([(3000, (0, 0, 0), (1.6, 0, 1.2))], *sweep(0.4, 0.4, 85)),
    "a table from a chair": ([(3000, (0, 0, 0.3), (1.6, 0, 0.8))], *sweep(0.4, 0.3, 50)),
    "a pavement, looking down": ([(9000, (0, 0, 0), (20, 0, 8))], *sweep(12, 1.4, 45)),
}


@pytest.mark.parametrize("name", SHOTS)
def test_the_guess_tells_a_table_from_a_floor(name):
    """The wrong choice is out by a factor of three or more."""
    for seed in range(4):
        keyframes, world = as_tracked(filmed(np.random.default_rng(seed), *SHOTS[name]), seed)
        assert 1 / 1.7 < ground_frame(keyframes).scale * world.scale < 1.7


def test_a_subject_on_a_blank_floor_is_not_sunk_into_it():
    def without_floor(keyframe):
        rows = keyframe.sparse_points[:, 1] < -0.03
        return replace(keyframe, sparse_pixels=keyframe.sparse_pixels[rows], sparse_depths=keyframe.sparse_depths[rows])

    keyframes = [without_floor(keyframe) for keyframe in true_keyframes("orbit")]
    subject = np.vstack([k.sparse_points[np.linalg.norm(k.sparse_points[:, ::2], axis=1) < 0.6] for k in keyframes])
    assert np.mean(ground_frame(keyframes).points(subject)[:, 1] > 0.05) < 0.05


@pytest.mark.parametrize("count", [0, 1, 2])
@pytest.mark.parametrize("anchors", [0, 1, 3, 50])
@pytest.mark.filterwarnings("error")
def test_next_to_nothing_still_gives_a_frame(count, anchors):
    keyframes = [
        replace(k, sparse_pixels=k.sparse_pixels[:anchors], sparse_depths=k.sparse_depths[:anchors])
        for k in true_keyframes("orbit")[: 5 * count : 5]
    ]
    frame = ground_frame(keyframes)
    assert np.linalg.det(frame.rotation) == pytest.approx(1)
    assert np.isfinite(frame.translation).all() and 0 < frame.scale < np.inf
