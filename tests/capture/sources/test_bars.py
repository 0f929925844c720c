"""Bars round videos and photos go, and scenes that only look like them stay."""

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from support.media import blotches, difference, write_video
from walksplat.capture.sources.bars import WHOLE, find_window
from walksplat.capture.sources.files.inputs import open_input

VIEWS = [blotches(128, 96, seed) for seed in range(6)]
BARS = {
    "pillars": ((0, 0), (40, 40)),
    "letterbox": ((18, 18), (0, 0)),
    "all round": ((10, 10), (150, 150)),
    "off centre": ((0, 8), (6, 30)),
    "odd": ((0, 0), (21, 23)),
}


def barred(picture, bars, level=0):
    return np.pad(picture, (*bars, (0, 0)), constant_values=level)


def assert_gives(path, views, long_side=640, limit=4):
    frames = list(open_input(path, long_side).frames())
    assert all(difference(frame.image, view) < limit for frame, view in zip(frames, views, strict=True))
    return frames


@pytest.mark.parametrize("bars", BARS)
@pytest.mark.parametrize("name", ["a.mp4", "bare.h264"])
def test_a_video_is_read_inside_its_bars(tmp_path, bars, name):
    assert_gives(write_video(tmp_path / name, [barred(view, BARS[bars]) for view in VIEWS] * 3), VIEWS * 3)


def test_hdr_bars_go_too(tmp_path):
    tags = {"color_trc": 18, "color_primaries": 9, "colorspace": 9}
    clean = open_input(write_video(tmp_path / "clean.mp4", VIEWS, **tags), 64).frames()
    path = write_video(tmp_path / "a.mp4", [barred(view, BARS["pillars"]) for view in VIEWS], **tags)
    assert_gives(path, [frame.image for frame in clean], 64)


def test_a_fade_from_black_hides_no_bars_and_makes_none(tmp_path):
    views = [0 * VIEWS[0]] * 5 + VIEWS * 4
    assert_gives(write_video(tmp_path / "a.mp4", [barred(view, BARS["pillars"]) for view in views]), views)
    assert_gives(write_video(tmp_path / "b.mp4", views), views)


def test_a_video_that_only_opens_with_bars_stays_whole(tmp_path):
    views = [barred(VIEWS[0][16:-16], ((16, 16), (0, 0)))] * 70 + VIEWS * 20
    path = write_video(tmp_path / "a.mp4", views, prepare=lambda stream: setattr(stream.codec_context, "gop_size", 20))
    assert_gives(path, views)


@pytest.mark.parametrize("bars", BARS)
def test_photos_and_their_masks_are_read_inside_their_bars(tmp_path, bars):
    exif, wanted = Image.Exif(), np.full((96, 128, 3), 255, np.uint8)
    exif[ExifTags.Base.Orientation], wanted[:32, :48] = 6, 0
    for index, view in enumerate(VIEWS):
        Image.fromarray(np.rot90(barred(view, BARS[bars]))).save(tmp_path / f"{index}.jpg", exif=exif, quality=85)
        Image.fromarray(np.rot90(barred(wanted, BARS[bars]))).save(tmp_path / f"{index}.jpg.png")
    frames = assert_gives(tmp_path, [blotches(64, 48, seed) for seed in range(6)], 64, limit=5)
    assert np.array_equal(frames[0].blank, wanted[::2, ::2, 0] == 0)


@pytest.mark.parametrize("level", [0, 16, 128, 255])
def test_bars_may_have_any_colour_and_a_logo(level):
    views = [barred(view // 4 + (150 if level == 128 else 60), BARS["letterbox"], level) for view in VIEWS]
    for view in views:
        cv2.putText(view, "TV", (4, 12), cv2.FONT_HERSHEY_PLAIN, 0.8, (200, 200, 50))
    assert find_window(views).box(128, 132) == (0, 18, 128, 114)


def test_a_dark_edge_of_the_picture_is_not_taken_for_more_bar():
    shade = np.clip(np.linspace(-0.3, 2, 128), 0, 1)[:, None]
    views = [barred(np.uint8(view * shade), BARS["pillars"]) for view in VIEWS]
    assert find_window(views).box(208, 96) == (40, 0, 168, 96)


@pytest.mark.parametrize("level", [0, 255])
@pytest.mark.parametrize("scene", ["ball", "box", "horizon", "vignette"])
def test_a_plain_backdrop_or_sky_is_no_bar(scene, level):
    rows, columns = np.ogrid[-48:48, -64:64]

    def shown(index):
        return {
            "ball": np.hypot(rows - 5, columns + 9) < 36,
            "box": (abs(rows - 2 * index) < 30) & (abs(columns + 3 * index) < 40),
            "horizon": rows + 0 * columns > 3 * index - 20,
            "vignette": np.hypot(rows, columns) < 56,
        }[scene]

    views = [np.where(shown(index)[..., None], view, np.uint8(level)) for index, view in enumerate(VIEWS)]
    assert find_window(views) == WHOLE
