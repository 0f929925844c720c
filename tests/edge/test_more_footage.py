"""Scans that take in more of their footage: refined, added to, or made from several clips."""

import shutil
import threading
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pycolmap
import pytest
from scipy.spatial import procrustes

from support.backend_suite import holding, psnr
from support.media import write_video
from support.walks import orbit_walk
from walksplat.capture.errors import UserError
from walksplat.capture.frame import Frame
from walksplat.capture.keyframe import Advice
from walksplat.capture.sources.files.inputs import open_input
from walksplat.edge import api
from walksplat.edge.events import Finishing, Tracking
from walksplat.edge.scanning.adding import add_files
from walksplat.edge.scanning.live import Scanner
from walksplat.edge.scanning.refining import refine
from walksplat.edge.scanning.resources import prepare
from walksplat.edge.store.folder import ScanFolder
from walksplat.edge.store.record import State
from walksplat.models.backends.cpu.backend import CpuBackend

WALK, HALF = orbit_walk(24, 70), 12
SETTINGS = api.Settings(api.Quality.FAST, max_size=200, max_splats=5000, depth_model="none", holdout=8)


def ignore(event):
    pass


@cache
def pictures():
    return [frame.image for frame in WALK.frames()]


@pytest.fixture(scope="module")
def resources():
    prepared = prepare(SETTINGS, ignore)
    return replace(prepared, hardware=replace(prepared.hardware, effort=0.3))


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    parts = {"first": pictures()[:HALF], "second": pictures()[HALF:], "whole": pictures()}
    return {name: write_video(folder / f"{name}.mp4", part) for name, part in parts.items()}


def scanned(path, sources, resources, listener=ignore, **options):
    folder = ScanFolder.create(path, resources.settings)
    add_files(folder, sources, resources, listener, **options)
    return folder


@pytest.fixture(scope="module")
def first_half(tmp_path_factory, clips, resources):
    return scanned(tmp_path_factory.mktemp("scans") / "half", [clips["first"]], resources).path


@pytest.fixture
def half(first_half, tmp_path):
    return ScanFolder(shutil.copytree(first_half, tmp_path / "half"))


def score(folder, index):
    scene = api.load_scan(folder.path)
    render = holding(CpuBackend, scene.gaussians).render(
        scene.keyframes[0].camera.resized(200, 150), pose(folder, index)
    )
    return psnr(render.colour, cv2.resize(pictures()[index], (200, 150), interpolation=cv2.INTER_AREA) / 255)


def pose(folder, index):
    return api.load_scan(folder.path).trajectory[index][1]


def contents(folder):
    return {path: path.read_bytes() for path in folder.path.rglob("*") if path.is_file()}


def assert_whole(folder):
    """Plainly done, with every frame of the walk in one scene, where it was."""
    record, scene = folder.record(), api.load_scan(folder.path)
    assert (record.state, record.warnings, record.counts.segments) == (State.DONE, [], 1)
    assert (record.counts.frames, record.counts.posed, list(scene.trajectory)) == (24, 24, list(range(24)))
    assert np.all(np.diff([seconds for seconds, _ in scene.trajectory.values()]) > 0)
    assert all(keyframe.frame.index % 8 for keyframe in scene.keyframes)
    found = [its[:3, 3] for _, its in scene.trajectory.values()]
    assert procrustes([its[:3, 3] for its in WALK.poses], found)[2] < 1e-3
    assert min(score(folder, 8), score(folder, 16)) > 19
    model = pycolmap.Reconstruction(folder.path / "sparse/0")
    model.update_point_3d_errors()
    assert model.compute_mean_track_length() > 4 and 0.01 < model.compute_mean_reprojection_error() < 0.5


