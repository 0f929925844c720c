"""Footage that a scan keeps or remembers."""

import os
import shutil

import av
import numpy as np
import pytest
from PIL import ExifTags, Image

from support.needs import shared
from support.scans import frame_at
from walksplat.capture.errors import UserError
from walksplat.capture.sources.files.inputs import open_input
from walksplat.edge.settings import Settings
from walksplat.edge.store.folder import ScanFolder
from walksplat.edge.store.record import State

PLACE = "+48.8577+002.2950/"


def write_video(path, codec="mpeg4", sound="aac"):
    with av.open(str(path), "w", options={"movflags": "faststart"} if path.suffix == ".mp4" else {}) as container:
        container.metadata["location"] = PLACE
        video, audio = container.add_stream(codec, 30), container.add_stream(sound, 48000)
        video.codec_context.width, video.codec_context.height, video.metadata["comment"] = 64, 48, PLACE
        for index in range(30):
            container.mux(video.encode(av.VideoFrame.from_ndarray(frame_at(index).image, "rgb24")))
        noise = av.AudioFrame.from_ndarray(np.ones((1, 48000), np.int16), "s16", "mono")
        noise.sample_rate = 48000
        container.mux([*video.encode(), *audio.encode(noise), *audio.encode()])
    return path


def write_photos(folder, suffix):
    folder.mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.ImageDescription] = 6, PLACE
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSAreaInformation] = PLACE.encode()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 26
    for index in range(3):
        path = folder / f"{index}{suffix}"
        Image.fromarray(frame_at(index).image).save(
            path, exif=exif.tobytes(), xmp=PLACE.encode(), comment=PLACE, progressive=index == 1
        )
        if suffix == ".jpg":
            path.write_bytes(path.read_bytes() + b"ftypmp42" + PLACE.encode())  # as a motion photo has
    (folder / "notes.txt").write_text(PLACE)
    return folder


def assert_kept_alike(folder, source, tolerance=0, trimmed=0):
    clip = folder.footage.keep(source)
    given, kept = list(open_input(source, 320).frames()), list(folder.footage.open(clip, 320).frames())
    assert len(given) <= len(kept) <= len(given) + trimmed
    kept = kept[: len(given)]
    assert [(each.index, each.focal_hint) for each in kept] == [(each.index, each.focal_hint) for each in given]
    assert [each.seconds for each in kept] == pytest.approx([each.seconds for each in given], abs=2e-3)
    for ours, theirs in zip(kept, given, strict=True):
        assert np.abs(ours.image.astype(int) - theirs.image).mean() <= tolerance
    paths = list(folder.footage.root.rglob("*"))
    assert not any(path.stat().st_mode & 0o077 for path in paths)
    files = [path for path in paths if path.is_file()]
    assert not any(PLACE[1:8].encode() in path.read_bytes() for path in files)
    return files


@pytest.mark.parametrize(
    ("name", "codec", "sound"),
    [
        ("a.mp4", "mpeg4", "aac"),
        ("a.webm", "libvpx", "libopus"),
        ("a.avi", "mpeg4", "mp2"),
        ("a.ts", "mpeg2video", "mp2"),
    ],
)
def test_a_kept_video_has_the_same_frames_and_no_sound_or_place(folder, tmp_path, name, codec, sound):
    (kept,) = assert_kept_alike(folder, write_video(tmp_path / name, codec, sound))
    assert folder.footage.open(folder.record().clips[0], 96).count == 30
    with av.open(str(kept)) as container:
        assert [stream.type for stream in container.streams] == ["video"]


@pytest.mark.parametrize("name", ["dolbyVision-hdr.MOV", "hlg10-color-test.mp4"])
def test_a_phones_video_keeps_its_rotation_and_colours(folder, name):
    assert_kept_alike(folder, shared(f"phone-files/{name}"), trimmed=1)  # a frame that an edit hid may show again


@pytest.mark.parametrize(("suffix", "tolerance"), [(".jpg", 0), (".png", 0), (".webp", 0), (".tif", 0), (".avif", 1)])
def test_kept_photos_look_the_same_and_name_no_place(folder, tmp_path, suffix, tolerance):
    assert len(assert_kept_alike(folder, write_photos(tmp_path / "photos", suffix), tolerance)) == 3


def test_a_zip_is_kept_as_its_photos(folder, tmp_path):
    zipped = shutil.make_archive(tmp_path / "walk", "zip", write_photos(tmp_path / "photos", ".jpg"))
    assert len(assert_kept_alike(folder, tmp_path / zipped)) == 3


def test_a_video_that_was_cut_short_is_kept_with_a_warning(folder, tmp_path):
    video = write_video(tmp_path / "cut.mp4")
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 2 // 3])
    assert "cut.mp4 is cut short" in folder.footage.keep(video).warnings[0]


def test_what_is_no_footage_leaves_nothing(folder, tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"junk" * 99)
    with pytest.raises(UserError, match=r"a\.mp4"):
        folder.footage.keep(tmp_path / "a.mp4")
    assert not folder.record().clips and not any(folder.footage.root.iterdir())


def test_a_scan_is_not_done_while_a_clip_is_unread_and_keeps_it_until_then(finished, tmp_path):
    clip = finished.footage.keep(write_video(tmp_path / "a.mp4"))
    assert finished.record().state is State.INTERRUPTED
    with pytest.raises(UserError, match="not been read"):
        finished.footage.drop()
    finished.footage.mark_read([clip])
    before = finished.disk_use()
    assert finished.record().state is State.DONE and 0 < before.footage < before.total
    finished.footage.drop()
    assert finished.disk_use().footage == 0 and finished.load().segments
    with pytest.raises(UserError, match=r"a\.mp4 was dropped"):
        finished.footage.open(finished.record().clips[0], 96)


def test_an_attempt_that_holds_only_footage_is_not_overwritten(folder):
    clip = folder.footage.start_recording()
    with pytest.raises(UserError, match="another scan"):
        ScanFolder.create(folder.path, Settings())
    folder.footage.forget(clip)
    assert not ScanFolder.create(folder.path, Settings()).record().clips


def test_a_remembered_file_may_move_with_its_scan_but_not_go_or_change(tmp_path):
    name = os.fsdecode(b"caf\xe9 100%.mp4")
    folder = ScanFolder.create(tmp_path / "here/scan", Settings())
    clip = folder.footage.remember(write_video(tmp_path / "a.mp4").rename(tmp_path / "here" / name))
    assert folder.disk_use().footage == 0
    folder, video = ScanFolder((tmp_path / "here").rename(tmp_path / "there") / "scan"), tmp_path / "there" / name
    assert folder.footage.open(clip, 96).count == 30
    video.write_bytes(video.read_bytes()[:-9] + b"different")
    with pytest.raises(UserError, match="has changed"):
        folder.footage.open(clip, 96)
    video.unlink()
    with pytest.raises(UserError, match="has gone"):
        folder.footage.open(clip, 96)


@pytest.mark.parametrize("name", ["scene.ply", "scene.spz"])
def test_a_scene_file_that_was_cut_anywhere_is_noticed(finished, name):
    whole = (finished.path / name).read_bytes()
    finished.check_whole(name)
    for length in (*range(0, len(whole), 37), len(whole) - 1):
        (finished.path / name).write_bytes(whole[:length])
        with pytest.raises(UserError, match=name):
            finished.check_whole(name)
