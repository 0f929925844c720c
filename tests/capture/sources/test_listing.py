"""Folders and zips as people and other tools lay them out: which pictures are photos, and which are their masks."""

import json
import re
import shutil
import zipfile

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from support.media import blotches, difference
from walksplat.capture.errors import UserError
from walksplat.capture.sources.files import archive
from walksplat.capture.sources.files.inputs import open_input

COUNT = 4
SCAN = json.dumps({"format": 1, "state": "done"})
OTHER = blotches(seed=99)
DEPTH = blotches()[..., 0] * np.uint16(9)


def wanted(index):
    """All but a passer-by."""
    mask = np.full((64, 96), 255, np.uint8)
    mask[8:40, 8 * index : 48] = 0
    return mask


def write(root, files):
    """A name with {} stands for a series. Content is text, a picture, or a function of the number."""
    for pattern, content in files.items():
        for index in range(COUNT if "{" in pattern else 1):
            path, made = root / pattern.format(index), content(index) if callable(content) else content
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(made, str):
                path.write_text(made)
            else:
                Image.fromarray(made).save(path, quality=95)
    return root


def photo(index):
    return blotches(seed=index)


def read(path, count=COUNT):
    source = open_input(path, 640)
    frames = list(source.frames())
    assert source.count == count and [frame.index for frame in frames] == list(range(count))
    assert all(difference(frame.image, photo(frame.index)) < 3 for frame in frames)
    return frames, source.warnings


@pytest.fixture(params=["folder", "zip"])
def packed(request, tmp_path):
    def make(files):
        folder = write(tmp_path / "in", files)
        if request.param == "folder":
            return folder
        shutil.make_archive(tmp_path / "Photos é", "zip", tmp_path, "in")
        return tmp_path / "Photos é.zip"

    return make


@pytest.mark.parametrize(
    "names",
    [
        ["lap2/b.jpg", "lap2/c.jpg", "lap10/a.jpg", "lap10/deep/a.jpg"],
        ["IMG_1.jpg", "IMG_2.jpg", "more/IMG_1.jpg", "more/IMG_2.jpg"],
        ["a1.jpg", "a2.jpg", "a3.jpg", "images/a1.jpg"],
        ["one/images/1.jpg", "one/images/2.jpg", "two/images/1.jpg", "two/images/2.jpg"],
        ["mask/1.jpg", "mask/2.jpg", "vase/1.jpg", "vase/2.jpg"],
        ["African mask 1.png", "African mask 2.png", "back/African mask 1.png", "back/African mask 2.png"],
    ],
)
def test_photos_in_subfolders_come_in_the_order_of_their_paths(packed, names):
    frames, warnings = read(packed({name: photo(index) for index, name in enumerate(names)}))
    assert not warnings and all(frame.blank is None for frame in frames)


@pytest.mark.parametrize(
    "files",
    [
        {"images/{}.jpg": photo, "thumbnail.jpg": OTHER},
        {"images/{}.jpg": photo, "images_2/{}.jpg": OTHER, "input/{}.jpg": OTHER, "sparse/0/cameras.txt": ""},
        {"images_4/{}.jpg": photo, "images_8/{}.jpg": OTHER, "poses_bounds.npy": ""},
        {"frame_{}.jpg": photo, "depth_{}.png": DEPTH[::2, ::2], "conf_{}.png": wanted, "textured_output.jpg": OTHER},
        {"rgb/{}.png": photo, "depth/{}.png": DEPTH, "confidence/{}.png": wanted},
        {"{}.jpg": photo, "thumbs/{}.jpg": OTHER[::2, ::2], "__MACOSX/{}.jpg": OTHER, ".cache/{}.jpg": OTHER},
        {"{}.jpg": photo, "scan.json": SCAN, "thumbnail.jpg": OTHER, "images/{}.jpg": OTHER},
        {"{}.jpg": photo, "out/scan.json": SCAN, "out/thumbnail.jpg": OTHER, "out/segments/1/images/{}.jpg": OTHER},
        {"images/{}.jpg": photo, "scan.json": '{"made by": "another app"}'},
    ],
    ids=lambda files: " ".join(files),
)
def test_what_tools_keep_with_photos_is_no_frame(packed, files):
    frames, warnings = read(packed(files))
    assert not warnings and all(frame.blank is None for frame in frames)


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"images/{}.jpg": photo, "away/{}.jpg": OTHER}, "4 pictures.*away/0.jpg"),
        ({"{}.jpg": photo, "d{}.png": DEPTH}, "4 pictures.*d0.png"),
        ({"{}.jpg": photo, "0 logo.png": OTHER[:32, :32]}, "1 picture,.*logo.png"),
        ({"{}.jpg": photo, "masks/other{}x.png": wanted}, "4 pictures.*other0x.png"),
    ],
)
def test_pictures_that_are_left_out_on_a_guess_are_named(packed, files, named):
    (warning,) = read(packed(files))[1]
    assert re.search(named, warning)


