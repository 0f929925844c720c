import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pycolmap
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from support.scans import (
    CAMERA,
    POINTS,
    assert_same_scan,
    frame_at,
    gaussians_of,
    map_of,
    pose_at,
    segment_of,
    small_scan,
    write_journal,
)
from walksplat.capture.errors import UserError
from walksplat.edge.store.folder import ScanFolder
from walksplat.edge.store.record import Counts, State
from walksplat.edge.store.scan import Scan
from walksplat.export.formats import read_splats

IMPROVED = Scan([segment_of(range(3, 15), 0, gaussians_of(11))])


def names(path):
    return sorted(entry.name for entry in path.iterdir() if not entry.name.endswith(".lock"))


def test_everything_survives_a_save(finished):
    assert_same_scan(finished.load(), small_scan())
    assert finished.record().counts == Counts(frames=12, posed=9, keyframes=3, splats=20, segments=2)
    assert len(read_splats(finished.path / "scene.spz")) == 20
    assert names(finished.path / "segments/1") == ["images", "sparse", "trajectory.csv"]
    assert finished.keyframe_path(12) == finished.path / "segments/1/images/000012.jpg"


def test_colmap_reads_the_model(finished):
    model = pycolmap.Reconstruction(finished.path / "sparse/0")
    assert model.is_valid()
    (camera,) = model.cameras.values()
    assert (camera.model.name, list(camera.params)) == ("SIMPLE_RADIAL", [CAMERA.focal, 32, 24, CAMERA.radial])
    assert sorted(image.name for image in model.images.values()) == names(finished.path / "images")
    for image in model.images.values():
        np.testing.assert_allclose(
            image.cam_from_world().inverse().matrix(), pose_at(int(image.name[:6]))[:3], atol=1e-9
        )
    model.update_point_3d_errors()
    assert model.compute_mean_reprojection_error() < 0.5
    assert model.compute_mean_track_length() > 2.5
    assert len(model.points3D) >= len(POINTS) - 2
    for point in model.points3D.values():
        assert np.linalg.norm(POINTS - point.xyz, axis=1).min() < 1e-5
        first = point.track.elements[0]
        image = model.images[first.image_id]
        x, y = image.points2D[first.point2D_idx].xy.astype(int)
        assert list(point.color) == list(frame_at(int(image.name[:6])).image[y, x])


def test_colmap_can_adjust_a_model_although_some_landmarks_were_seen_only_once_or_wrongly(folder):
    scan = Scan([segment_of(range(9), 0, gaussians_of())])
    saved = map_of(scan)
    saved.keyframe_observations["pixel"][[20, 21, 22, 40, 41, 42, 43]] += 5
    folder.save(scan, None, saved)
    model = pycolmap.Reconstruction(folder.path / "sparse/0")
    assert sorted(point.track.length() for point in model.points3D.values()) == [2] + [3] * 16
    pycolmap.bundle_adjustment(model)
    assert model.compute_mean_reprojection_error() < 0.5


def test_keyframes_of_several_sizes_have_a_camera_each(folder):
    segment = segment_of(range(9), 0, gaussians_of())
    larger = segment.keyframes[-1].resized(128, 96)
    frame = replace(larger.frame, image=larger.frame.image.repeat(2, 0).repeat(2, 1))
    scan = Scan([replace(segment, keyframes=[*segment.keyframes[:-1], replace(larger, frame=frame)])])
    folder.save(scan, None, map_of(Scan([segment])))
    model = pycolmap.Reconstruction(folder.path / "sparse/0")
    cameras = np.loadtxt(folder.path / "trajectory.csv", delimiter=",", skiprows=1)[:, -1].astype(int)
    assert [model.cameras[number].width for number in cameras] == [64] * 5 + [128] * 4
    model.update_point_3d_errors()
    assert model.compute_mean_track_length() == 3 and model.compute_mean_reprojection_error() < 0.01


def test_a_scan_without_a_map_has_a_model_without_points(folder):
    segment = segment_of(range(4), 0, gaussians_of())
    bare = [replace(kept, sparse_pixels=np.zeros((0, 2)), sparse_depths=np.zeros(0)) for kept in segment.keyframes]
    folder.save(Scan([replace(segment, keyframes=bare)]))
    model = pycolmap.Reconstruction(folder.path / "sparse/0")
    assert (len(model.images), len(model.points3D)) == (2, 0)
    assert folder.load().segments[0].keyframes[0].sparse_points.shape == (0, 3)


def test_a_map_is_read_back_and_any_damage_to_it_is_named(finished):
    for name, table in finished.load_map().tables().items():
        np.testing.assert_array_equal(table, map_of(small_scan()).tables()[name])
    path, rng = finished.path / "map.npz", np.random.default_rng(0)
    whole = path.read_bytes()
    for start in rng.integers(len(whole), size=60):
        path.write_bytes(whole[:start] + (rng.bytes(4) + whole[start + 4 :] if start % 3 else b""))
        try:
            assert finished.load_map().tracks().positions == pytest.approx(POINTS)
        except UserError as error:
            assert "map.npz" in str(error)


