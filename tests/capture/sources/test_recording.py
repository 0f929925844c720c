import random
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from support.media import add_silence, add_video_track, blotches, difference, write_video
from support.needs import shared
from walksplat.capture.errors import UserError
from walksplat.capture.sources.files.inputs import open_input

PICTURES = [blotches(seed=seed) for seed in range(4)]
FAST_START = {"movflags": "faststart"}


def assert_gives(path, pictures):
    source = open_input(path, 640)
    frames = list(source.frames())
    assert [frame.index for frame in frames] == list(range(len(pictures)))
    assert max(difference(frame.image, picture) for frame, picture in zip(frames, pictures, strict=True)) < 3
    assert source.is_video and not source.warnings
    return frames


@pytest.mark.parametrize(
    ("name", "track"),
    [
        ("Séjour d'été 1.MP4", {}),
        ("http:no suffix.mp4", {}),
        ("100%d.mp4", {}),
        ("hevc.mov", {"codec": "libx265"}),
        ("ten-bit.mp4", {"codec": "libx265", "pixels": "yuv420p10le"}),
        ("vp9.webm", {"codec": "libvpx-vp9"}),
        ("vp8.webm", {"codec": "libvpx"}),
        ("camcorder.mts", {}),
        ("bare.h264", {}),
        ("limited-709.mp4", {"colorspace": 1, "color_range": 1}),
        ("full-709.mp4", {"colorspace": 1, "color_range": 2}),
        ("full-601.webm", {"codec": "libvpx-vp9", "colorspace": 6, "color_range": 2}),
    ],
)
def test_codecs_containers_ranges_and_names_give_the_same_pictures(tmp_path, name, track):
    frames = assert_gives(write_video(tmp_path / name, PICTURES, **track), PICTURES)
    assert frames[0].seconds == 0 and np.all(np.diff([frame.seconds for frame in frames]) > 0)


def test_ordinary_video_is_decoded_plainly_and_shrunk_by_area(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (180, 320, 3), np.uint8)
    path = write_video(tmp_path / "noise.mp4", [noise])
    with av.open(str(path)) as container:
        plain = next(container.decode(video=0)).to_ndarray(format="rgb24")
    (frame,) = open_input(path, 128).frames()
    assert np.array_equal(frame.image, cv2.resize(plain, (128, 72), interpolation=cv2.INTER_AREA))


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_the_display_matrix_is_applied(tmp_path, turns, mirrored):
    stored = [np.rot90(picture[:, ::-1] if mirrored else picture, -turns) for picture in PICTURES]
    path = write_video(tmp_path / "a.mp4", stored, prepare=lambda s: s.set_display_rotation(90 * turns, hflip=mirrored))
    assert_gives(path, PICTURES)


def test_oblong_pixels_are_made_square(tmp_path):
    path = write_video(tmp_path / "a.mp4", [blotches(48, 64)], sample_aspect_ratio=Fraction(2))
    assert_gives(path, [blotches(96, 64)])


def test_variable_rate_and_slow_motion_keep_every_frame_and_its_time(tmp_path):
    frames = assert_gives(write_video(tmp_path / "a.mp4", PICTURES, milliseconds=[500, 504, 508, 1500]), PICTURES)
    assert [frame.seconds for frame in frames] == pytest.approx([0, 0.004, 0.008, 1])


