"""The pipeline through the command line and the Python API, on generated walks."""

import json
import shutil
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pycolmap
import pytest
from PIL import Image

from support.backend_suite import holding, psnr
from support.media import write_video
from support.needs import shared
from support.walks import orbit_walk, turning_walk
from walksplat.edge import api
from walksplat.edge.scanning.refining import refine
from walksplat.edge.scanning.resources import WITHOUT_GPU, WITHOUT_NET, prepare
from walksplat.edge.store.folder import ScanFolder
from walksplat.models.backends.cpu.backend import CpuBackend

WALK = orbit_walk(49, 50)
SMALL = ["--quality=fast", "--max-size=240", "--max-splats=12000"]
QUICK = [*SMALL, "--depth-model=none"]
SETTINGS = api.Settings(api.Quality.FAST, max_size=240, max_splats=4000, depth_model="none", holdout=4)
COMMAND = Path(sys.executable).with_name("walksplat")


def run(*arguments):
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True)


def succeed(*arguments):
    result = run(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def score(folder, indices=(8, 24, 40)):
    scene = api.load_scan(folder)
    backend, camera = holding(CpuBackend, scene.gaussians), scene.keyframes[0].camera
    size = camera.width, camera.height
    photos = {i: np.array(Image.fromarray(WALK.frame(i).image).resize(size, Image.Resampling.BOX)) for i in indices}
    return np.mean([psnr(backend.render(camera, scene.trajectory[i][1]).colour, photos[i] / 255) for i in indices])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "my wälk [1].mp4"
    WALK.write_video(path)
    return path


@pytest.fixture(scope="module")
def resources():
    return prepare(api.Settings(api.Quality.FAST, max_size=240, depth_model="none"), lambda event: None)


@pytest.fixture(scope="module")
def scanned(video, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans") / "[bold] scan"
    return folder, succeed("reconstruct", video, "--out", folder, "--holdout=8", *QUICK)


def test_a_video_becomes_a_scan_folder(scanned):
    folder, printed = scanned
    record = json.loads((folder / "scan.json").read_text())
    assert (record["state"], record["counts"]["posed"], record["depth_model"]) == ("done", len(WALK), "none")
    assert str(folder / "scene.ply") in printed and str(folder / "scene.spz") in printed
    assert score(folder) > 21
    assert pycolmap.Reconstruction(folder / "sparse/0").num_images() == record["counts"]["keyframes"]


def test_the_scene_stands_upright(scanned):
    trajectory = api.load_scan(scanned[0]).trajectory
    for index in (0, 48):
        assert trajectory[index][1][1, :3] @ WALK.poses[index][1, :3] > np.cos(np.radians(5))


def test_a_run_repeats_exactly(scanned, video, tmp_path):
    succeed("reconstruct", video, "--out", tmp_path / "again", "--holdout=8", *QUICK)
    assert (tmp_path / "again/scene.ply").read_bytes() == (scanned[0] / "scene.ply").read_bytes()


def test_photos_go_through_a_real_depth_net(tmp_path):
    net = shared("models/fastdepth.onnx")
    for i in range(0, len(WALK), 3):
        Image.fromarray(WALK.frame(i).image).save(tmp_path / f"IMG_{i}.JPG", quality=95)
    succeed("reconstruct", tmp_path, "--out", tmp_path / "scan", "--depth-model", net, *SMALL)
    record = ScanFolder.open(tmp_path / "scan").record()
    assert record.counts.posed == record.counts.frames == 17 and "fastdepth" in record.depth_model
    assert score(tmp_path / "scan", [0]) > 21


def test_realtime_never_drops_held_out_frames(video, tmp_path):
    succeed("reconstruct", video, "--out", tmp_path / "scan", "--realtime", "--holdout=8", *QUICK)
    assert api.load_scan(tmp_path / "scan").trajectory.keys() >= set(range(0, len(WALK), 8))


def recoloured(picture):
    """Other colours with exactly the same brightness, which is all that the tracker looks at."""
    other = (picture + np.array([47, -30, 31])).clip(0, 255).astype(np.uint8)
    same = cv2.cvtColor(other, cv2.COLOR_RGB2GRAY) == cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    assert same.mean() > 0.5
    return np.where(same[..., None], other, picture)


def test_held_out_pixels_never_reach_the_scene(tmp_path):
    def scanned(name, changed):
        with api.scan(tmp_path / name, replace(SETTINGS, max_size=320, max_splats=1500)) as session:
            for frame in map(WALK.frame, range(25)):
                session.add(recoloured(frame.image) if changed(frame.index) else frame.image)
            assert session.finish().trajectory.keys() >= set(range(0, 25, 4))
        return (tmp_path / name / "scene.ply").read_bytes()

    clean = scanned("clean", lambda index: False)
    assert scanned("held out", lambda index: index % 4 == 0) == clean
    assert scanned("others", lambda index: index % 4 == 1) != clean
    # Later fits and exports cannot use them either: they are not stored.
    assert all(int(path.stem) % 4 for path in (tmp_path / "held out/images").iterdir())


def test_refining_improves_a_scan_and_keeps_its_holdout_and_frame(scanned, tmp_path):
    folder = shutil.copytree(scanned[0], tmp_path / "scan")
    succeed("refine", folder, *QUICK, "--quality=balanced")
    assert score(folder) > score(scanned[0])
    assert ScanFolder.open(folder).record().settings.holdout == 8
    np.testing.assert_allclose(*(api.load_scan(each).trajectory[24][1] for each in (folder, scanned[0])), atol=0.02)


def test_the_api_gives_poses_and_gaussians_while_frames_arrive(tmp_path):
    buffer = np.empty_like(WALK.frame(0).image)
    with api.scan(tmp_path / "scan", replace(SETTINGS, holdout=None), live=True) as session:
        poses = []
        for frame in WALK.frames():
            buffer[:] = frame.image
            poses.append(session.add(buffer))
        while not len(session.gaussians):
            time.sleep(0.05)
        with pytest.raises(api.UserError, match="uint8 RGB"):
            session.add(buffer[..., 0])
        for wrong in ({"up": [0, 0, 0]}, {"up": [0, 1]}, {"up": [np.nan, 0, 1]}, {"seconds": np.nan}):
            with pytest.raises(api.UserError, match=next(iter(wrong))):
                session.add(buffer, **wrong)
        scene = session.finish()
        for late in (session.finish, lambda: session.add(buffer)):
            with pytest.raises(api.UserError, match="has ended"):
                late()
    assert poses[0] is None and poses[-1].shape == (4, 4) and len(scene.trajectory) == len(WALK)
    api.save(scene.gaussians, tmp_path / "copy.ply")
    np.testing.assert_array_equal(api.load(tmp_path / "copy.ply").means, api.load(tmp_path / "scan").means)
    api.export(tmp_path / "scan", tmp_path / "small.spz")
    assert len(api.load(tmp_path / "small.spz")) == len(scene.gaussians)


@pytest.mark.parametrize("wrong", [{"max_size": 0}, {"max_size": 9999}, {"holdout": 1}, {"quality": "great"}])
def test_the_api_checks_its_settings(tmp_path, wrong):
    with pytest.raises(api.UserError), api.scan(tmp_path / "scan", api.Settings(**wrong)):
        pass
    assert not (tmp_path / "scan").exists()


def test_leaving_the_api_early_leaves_a_scan_that_a_stopped_refinement_keeps_whole(tmp_path, resources):
    with api.scan(tmp_path / "scan", SETTINGS) as session:
        for frame in WALK.frames():
            session.add(frame.image)
    assert json.loads((tmp_path / "scan/scan.json").read_text())["state"] == "interrupted"
    before, stop = contents(tmp_path), threading.Event()
    refine(ScanFolder(tmp_path / "scan"), resources, lambda event: stop.set(), stop=stop)
    assert contents(tmp_path) == before


def test_refining_renews_what_it_changes_and_keeps_the_rest(scanned, tmp_path, resources):
    folder = ScanFolder(shutil.copytree(scanned[0], tmp_path / "scan"))
    lasting = ["in.mp4 is damaged.", f"No hub. {WITHOUT_NET}"]
    stale = [f"{WITHOUT_GPU} No nvcc.", "Only 1 of 49 frames could be posed, so parts may be missing."]
    was = folder.update(warnings=lasting + stale, device="another", depth_model="the first")
    small_box = replace(resources.hardware, max_splats=1000, effort=0.05)
    resources = replace(resources, hardware=small_box, warnings=[f"No cable. {WITHOUT_NET}"])

    stop, fitting = threading.Event(), iter([False, True])
    stopped = refine(folder, resources, lambda event: next(fitting) and stop.set(), stop=stop)
    assert stopped.changed(finished=was.finished) == was

    record = refine(folder, resources, lambda event: None)
    assert (record.warnings, record.device, record.depth_model) == (lasting, small_box.name, "the first")
    assert record.counts.splats > 0.8 * was.counts.splats > 2 * small_box.max_splats


def test_a_video_past_a_limit_is_refused_or_else_cut_off(video, tmp_path, resources):
    resources = replace(resources, hardware=replace(resources.hardware, effort=0.05))
    folder = ScanFolder.create(tmp_path / "scan", resources.settings)
    folder.footage.keep(video)
    with pytest.raises(api.UserError, match="has 49 frames, and the limit is 20"):
        refine(folder, resources, lambda event: None, max_frames=20)
    assert not folder.disk_use().footage
    pictures = [WALK.frame(index).image for index in range(24)]
    folder.footage.remember(write_video(tmp_path / "in.mkv", pictures, {"live": "1"}))  # with no length, as a browser's
    record = refine(folder, resources, lambda event: None, max_frames=20)
    assert record.counts.frames == 20 and "cut off" in record.warnings[0]


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_scan_can_be_finished(video, tmp_path, sent):
    folder = tmp_path / "scan"
    command = [COMMAND, "reconstruct", video, "--out", folder, "--holdout=8", *QUICK, "--quality=best"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        while len(list(folder.glob("images/*.jpg"))) < 12:
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(sent)
        printed, errors = process.communicate()
    assert process.returncode and not errors
    assert ScanFolder.open(folder).record().state == "interrupted"
    assert sent == signal.SIGKILL or ((folder / "scene.ply").exists() and "walksplat refine" in printed)
    succeed("refine", folder, *QUICK)
    assert ScanFolder.open(folder).record().state == "done"
    assert score(folder, [8]) > 20


def assert_refused(result, cause):
    assert result.returncode and cause in result.stderr and len(result.stderr.splitlines()) <= 2


@pytest.mark.parametrize(("content", "cause"), [(None, "does not exist"), (b"", "empty"), (b"junk" * 999, "video")])
def test_a_bad_file_makes_nothing(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "in.mp4").write_bytes(content)
    assert_refused(run("reconstruct", tmp_path / "in.mp4", "--out", tmp_path / "scan"), cause)
    assert not (tmp_path / "scan").exists()


@pytest.mark.parametrize("degrees", [0, 30])
def test_a_camera_that_never_moves_claims_no_scene(tmp_path, degrees):
    turning_walk(25, degrees).write_video(tmp_path / "in.mp4")
    assert_refused(run("reconstruct", tmp_path / "in.mp4", "--out", tmp_path / "scan", *QUICK), "never moved")
    assert ScanFolder.open(tmp_path / "scan").record().state == "failed"
    assert not (tmp_path / "scan/scene.ply").exists()


def test_another_scan_is_never_overwritten(scanned, video):
    before = contents(scanned[0])
    assert_refused(run("reconstruct", video, "--out", scanned[0], *QUICK), "holds another scan")
    assert_refused(run("refine", scanned[0], "--holdout=5", *QUICK), "--holdout")
    assert contents(scanned[0]) == before


def test_a_wrong_flag_gets_a_short_message(video):
    assert_refused(run("reconstruct", video, "--out", "x", "--quality", "great"), "--quality")


def test_help_and_fitting_import_no_more_than_they_need():
    def imported(module):
        code = f"import sys, walksplat.{module}; print(*sys.modules)"
        return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())

    assert not imported("edge.cli.main") & {"numpy", "numba", "av", "aiortc", "pydantic"}
    assert not imported("models.fitting.trainer") & {"av", "aiortc", "pycolmap", "torch"}