@pytest.mark.parametrize(("table", "column"), [("landmarks", "host"), ("keyframe_observations", "landmark")])
def test_a_map_that_points_outside_itself_is_refused(table, column):
    saved = map_of(small_scan())
    getattr(saved, table)[column][0] = 999
    with pytest.raises(ValueError, match="do not fit"):
        replace(saved)


def test_the_trajectory_is_world_from_camera(finished):
    header, *lines = (finished.path / "trajectory.csv").read_text().splitlines()
    assert header == "frame,seconds,x,y,z,qx,qy,qz,qw,camera"
    rows, poses = np.loadtxt(lines, delimiter=","), np.array([pose_at(index) for index in range(9)])
    np.testing.assert_allclose(rows[:, :5], np.c_[range(9), np.arange(9) / 30, poses[:, :3, 3]], atol=1e-6)
    np.testing.assert_allclose(Rotation.from_quat(rows[:, 5:9]).as_matrix(), poses[:, :3, :3], atol=1e-6)


def test_a_save_drops_the_journal_and_thinned_pictures_and_encodes_none_twice(folder):
    write_journal(folder, 9)
    original = folder.keyframe_path(3).read_bytes()
    for images in (True, False):
        (segment,) = folder.load(images).segments
        folder.save(Scan([replace(segment, keyframes=segment.keyframes[-2:])]))
    assert names(folder.path / "images") == ["000003.jpg", "000006.jpg"]
    assert not {"journal.jsonl", ".saving"} & set(names(folder.path))
    assert folder.keyframe_path(3).read_bytes() == original
    with Image.open(folder.keyframe_path(3)) as picture:
        assert all(key.startswith("jfif") for key in picture.info)


def test_a_scene_that_spz_cannot_hold_is_saved_with_a_warning(folder):
    vast = replace(gaussians_of(), means=POINTS * 1e9)
    folder.save(Scan([segment_of(range(4), 0, vast)]))
    assert len(folder.load().segments[0].gaussians) == 20
    assert "no scene.spz" in folder.record().warnings[0]
    folder.save(Scan([segment_of(range(4), 0, gaussians_of())]))
    assert (folder.path / "scene.spz").exists() and not folder.record().warnings


@pytest.mark.parametrize("first_save", [True, False])
def test_a_save_stopped_at_any_step_leaves_the_old_scan_or_the_new(folder, first_save, tmp_path, monkeypatch):
    old = Scan([segment_of(range(9))]) if first_save else small_scan()
    write_journal(folder, 9) if first_save else folder.save(old)
    folder.update(state=State.LIVE if first_save else State.DONE)
    folder.update(state=State.FINISHING)
    remains = []

    def copying_first(call):
        def step(*arguments, **options):
            remains.append(shutil.copytree(folder.path, tmp_path / str(len(remains))))
            return call(*arguments, **options)

        return step

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "rmdir"):
            patch.setattr(os, name, copying_first(getattr(os, name)))
        folder.save(IMPROVED)

    outcomes = []
    for path in remains:
        if (path / "scene.ply").exists():  # as another tool would find it, before walksplat has looked
            rows = len((path / "trajectory.csv").read_text().splitlines()) - 1
            seen = len(read_splats(path / "scene.ply")), rows, len(names(path / "images"))
            assert seen in [(20, 9, 3), (11, 12, 4)]
        survivor = ScanFolder.open(path)
        scan = survivor.load()
        outcomes.append(len(scan.segments[0].trajectory) == 12)
        assert_same_scan(scan, IMPROVED if outcomes[-1] else old)
        assert survivor.record().state is (State.INTERRUPTED if first_save else State.DONE)
    assert outcomes == sorted(outcomes) and set(outcomes) == {False, True}


@pytest.mark.parametrize("room", [0, 500, 4000])
def test_a_full_disk_leaves_the_old_results(finished, full_disk, room):
    before = names(finished.path)
    with full_disk(room), pytest.raises(OSError):
        finished.save(IMPROVED)
    assert_same_scan(finished.load(), small_scan())
    assert names(finished.path) == before


def test_a_reader_never_meets_half_a_save(finished):
    def save_again_and_again():
        for scan in [IMPROVED, small_scan()] * 3:
            finished.save(scan)

    with ThreadPoolExecutor(1) as thread:
        saving = thread.submit(save_again_and_again)
        while not saving.done():
            with finished.holding_still():
                scan = ScanFolder.open(finished.path).load()
            assert_same_scan(scan, IMPROVED if len(scan.segments) == 1 else small_scan())
        saving.result()