@pytest.mark.parametrize(("suffix", "sound"), [(".mp4", "aac"), (".mkv", "libopus")])
def test_longer_sound_and_other_video_tracks_are_passed_over(tmp_path, suffix, sound):
    path = tmp_path / f"a{suffix}"
    with av.open(str(path), "w") as container:
        tracks = [[blotches(48, 32)] * 4, PICTURES, [blotches(32, 32)]]
        encoders = [add_video_track(container, pictures) for pictures in tracks]
        container.mux([packet for encoder in encoders for packet in encoder] + add_silence(container, 1, sound))
    assert_gives(path, PICTURES)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", {"muxer_options": FAST_START}), ("a.webm", {"codec": "libvpx-vp9"}), ("a.mkv", {})],
)
def test_a_recording_cut_short_gives_what_there_is_and_a_warning(tmp_path, name, options):
    pictures = [blotches(seed=seed) for seed in range(30)]
    path = write_video(tmp_path / name, pictures, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    source = open_input(path, 640)
    frames = list(source.frames())
    assert 14 <= len(frames) < 20
    assert all(difference(frame.image, pictures[frame.index]) < 3 for frame in frames)
    assert "cut short" in source.warnings[0]


def test_bad_files_are_refused_with_their_cause(tmp_path):
    whole = write_video(tmp_path / "good.mp4", PICTURES).read_bytes()
    indexed = write_video(tmp_path / "indexed.mp4", PICTURES, FAST_START).read_bytes()
    with av.open(str(tmp_path / "sound.mp4"), "w") as container:
        container.mux(add_silence(container, 0.1))
    write_video(tmp_path / "tiny.mp4", [blotches(16, 16)])
    for name, content, cause in [
        ("absent.mp4", None, "does not exist"),
        ("empty.mp4", b"", "is empty"),
        ("words.mp4", b"not a video\n" * 100, "not a video"),
        ("cut.mp4", whole[: len(whole) // 2], "cut short"),
        ("header.mp4", indexed[: indexed.index(b"mdat") + 20], "no frame"),
        ("sound.mp4", None, "no video track"),
        ("tiny.mp4", None, "too small"),
        ("IMG_1.HEIC", b"photo", "one photo"),
        ("list.mp4", b"ffconcat version 1.0\nfile good.mp4\n", "not a video"),
        ("vast.y4m", b"YUV4MPEG2 W9000 H9000 F30:1 C420\nFRAME\n", "9000x9000, above the limit"),
    ]:
        if content is not None:
            (tmp_path / name).write_bytes(content)
        with pytest.raises(UserError, match=f"{name}.*{cause}"):
            open_input(tmp_path / name, 640)


@pytest.mark.parametrize("name", ["vast.avi", "vast.mov"])
def test_a_vast_motion_jpeg_is_refused_for_its_size(tmp_path, name):
    with av.open(str(tmp_path / name), "w") as container:
        stream = container.add_stream("mjpeg", rate=30, width=6400, height=6000, pix_fmt="yuvj420p")
        frame = av.VideoFrame.from_ndarray(np.zeros((9000, 6400), np.uint8), "yuvj420p")
        container.mux(stream.encode(frame) + stream.encode())
    with pytest.raises(UserError, match="6400x6000, above the limit of 35 megapixels"):
        open_input(tmp_path / name, 640)


def test_a_title_that_is_not_unicode_does_no_harm(tmp_path):
    path = tmp_path / "a.mp4"
    with av.open(str(path), "w") as container:
        container.metadata["title"] = "kitchen"
        container.mux(list(add_video_track(container, PICTURES)))
    path.write_bytes(path.read_bytes().replace(b"kitchen", b"k\xfcchen!"))
    assert_gives(path, PICTURES)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.webm", "libvpx-vp9")])
def test_any_damage_gives_frames_or_a_refusal(tmp_path, name, codec):
    path, rng, outcomes = write_video(tmp_path / name, PICTURES, codec=codec), random.Random(0), set()
    whole = path.read_bytes()
    for _ in range(120):
        damaged = bytearray(whole)
        for _ in range(4):
            damaged[rng.randrange(-800, 800)] = rng.randrange(256)
        path.write_bytes(damaged)
        try:
            outcomes.add(len(list(open_input(path, 640).frames())) > 0)
        except UserError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


@pytest.mark.parametrize(
    ("name", "count", "shape"),
    [
        ("dolbyVision-hdr.MOV", 4, (320, 180, 3)),
        ("hlg10-color-test.mp4", 9, (180, 320, 3)),
        ("sample_android_slow_motion.mp4", 7, (180, 320, 3)),
    ],
)
def test_real_phone_videos(name, count, shape):
    source = open_input(shared(f"phone-files/{name}"), 320)
    assert [frame.image.shape for frame in source.frames()] == [shape] * count
    assert not source.warnings