def test_an_added_clip_grows_the_scene_in_its_own_axes(half, clips, resources):
    before, crop = pose(half, 3), half.update(scale=2.0, crop={"min": [0, 0, 0], "max": [1, 1, 1]}).crop
    record = add_files(half, [clips["second"]], replace(resources, asked=replace(SETTINGS, holdout=None)), ignore)
    assert_whole(half)
    np.testing.assert_allclose(pose(half, 3), before, atol=0.01)
    assert (record.scale, record.crop, record.settings.holdout) == (2.0, crop, 8)


def test_a_clip_in_other_light_joins_with_an_exposure_of_its_own(half, tmp_path, resources):
    light = np.array([0.65, 0.55, 0.45])
    dusk = write_video(tmp_path / "dusk.mp4", [(each * light).astype(np.uint8) for each in pictures()[HALF:]])
    assert add_files(half, [dusk], resources, ignore).counts.posed == 24
    keyframes = api.load_scan(half.path).keyframes
    day, dim = (np.mean([1 + its.exposure[0] for its in keyframes if its.frame.clip == clip], 0) for clip in (1, 2))
    np.testing.assert_allclose(dim / day, light, atol=0.05)


def test_several_inputs_are_numbered_on(tmp_path, clips, resources):
    (photos := tmp_path / "photos").mkdir()
    for index, picture in enumerate(pictures()[HALF:]):
        cv2.imwrite(str(photos / f"{index}.png"), picture[..., ::-1])
    assert_whole(scanned(photos, [clips["first"], photos], resources))  # and a scan may be made among its photos
    assert ScanFolder(photos).footage.open(ScanFolder(photos).record().clips[1], 96).count == HALF


def test_a_live_walk_is_lost_until_it_finds_the_scan_and_then_adds_to_it(half, resources):
    order = list(range(23, HALF - 1, -1))
    with Scanner(half, resources, ignore, live=True, clip=half.footage.start_recording().number) as scanner:
        covered = scanner.add(Frame(0, 0.0, np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8)))
        events = [scanner.add(Frame(count, count / 5, pictures()[index])) for count, index in enumerate(order, 1)]
        record = scanner.finish()
    assert covered.advice is Advice.LOST and not events[-1].apart and events[-1].advice is not Advice.LOST
    assert all(event.advice is Advice.LOST for event in events if event.apart)
    assert (record.state, record.counts.frames, record.counts.posed) == (State.DONE, 25, 24)


def test_footage_of_somewhere_else_is_refused_and_changes_nothing(half, tmp_path, resources):
    elsewhere = write_video(tmp_path / "elsewhere.mp4", [each[::-1].copy() for each in pictures()[:6]])
    before = contents(half)
    with pytest.raises(UserError, match=r"elsewhere\.mp4 was not added"):
        add_files(half, [elsewhere], resources, ignore)
    assert contents(half) == before


def stopping_at(frames):
    stop = threading.Event()
    return (lambda event: isinstance(event, Tracking) and event.frames == frames and stop.set()), stop


def test_a_scan_that_was_stopped_while_it_tracked_is_finished_from_all_its_footage(tmp_path, clips, resources):
    listener, stop = stopping_at(8)
    folder = scanned(tmp_path / "scan", [clips["whole"]], resources, listener, stop=stop)
    record = folder.record()
    assert (record.state, record.counts.frames, record.counts.unread) == (State.INTERRUPTED, 24, 16)

    gone = ScanFolder(shutil.copytree(folder.path, tmp_path / "gone"))
    gone.update(clips=[record.clips[0].model_copy(update={"source": ("/nowhere/whole.mp4",)})])
    warnings = " ".join(refine(gone, resources, ignore).warnings)
    assert "/nowhere/whole.mp4 has gone" in warnings and "16 of 24 frames" in warnings

    refine(folder, resources, ignore)
    assert_whole(folder)


def test_a_stopped_addition_leaves_the_scene_and_counts_once_when_it_is_repeated(half, clips, resources):
    before, (listener, stop) = half.scene_path.read_bytes(), stopping_at(3)
    assert add_files(half, [clips["second"]], resources, listener, stop=stop).state is State.INTERRUPTED
    assert half.scene_path.read_bytes() == before
    add_files(half, [clips["second"]], resources, ignore)
    assert_whole(half)