def test_a_scan_alone_is_not_taken_for_its_photos(tmp_path):
    write(tmp_path, {"scan.json": SCAN, "thumbnail.jpg": OTHER, "images/{}.jpg": photo})
    with pytest.raises(UserError, match="It is a scan"):
        open_input(tmp_path, 640)
    read(tmp_path / "images")


def test_links_are_followed_but_never_in_circles_or_upwards(tmp_path):
    write(tmp_path, {"elsewhere/{}.jpg": photo, "unrelated/{}.jpg": OTHER, "project/notes.txt": ""})
    for link, target in {"project/a": "elsewhere", "elsewhere/again": "project", "project/up": "."}.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    read(tmp_path / "project")


@pytest.mark.parametrize(
    ("photos", "masks", "content"),
    [
        ("{}.jpg", "{}.jpg.mask.png", wanted),
        ("{}.jpg", "{}.jpg.png", lambda index: wanted(index) // 255),
        ("IMG_{}.JPG", "IMG_{}_mask.png", lambda index: np.dstack([wanted(index)] * 3)),
        ("{}.png", "{}.mask.png", lambda index: np.dstack([OTHER, wanted(index)])),
        ("frame_{}.jpg", "mask_{}.png", lambda index: wanted(index) > 0),
        ("images/a/{}.jpg", "masks/a/{}.jpg.png", wanted),
        ("images/frame_{}.jpg", "masks/frame_{}.png", lambda index: wanted(index)[::2, ::2]),
        ("{}.jpg", "masks/{}.jpg", wanted),
        ("images/{}.jpg", "images/dynamic_mask_{}.png", lambda index: ~wanted(index)),
    ],
)
def test_masks_are_known_by_every_tools_names(packed, photos, masks, content):
    frames, warnings = read(packed({photos: photo, masks: content}))
    assert not warnings
    for frame in frames:
        assert np.array_equal(frame.blank, wanted(frame.index) == 0) and frame.matte is None


def test_one_mask_may_serve_every_photo(packed):
    frames, _ = read(packed({"images/{}.jpg": photo, "masks/mask.png": wanted(1)}))
    assert all(np.array_equal(frame.blank, wanted(1) == 0) for frame in frames)


@pytest.mark.parametrize("moves", [True, False])
def test_masks_that_outline_a_subject_cut_it_out_and_a_lenss_rim_does_not(tmp_path, moves):
    def island(index):
        return ~wanted(1 + index * moves)

    for frame in open_input(write(tmp_path, {"{}.png": photo, "{}.mask.png": island}), 640).frames():
        kept = island(frame.index)
        if moves:
            assert frame.blank is None and np.array_equal(frame.matte, kept)
            assert np.array_equal(frame.image, photo(frame.index) & kept[..., None])
        else:
            assert frame.matte is None and np.array_equal(frame.blank, kept == 0)


def project(mask_path):
    frames = [{"file_path": f"./images/{i}.jpg", "mask_path": mask_path.format(COUNT - 1 - i)} for i in range(COUNT)]
    return {"images/{}.jpg": photo, "kept/{}.png": wanted, "transforms.json": json.dumps({"frames": frames})}


def test_a_project_names_its_own_masks(packed):
    frames, warnings = read(packed(project("kept\\{}.png")))
    assert not warnings and all(np.array_equal(f.blank, wanted(COUNT - 1 - f.index) == 0) for f in frames)


@pytest.mark.parametrize("outside", ["../{}.png", "ROOT/{}.png"])
def test_a_project_cannot_name_a_file_outside_its_folder(tmp_path, packed, outside):
    write(tmp_path, {"{}.png": wanted})
    with pytest.raises(UserError, match=r"lacks .*3\.png"):
        open_input(packed(project(outside.replace("ROOT", str(tmp_path)))), 640)


@pytest.mark.parametrize("is_upright", [False, True])
def test_a_mask_turns_with_its_photo(tmp_path, is_upright):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(photo(0))).save(tmp_path / "0.jpg", exif=exif, quality=95)
    write(tmp_path, {"1.jpg": photo(1), "0.jpg.png": wanted(0) if is_upright else np.rot90(wanted(0))})
    first, second = read(tmp_path, 2)[0]
    assert np.array_equal(first.blank, wanted(0) == 0) and second.blank is None


def test_a_photo_is_never_used_without_a_mask_that_failed(tmp_path):
    write(tmp_path, {"{}.jpg": photo, "{}.jpg.png": wanted})
    write(tmp_path, {"1.jpg.png": wanted(1)[:, :64], "2.jpg.png": "damaged"})
    source = open_input(tmp_path, 640)
    assert [frame.index for frame in source.frames()] == [0, 3]
    assert source.warnings == ["Skipped 2 of 4 photos. The mask 1.jpg.png is not the shape of its photo."]


