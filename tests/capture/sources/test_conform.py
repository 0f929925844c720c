import itertools

import numpy as np
import pytest

from support.media import blotches, difference
from walksplat.capture.camera import Camera
from walksplat.capture.frame import Frame
from walksplat.capture.sources.conform import Conformer, conform_again
from walksplat.capture.sources.quarter_turns import turned_vector

UP = np.array([0.1, -0.8, -0.59])
VIEW = blotches(128, 96)


def conformed(pictures, ups=None, hints=None, seconds_apart=1 / 30):
    conformer, nothing = Conformer(128), [None] * len(pictures)
    return [
        conformer.conform(Frame(index, index * seconds_apart, np.ascontiguousarray(picture), up, hint))
        for index, (picture, up, hint) in enumerate(zip(pictures, ups or nothing, hints or nothing, strict=True))
    ]


def spot(width, height, focal, direction=(0.2, -0.1, 1)):
    """What a camera sees of a small light."""
    camera = Camera(width, height, focal)
    distances = np.linalg.norm(camera.pixel_grid() - camera.project(np.array(direction)), axis=-1) / focal
    return np.dstack([np.uint8(255 * np.exp(-((distances / 0.04) ** 2)))] * 3)


def centroid(picture):
    lit = np.where(picture[..., 0] > 8, picture[..., 0], 0)  # padding is filled with a faint blur of the picture
    return np.average(Camera(*picture.shape[1::-1], 1).pixel_grid().reshape(-1, 2), 0, lit.ravel())


@pytest.mark.parametrize("turns", range(4))
def test_vectors_turn_as_pictures_do(turns):
    direction = np.array([0.2, -0.1, 1])
    assert (
        difference(np.rot90(spot(64, 64, 60, direction), turns), spot(64, 64, 60, turned_vector(direction, turns)))
        < 0.01
    )


def test_every_size_becomes_the_firsts():
    frames = conformed([blotches(*size) for size in [(256, 192), (64, 48), (128, 96), (86, 64), (640, 480)]])
    assert all(difference(frame.image, VIEW) < 2 for frame in frames)


@pytest.mark.parametrize("view", [VIEW, blotches(96, 96)])
@pytest.mark.parametrize("sequence", list(itertools.permutations(range(1, 4))))
def test_turns_are_undone_by_likeness(view, sequence):
    frames = conformed([np.rot90(view, turns) for turns in (0, *sequence, 0) for _ in range(2)])
    assert all(np.array_equal(frame.image, view) and frame.image.flags.c_contiguous for frame in frames)
    assert [-frame.turns % 4 for frame in frames[::2]] == [0, *sequence, 0]


@pytest.mark.parametrize("sequence", [(0, 1, 2, 3, 0), (0, 3, 3, 1, 0), (0, 2, 2, 0)])
def test_turns_are_undone_by_gravity_when_pictures_are_unalike(sequence):
    views = np.random.default_rng(0).integers(0, 256, (len(sequence), 96, 128, 3), np.uint8)
    frames = conformed(list(map(np.rot90, views, sequence)), [turned_vector(UP, turns) for turns in sequence])
    for frame, view in zip(frames, views, strict=True):
        assert np.array_equal(frame.image, view) and np.array_equal(frame.up, UP)


@pytest.mark.parametrize("turns", [1, 2, 3])
@pytest.mark.parametrize("sensor_turns_at", [2, 6])
def test_gravity_that_comes_early_or_late_misleads_nothing(turns, sensor_turns_at):
    pictures = [np.rot90(VIEW, turns * (index >= 4)) for index in range(8)]
    frames = conformed(pictures, [turned_vector(UP, turns * (index >= sensor_turns_at)) for index in range(8)])
    assert all(np.array_equal(frame.image, VIEW) for frame in frames)
    assert all(frame.up is None or np.array_equal(frame.up, UP) for frame in frames)
    assert frames[-1].up is not None


def test_landscape_photos_stay_upright_among_portrait_ones():
    photos = [blotches(*((96, 128) if seed % 3 == 1 else (128, 96)), seed) for seed in range(30)]
    for frame, photo in zip(conformed(photos), photos, strict=True):
        assert frame.image.shape == (96, 128, 3)
        assert photo.shape[0] == 128 or np.array_equal(frame.image, photo)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ((128, 96, 100), (256, 144, 200)),
        ((128, 72, 100), (64, 48, 50)),
        ((128, 96, 100), (321, 200, 321 / 1.28)),
        ((128, 96, 100), (128, 96, 50)),
        ((128, 96, 100), (128, 96, 130)),
    ],
)
def test_another_shape_or_lens_keeps_the_first_cameras_geometry(first, later):
    frames = conformed([spot(*first), spot(*later)], hints=[focal / width for width, _, focal in (first, later)])
    np.testing.assert_allclose(centroid(frames[1].image), centroid(frames[0].image), atol=0.05)
    assert difference(frames[1].image, frames[0].image) < 0.1


def test_padding_is_marked_and_nothing_else_is_changed():
    whole, wide = conformed([VIEW, VIEW[12:-12]])
    assert whole.blank is None
    assert wide.blank[:12].all() and wide.blank[-12:].all() and not wide.blank[12:-12].any()
    assert np.array_equal(wide.image[12:-12], VIEW[12:-12])


def test_masks_are_turned_and_framed_with_their_picture():
    wide, matte = np.rot90(VIEW[12:-12]), np.zeros((64, 36), np.uint8)
    matte[:32, :10] = 255
    conformer = Conformer(128)
    conformer.conform(Frame(0, 0, VIEW[12:-12]))
    turns = conformer.conform(Frame(1, 1, wide)).turns
    frame = conform_again(Frame(1, 1, wide, blank=wide[..., 0] > 128, matte=matte), (128, 96), turns, None)
    assert np.array_equal(frame.image[12:-12], VIEW[12:-12]) and frame.blank[:12].all()
    assert np.array_equal(frame.blank[12:-12], VIEW[12:-12, :, 0] > 128)
    assert np.array_equal(frame.matte[12:-12] > 127, np.rot90(matte, turns).repeat(2, 0).repeat(2, 1) > 127)


def test_a_later_clip_matches_a_frame_of_the_scan():
    frame = Conformer(640, like=Frame(0, 0, 0 * VIEW, focal_hint=1.0)).conform(Frame(9, 9, blotches(256, 192)))
    assert difference(frame.image, VIEW) < 2 and frame.focal_hint == 1