@pytest.mark.parametrize("dropped", [{5, 17}, set(range(24)) - {0, 3, 6, 9, 11, 14, 18, 21, 23}])
def test_frames_that_a_slow_box_dropped_are_owned_up_to_and_then_used(tmp_path, clips, resources, dropped):
    folder = ScanFolder.create(tmp_path / "scan", resources.settings)
    with Scanner(folder, resources, ignore, clip=folder.footage.keep(clips["whole"]).number) as scanner:
        for index in sorted(set(range(24)) - dropped):
            scanner.add(Frame(index, index * 0.04, pictures()[index]))
        record = scanner.finish()
    assert record.counts.unread == len(dropped) and f"{len(dropped)} of 24 frames" in record.warnings[0]
    before = pose(folder, 3)
    refine(folder, resources, ignore)
    assert_whole(folder)
    np.testing.assert_allclose(pose(folder, 3), before, atol=0.02)


def test_a_larger_size_comes_from_the_footage_as_far_as_that_goes(half, clips, resources):
    filmed = list(open_input(clips["first"], 320).frames())
    record = refine(half, replace(resources, asked=replace(SETTINGS, max_size=1920)), ignore)
    assert "Fitted at 320 px, not the 1920" in record.warnings[0]
    for keyframe in half.load().segments[0].keyframes:
        assert psnr(keyframe.frame.image / 255, filmed[keyframe.frame.index].image / 255) > 35
    model = pycolmap.Reconstruction(half.path / "sparse/0")
    model.update_point_3d_errors()
    assert [camera.width for camera in model.cameras.values()] == [320] and model.num_points3D() > 300
    assert score(half, 8) > 19


def test_a_crash_in_the_final_fit_leaves_adjusted_poses_alone_and_lack_of_memory_is_told(
    tmp_path, resources, monkeypatch
):
    def crash(event):
        if isinstance(event, Finishing) and event.fraction > 0:
            raise SystemExit

    folder = ScanFolder.create(tmp_path / "scan", resources.settings)
    with pytest.raises(SystemExit), Scanner(folder, resources, crash) as scanner:
        for index in range(8):
            scanner.add(Frame(index, index / 30, pictures()[index]))
        monkeypatch.setattr("walksplat.edge.scanning.finishing._REPORT_SECONDS", 0)
        scanner.finish()

    def relative():
        return np.linalg.inv(pose(folder, 1))[:3, :3] @ pose(folder, 7)[:3, :3]

    before, step, failures = relative(), CpuBackend.step, [MemoryError()]

    def failing(*arguments):
        if failures:
            raise failures.pop()
        step(*arguments)

    monkeypatch.setattr(CpuBackend, "step", failing)
    assert "Memory ran out" in refine(folder, resources, ignore).warnings[0]
    np.testing.assert_allclose(relative(), before, atol=1e-9)


@pytest.mark.parametrize("name", ["done", "interrupted"])
def test_a_scan_of_format_1_is_refined_and_added_to(tmp_path, clips, resources, name):
    """These were written by the first release, from the first half of this walk."""
    folder = ScanFolder(shutil.copytree(Path(__file__).parent / f"store/format-1/walk-{name}", tmp_path / "scan"))
    assert folder.record().format == 1
    if name == "interrupted":
        assert refine(folder, resources, ignore).state is State.DONE
        assert pycolmap.Reconstruction(folder.path / "sparse/0").num_points3D() > 300
    before = score(folder, 8)
    record = add_files(folder, [clips["second"]], resources, ignore)
    assert (record.format, record.state, record.counts.segments, record.counts.frames) == (2, State.DONE, 1, 24)
    assert score(folder, 8) > before - 0.5 and score(folder, 16) > 19
