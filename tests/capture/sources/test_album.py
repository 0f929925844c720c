import io
import random
import struct
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from support.media import blotches, difference
from support.needs import shared
from walksplat.capture.errors import UserError
from walksplat.capture.sources.files.inputs import open_input

Turn = Image.Transpose
STORED_FOR_ORIENTATION = {
    2: Turn.FLIP_LEFT_RIGHT,
    3: Turn.ROTATE_180,
    4: Turn.FLIP_TOP_BOTTOM,
    5: Turn.TRANSPOSE,
    6: Turn.ROTATE_90,
    7: Turn.TRANSVERSE,
    8: Turn.ROTATE_270,
}


def save(path, picture, **options):
    Image.fromarray(picture).save(path, quality=95, **options)


def read(folder, long_side=640):
    return list(open_input(folder, long_side).frames())


def test_photos_come_in_natural_order_without_strays(tmp_path):
    names = ["été 9.webp", "Été 10.png", "IMG_2.JPG", "img_3.jpeg", "IMG_10.JPG", "IMG_10 (1).TIF", "IMG_11.avif"]
    names = names[2:] + names[:2]
    for seed, name in enumerate(names):
        save(tmp_path / name, blotches(seed=seed))
    for stray in (".DS_Store", "._IMG_2.JPG", "Thumbs.db", "IMG_2.AAE", "IMG_2.MOV", "IMG_2.HEIC", "notes.txt"):
        (tmp_path / stray).write_bytes(b"stray")
    (tmp_path / "folder.jpg").mkdir()
    source = open_input(tmp_path, 640)
    frames = list(source.frames())
    assert (source.count, source.is_video, source.warnings) == (len(names), False, [])
    assert [frame.index for frame in frames] == list(range(len(names)))
    assert all(difference(frame.image, blotches(seed=frame.index)) < 3 for frame in frames)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_every_orientation_is_applied_once(tmp_path, suffix):
    for orientation, turn in STORED_FOR_ORIENTATION.items():
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        Image.fromarray(blotches(192, 128)).transpose(turn).save(
            tmp_path / f"{orientation}{suffix}", exif=exif, quality=95
        )
    assert [difference(frame.image, blotches()) < 3 for frame in read(tmp_path, 96)] == [True] * 7


@pytest.mark.parametrize("size", [(1600, 1200), (1601, 1203)])
def test_a_large_photo_shrinks_without_shifting(tmp_path, size):
    detail = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)
    save(tmp_path / "a.jpg", cv2.resize(detail, size, interpolation=cv2.INTER_CUBIC))
    with Image.open(tmp_path / "a.jpg") as whole:
        plain = cv2.resize(np.asarray(whole), (128, 96), interpolation=cv2.INTER_AREA)
    assert difference(read(tmp_path, 128)[0].image, plain) < 2


@pytest.mark.parametrize(
    ("size", "millimetres", "hint"),
    [((96, 64), 36, 1.0), ((96, 72), 26, 0.751), ((72, 96), 26, 0.751), ((96, 54), 26, 0.751), ((96, 64), 0, None)],
)
def test_the_focal_length_comes_from_exif(tmp_path, size, millimetres, hint):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = millimetres
    save(tmp_path / "a.jpg", blotches(*size), exif=exif)
    assert read(tmp_path)[0].focal_hint == pytest.approx(hint, abs=0.001)