def test_only_some_frames_can_be_read_again_and_the_files_are_known(tmp_path):
    source = open_input(write(tmp_path, {"{}.jpg": photo, "{}.jpg.png": wanted, "depth/{}.png": DEPTH}), 640)
    assert [frame.index for frame in source.frames({1, 3})] == [1, 3]
    assert sorted(source.files) == sorted(tmp_path.glob("*.jpg*"))


def zipped(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return path


def jpeg(index):
    return cv2.imencode(".jpg", photo(index)[..., ::-1])[1].tobytes()


def test_a_zip_from_windows_is_read_and_unpacked_alike(tmp_path):
    path = zipped(tmp_path / "no suffix", {"lap\\": b""} | {f"lap\\{index}.jpg": jpeg(index) for index in range(COUNT)})
    read(path)
    archive.unpack(path, tmp_path / "out")
    read(tmp_path / "out" / "lap")
    assert archive.unpacked_bytes(path) == sum(len(jpeg(index)) for index in range(COUNT))


@pytest.mark.parametrize("name", ["../a.jpg", "a/../../a.jpg", "..\\a.jpg", "{}/a.jpg", "C:\\a.jpg", "C:a.jpg"])
def test_a_zip_cannot_name_a_path_outside_its_folder(tmp_path, name):
    path = zipped(tmp_path / "a.zip", {"0.jpg": jpeg(0), name.format(tmp_path): jpeg(1)})
    for use in (lambda: open_input(path, 640), lambda: archive.unpack(path, tmp_path / "out")):
        with pytest.raises(UserError, match="outside itself"):
            use()
    assert list(tmp_path.iterdir()) == [path]


def test_a_link_in_a_zip_is_unpacked_as_a_plain_file(tmp_path):
    link = zipfile.ZipInfo("link")
    link.external_attr = 0o120777 << 16
    with pytest.raises(UserError, match="cannot be unpacked"):
        archive.unpack(zipped(tmp_path / "a.zip", {link: str(tmp_path), "link/a.jpg": jpeg(0)}), tmp_path / "out")
    assert not (tmp_path / "out/link").is_symlink() and not (tmp_path / "a.jpg").exists()


@pytest.mark.parametrize(
    ("limit", "value", "cause"),
    [
        ("MAX_FILES", 3, "limit of 3 files"),
        ("_MAX_DIRECTORY_BYTES", 100, "files"),
        ("MAX_FILE_BYTES", 100, r"0\.jpg, which is above"),
        ("MAX_UNPACKED_BYTES", 1000, "would unpack to"),
    ],
)
def test_a_zip_is_bounded_before_it_is_unpacked(tmp_path, monkeypatch, limit, value, cause):
    monkeypatch.setattr(archive, limit, value)
    path = zipped(tmp_path / "a.zip", {f"{index}.jpg": jpeg(index) for index in range(COUNT)})
    with pytest.raises(UserError, match=cause):
        archive.unpack(path, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("stated", "cause"), [(900_000_000, "would unpack to 0.9 GB"), (1000, "damaged")])
def test_a_bomb_is_refused_whatever_size_it_states(tmp_path, stated, cause):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("a.jpg", bytes(1_000_000))
        file.filelist[0].file_size = stated
    with pytest.raises(UserError, match=cause):
        archive.unpack(tmp_path / "a.zip", tmp_path / "out")
    assert sum(path.stat().st_size for path in tmp_path.glob("out/*")) <= 1000


@pytest.mark.parametrize(
    ("members", "method", "cause"),
    [({}, 0, "holds no photos"), ({"walk.mp4": b"x"}, 0, "unpack it first"), ({"a.jpg": b"x"}, 12, "unusual way")],
)
def test_a_zip_of_something_else_says_what_to_do(tmp_path, members, method, cause):
    with pytest.raises(UserError, match=cause):
        open_input(zipped(tmp_path / "a.zip", members, method), 640)


@pytest.mark.filterwarnings("ignore")
def test_any_damage_to_a_zip_gives_frames_or_a_refusal(tmp_path):
    whole = zipped(tmp_path / "a.zip", {f"{index}.jpg": jpeg(index) for index in range(2)}).read_bytes()
    random, outcomes = np.random.default_rng(0), set()
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[random.integers(-130, 50)] = random.integers(256)
        (tmp_path / "a.zip").write_bytes(damaged)
        try:
            outcomes.add(len(list(open_input(tmp_path / "a.zip", 640).frames())))
        except UserError:
            outcomes.add("refused")
    assert outcomes == {1, 2, "refused"}