def test_a_colour_profile_is_followed_and_a_broken_one_ignored(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_for_blue = srgb.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    save(tmp_path / "1.png", blotches()[..., ::-1], icc_profile=red_for_blue)
    save(tmp_path / "2.png", blotches(), icc_profile=b"broken")
    assert [difference(frame.image, blotches()) < 1 for frame in read(tmp_path)] == [True] * 2


def test_grey_deep_and_transparent_pictures_become_rgb(tmp_path):
    grey = blotches()[..., 0]
    for index, picture in enumerate(
        [grey, grey * np.uint16(257), np.dstack([np.full((64, 96, 3), 255, np.uint8), grey])]
    ):
        save(tmp_path / f"{index}.png", picture)
    assert [difference(frame.image, np.dstack([grey] * 3)) < 1 for frame in read(tmp_path)] == [True] * 3


@pytest.mark.parametrize(("radius", "is_cut_out"), [(25, True), (52, False)])
def test_transparency_is_empty_space_round_a_subject_and_otherwise_ignored(tmp_path, radius, is_cut_out):
    alpha = cv2.circle(np.zeros((128, 192), np.uint8), (96, 64), 2 * radius, 255, -1)
    hidden = np.where(alpha[..., None], blotches(192, 128), np.uint8([255, 0, 255]))
    for index in range(3):
        save(tmp_path / f"{index}.png", np.dstack([hidden, alpha]))
    frame, cover = read(tmp_path, 96)[2], cv2.resize(alpha, (96, 64), interpolation=cv2.INTER_AREA)
    assert np.abs(frame.image - blotches() * (cover[..., None] / 255)).max() < 6
    if is_cut_out:
        assert np.array_equal(frame.matte, cover) and frame.blank is None
    else:
        assert np.array_equal(frame.blank, cover < 255) and frame.matte is None


def test_a_photo_shrunk_in_bands_is_the_same_as_one_shrunk_whole(tmp_path):
    picture = np.random.default_rng(0).integers(0, 256, (2100, 2300, 3), np.uint8)
    save(tmp_path / "a.bmp", picture)
    assert difference(read(tmp_path, 230)[0].image, cv2.resize(picture, (230, 210), interpolation=cv2.INTER_AREA)) < 0.5


CAPPED = """
import re, resource, sys
from pathlib import Path
from walksplat.capture.errors import UserError
from walksplat.capture.sources.files.inputs import open_input

used = 1024 * int(re.search(r"VmSize:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
resource.setrlimit(resource.RLIMIT_AS, (used + 80_000_000,) * 2)
for folder in sys.argv[1:]:
    try:
        open_input(Path(folder), 640)
    except UserError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on memory")
def test_a_lack_of_memory_is_not_called_damage(tmp_path):
    for kind, options in {"png": {"compress_level": 1}, "jpeg": {"progressive": True, "subsampling": 0}}.items():
        (tmp_path / kind).mkdir()
        Image.new("RGB", (5600, 4800)).save(tmp_path / kind / f"a.{kind}", **options)
    command = [sys.executable, "-c", CAPPED, tmp_path / "png", tmp_path / "jpeg"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed.count("not enough memory to decode") == 2


def test_a_damaged_photo_leaves_a_gap_and_a_warning(tmp_path):
    for index in range(3):
        save(tmp_path / f"{index}.jpg", blotches())
    (tmp_path / "1.jpg").write_bytes((tmp_path / "1.jpg").read_bytes()[:900])
    source = open_input(tmp_path, 640)
    assert [frame.index for frame in source.frames()] == [0, 2]
    assert "1 of 3 photos. 1.jpg" in source.warnings[0]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (".DS_Store", "holds no photos"),
        ("a.DNG", "Raw files"),
        ("walk.mov", "name the file"),
        ("deep/photos.zip", "name the file"),
        ("a.jpg", "a.jpg cannot be decoded"),
    ],
)
def test_a_folder_without_usable_photos_is_refused(tmp_path, name, cause):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(b"something")
    with pytest.raises(UserError, match=cause):
        open_input(tmp_path, 640)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [9000, 16000, 60000])
def test_a_vast_photo_is_refused_by_its_header(tmp_path, side):
    save(tmp_path / "a.bmp", blotches())
    whole = (tmp_path / "a.bmp").read_bytes()
    (tmp_path / "a.bmp").write_bytes(whole[:18] + struct.pack("<2i", side, side) + whole[26:])
    with pytest.raises(UserError, match="above the limit of 70 megapixels"):
        open_input(tmp_path, 640)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("side", "progressive", "limit"), [(16000, False, 210), (60000, False, 210), (12000, True, 110)]
)
def test_a_vast_jpeg_is_told_its_own_limit(tmp_path, side, progressive, limit):
    save(tmp_path / "a.jpg", blotches(), progressive=progressive)
    whole = (tmp_path / "a.jpg").read_bytes()
    at = whole.index(b"\xff\xc2" if progressive else b"\xff\xc0") + 5
    (tmp_path / "a.jpg").write_bytes(whole[:at] + struct.pack(">2H", side, side) + whole[at + 4 :])
    with pytest.raises(UserError, match=f"above the limit of {limit} megapixels"):
        open_input(tmp_path, 640)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["jpeg", "png", "tiff", "webp", "avif"])
def test_any_damage_gives_a_picture_or_a_refusal(tmp_path, kind):
    exif, whole, rng, outcomes = Image.Exif(), io.BytesIO(), random.Random(0), set()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 26
    save(whole, blotches(), format=kind, exif=exif.tobytes())
    for _ in range(100):
        damaged = bytearray(whole.getvalue())
        damaged[rng.randrange(250)] = rng.randrange(256)
        (tmp_path / f"a.{kind}").write_bytes(damaged)
        try:
            outcomes.add(read(tmp_path)[0].image.shape[2])
        except UserError:
            outcomes.add("refused")
    assert outcomes == {3, "refused"}


def test_real_phone_photos():
    heic, sixth, eighth = read(shared("phone-files"), 320)
    assert heic.image.shape == (320, 248, 3) and heic.focal_hint == pytest.approx(0.78, abs=0.01)
    assert sixth.image.shape == (240, 320, 3) and difference(sixth.image, eighth.image) < 8
