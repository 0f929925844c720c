"""`walksplat export`, on a generated scan."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.spatial import KDTree
from typer.testing import CliRunner

from support import readers
from support.scans import write_journal
from support.splats import EXACT, assert_alike, lopsided, surfels
from support.walks import SMALL, TINY, forward_walk, orbit_walk
from walksplat.capture.camera import Camera
from walksplat.capture.errors import UserError
from walksplat.edge.cli.main import app
from walksplat.edge.exporting import export_scene
from walksplat.edge.settings import Settings
from walksplat.edge.store.folder import ScanFolder
from walksplat.edge.store.scan import Scan, Segment
from walksplat.export import budget
from walksplat.export.budget import AR_MAX_SPLATS
from walksplat.export.formats import read_splats
from walksplat.export.formats.writers import write_splats
from walksplat.export.options import ExportOptions
from walksplat.export.stream.snapshot import encode_scene
from walksplat.export.stream.wire import HELLO
from walksplat.export.subject import find_subject
from walksplat.export.thinning import importance
from walksplat.export.viewpoints import Viewpoints
from walksplat.models.gaussians import Gaussians

CAMERA = TINY.resized(96, 72)
BOX = {"min": (-0.3, -1.5, -0.6), "max": (0.6, -0.5, 0.4)}


def save_scan(path, walk, holdout=None, paint=lambda keyframe: keyframe):
    folder = ScanFolder.create(path, Settings(holdout=holdout))
    trajectory = {index: (index / 30, pose) for index, pose in enumerate(walk.poses)}
    with folder.writing():
        folder.save(Scan([Segment(list(map(paint, walk.keyframes(1))), trajectory, surfels(walk, 2).with_degree(3))]))
        folder.update(state="done")
    return path


@pytest.fixture(scope="module")
def walk():
    return orbit_walk(12, 360, camera=CAMERA)


@pytest.fixture(scope="module")
def original(tmp_path_factory, walk):
    return save_scan(tmp_path_factory.mktemp("scans") / "orbit", walk)


@pytest.fixture(scope="module")
def corridor(tmp_path_factory):
    return save_scan(tmp_path_factory.mktemp("scans") / "forward", forward_walk(4, camera=CAMERA))


@pytest.fixture
def scan(original, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(original, tmp_path / "scan")


@pytest.fixture
def scene(original):
    return read_splats(original / "scene.ply")


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def exported(source, *flags):
    run("export", source, source.parent / "out.ply", *flags)
    return read_splats(source.parent / "out.ply")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name[0] != "."}


def error_against(walk, gaussians):
    renders = Viewpoints(walk.camera, walk.poses).renders(gaussians)
    return np.mean([np.abs(render.colour - walk.frame(i).image / 255) for i, render in enumerate(renders)])


def test_a_plain_export_keeps_origin_and_size_and_says_that_the_size_is_a_guess(scan, scene):
    assert "guess" in run("export", scan, "out.ply")
    assert (scan.parent / "out.ply").read_bytes() == (scan / "scene.ply").read_bytes()


def test_a_measurement_is_stored_and_scales_every_later_export(scan, scene):
    run("export", scan, "first.spz", "--measure", "-1,0,0", "2,-4,0", "10")
    assert ScanFolder.open(scan).record().scale == 2
    assert_alike(exported(scan), replace(scene, means=2 * scene.means, log_scales=scene.log_scales + np.log(2)), EXACT)
    assert "guess" not in run("export", scan, "again.glb")
    np.testing.assert_array_equal(read_splats(scan / "scene.ply").means, scene.means)


def test_the_subject_is_the_table_down_to_the_ground(scene, walk):
    box = find_subject(scene, walk.keyframes(1))
    assert np.less(box.low, (-0.5, -1.15, -0.5)).all() and np.greater(box.high, (0.5, 0, 0.5)).all()
    assert np.greater(box.low, (-0.9, -1.7, -0.9)).all() and np.less(box.high, (0.9, 0.15, 0.9)).all()


def test_a_forward_walk_has_no_subject(corridor):
    with pytest.raises(UserError, match="did not circle"):
        exported(corridor, "--crop", "subject")


def test_a_stored_box_is_in_scene_units_and_applies_unless_declined(scan, scene):
    ScanFolder.open(scan).update(crop=BOX, scale=4)
    inside = ((scene.means >= BOX["min"]) & (scene.means <= BOX["max"])).all(axis=1)
    np.testing.assert_array_equal(exported(scan).means, 4 * scene.means[inside])
    assert len(exported(scan, "--crop", "none")) == len(scene)


@pytest.mark.parametrize("source", [".", "scene.ply"])
def test_a_box_is_given_by_any_two_opposite_corners_and_overrides_the_stored_one(scan, scene, source):
    ScanFolder.open(scan).update(crop={"min": (2, -1, 2), "max": (3, 1, 3)})
    run("export", scan / source, "out.ply", "--box", "0.6,-1.5,0.4", "-0.3,-0.5,-0.6")
    inside = ((scene.means >= BOX["min"]) & (scene.means <= BOX["max"])).all(axis=1)
    np.testing.assert_array_equal(read_splats(scan.parent / "out.ply").means, scene.means[inside])


def test_a_height_is_that_of_what_is_exported_and_is_kept(scan):
    ScanFolder.open(scan).update(crop=BOX)
    first = exported(scan, "--height", 0.25)
    assert np.ptp(first.means[:, 1]) == pytest.approx(0.25, rel=0.02)
    np.testing.assert_array_equal(exported(scan).means, first.means)


def test_a_scale_is_stored_though_nobody_reads_the_output(scan, monkeypatch):
    def closed_pipe(*_):
        raise BrokenPipeError

    monkeypatch.setattr("builtins.print", closed_pipe)
    CliRunner().invoke(app, ["export", "scan", "out.spz", "--scale", "2"])
    assert ScanFolder.open(scan).record().scale == 2


def test_the_ar_preset_halves_a_crop_too(scan, monkeypatch):
    monkeypatch.setattr(budget, "_AR_FEWEST", 100)
    ScanFolder.open(scan).update(crop=BOX)
    assert len(exported(scan, "--preset", "ar")) < 0.6 * len(exported(scan))


def test_thinning_refits_what_is_left(scan, scene, walk):
    thinned = exported(scan, "--max-splats", 3000)
    best = np.argsort(-importance(scene, walk.keyframes(1)))
    assert len(thinned) == 3000
    assert error_against(walk, thinned) < 0.7 * error_against(walk, scene[best[:3000]])


def test_what_no_keyframe_sees_goes_first_however_large(scene, walk):
    buried = lopsided(50)
    buried.means[:, 1], buried.log_scales[:] = 40, 0
    importances = importance(Gaussians.concatenate([buried, scene]), walk.keyframes(1))
    assert importances[:50].max() < np.quantile(importances[50:], 0.05)


def test_a_thinned_crop_does_not_spread_to_paint_its_surroundings(scan):
    ScanFolder.open(scan).update(crop=BOX)
    whole, thinned = exported(scan), exported(scan, "--max-splats", 500)
    assert (thinned.means > np.subtract(BOX["min"], 1e-6)).all() and (thinned.means < np.add(BOX["max"], 1e-6)).all()
    pose = orbit_walk(1).poses
    covered = [next(Viewpoints(CAMERA, pose).renders(gaussians)).alpha.mean() for gaussians in (whole, thinned)]
    assert covered[0] / 2 < covered[1] < covered[0] * 1.1


def test_held_out_frames_are_never_fitted(tmp_path, walk):
    def vandalised(keyframe):
        image = keyframe.frame.image if keyframe.frame.index % 4 else 255 - keyframe.frame.image
        return replace(keyframe, frame=replace(keyframe.frame, image=image))

    scans = save_scan(tmp_path / "a", walk, 4), save_scan(tmp_path / "b", walk, 4, vandalised)
    first, second = (exported(scan, "--max-splats", 500) for scan in scans)
    np.testing.assert_array_equal(first.sh, second.sh)


def test_the_ar_preset_bounds_count_and_harmonics_and_crops_nothing(scan, scene, tmp_path):
    small = exported(scan, "--preset", "ar")
    assert len(small) < len(scene) and small.degree == 2 and np.abs(small.means).max() > 4
    write_splats(lopsided(AR_MAX_SPLATS + 10, degree=0), tmp_path / "large.ply")
    assert len(exported(tmp_path / "large.ply", "--preset", "ar")) == AR_MAX_SPLATS


@pytest.mark.parametrize("suffix", [".ply", ".spz", ".sog", ".glb", ".usdz"])
def test_a_limit_on_size_is_met_and_nearly_filled(tmp_path, suffix):
    write_splats(lopsided(5000, degree=1), tmp_path / "in.ply")
    export_scene(tmp_path / "in.ply", tmp_path / f"out{suffix}", ExportOptions(max_mb=0.05))
    assert 45_000 < (tmp_path / f"out{suffix}").stat().st_size <= 50_000


def test_a_limit_on_size_holds_after_refitting(scan):
    run("export", scan, "out.spz", "--max-mb", 0.04)
    assert 34_000 < (scan.parent / "out.spz").stat().st_size <= 40_000


def test_a_large_file_is_sized_from_a_sample_and_still_fills_its_limit(tmp_path):
    def write(gaussians, path):
        written.append(len(gaussians))
        write_splats(gaussians, path)

    written, large = [], budget.ExportScene(lopsided(100_000, degree=1))
    budget.write_splats_within(large, tmp_path / "out.spz", ExportOptions(max_mb=0.3), write)
    assert 280_000 < (tmp_path / "out.spz").stat().st_size <= 300_000 and max(written) < 50_000


def test_the_least_important_go_when_a_refit_outgrows_the_limit(tmp_path, walk, monkeypatch):
    """Only a band of harmonics went before the refit, so the rows were never ranked."""
    scene = surfels(walk, 4).with_degree(1)
    scene.sh[:, 1:] = np.random.default_rng(0).uniform(-1, 1, scene.sh[:, 1:].shape)
    write_splats(scene.with_degree(0), tmp_path / "flat.spz")
    monkeypatch.setattr(budget, "_SHARE_WORTH_A_BAND", 1)
    noise = np.random.default_rng(1).normal(0, 0.5, scene.log_scales.shape)
    monkeypatch.setattr(
        budget.ExportScene, "refitted", lambda _, kept: replace(kept, log_scales=kept.log_scales + noise)
    )
    options = ExportOptions(max_mb=(tmp_path / "flat.spz").stat().st_size * 1.001 / 1e6)
    count = budget.write_splats_within(budget.ExportScene(scene, walk.keyframes(1)), tmp_path / "out.spz", options)
    expected = scene.means[np.argsort(-importance(scene, walk.keyframes(1)), kind="stable")[:count]]
    assert 0.5 * len(scene) < count < len(scene)
    assert KDTree(read_splats(tmp_path / "out.spz").means).query(expected)[0].max() < 1e-3


def test_a_mesh_is_cropped_scaled_and_within_its_size(scan):
    run("export", scan, "out.glb", "--mesh", "--box", "-0.7,-1.5,-0.7", "0.7,0.1,0.7", "--scale", 10, "--max-mb", 0.06)
    assert (scan.parent / "out.glb").stat().st_size <= 60_000
    description, rows = readers.glb_parts(scan.parent / "out.glb")
    positions = rows(description["meshes"][0]["primitives"][0]["attributes"]["POSITION"])
    assert 10 < positions[:, 1].max() < 15 and 5 < np.abs(positions[:, 0]).max() < 10


@pytest.mark.parametrize("radial", [-0.12, 0.15])
def test_a_colmap_project_has_pinhole_cameras_that_agree_with_its_photos(tmp_path, radial):
    pycolmap = pytest.importorskip("pycolmap")
    walk = orbit_walk(9, 30, camera=replace(SMALL, radial=radial))
    run("export", save_scan(tmp_path / "scan", walk, holdout=8), tmp_path / "my.project", "--colmap", "--scale", 2)
    model = pycolmap.Reconstruction(str(tmp_path / "my.project/sparse/0"))
    (camera,) = model.cameras.values()
    model.update_point_3d_errors()
    assert camera.model.name == "PINHOLE" and model.num_points3D() > 50 and model.compute_mean_reprojection_error() < 1
    assert sorted(image.name for image in model.images.values()) == [f"{index:06d}.jpg" for index in range(1, 8)]
    image = model.find_image_with_name("000003.jpg")
    np.testing.assert_allclose(image.projection_center(), 2 * walk.poses[3][:3, 3], atol=1e-6)
    true = replace(walk, camera=Camera(camera.width, camera.height, camera.focal_length_x)).frame(3).image
    assert np.abs(np.array(Image.open(tmp_path / "my.project/images/000003.jpg"), float) - true).mean() < 6
    assert np.array(Image.open(tmp_path / "my.project/masks/000003.jpg.png")).all()


def test_a_saved_stream_is_a_splat_file_and_a_file_can_be_turned_over(tmp_path):
    scene = lopsided()
    (tmp_path / "saved.stream").write_bytes(HELLO + encode_scene(scene))
    turned = exported(tmp_path / "saved.stream", "--flip")
    np.testing.assert_allclose(np.sort(turned.means, axis=0), np.sort(scene.means * (1, -1, -1), axis=0), atol=0.01)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("export absent out.spz", "does not exist"),
        ("export . out.spz", "not a scan folder"),
        ("export scan out.fbx", "ends in one of"),
        ("export scan out.spz --mesh", "a mesh ends in"),
        ("export scan out.glb --mesh --max-splats 5", "no splats"),
        ("export scan absent/out.spz", "no folder"),
        ("export scan scan/scene.ply --crop subject", "stored scan"),
        ("export scan/scene.ply scan/scene.spz", "stored scan"),
        ("export scan/scene.ply scan/../scan/scene.ply", "the source"),
        ("export scan out.spz --crop box --scale 2", "no crop box"),
        ("export scan/scene.ply out.spz --crop subject", "needs a scan folder"),
        ("export scan out.spz --box 0,0 1,1,1", "two opposite corners"),
        ("export scan out.spz --box 0,0,nan 1,1,1", "six numbers"),
        ("export scan out.spz --box 0,0,1 1,1,1", "must differ"),
        ("export scan out.spz --box 0,0,0 1,1,1 --crop none", "not both"),
        ("export scan/scene.ply out.spz --box 90,90,90 91,91,91", "holds no Gaussians"),
        ("export scan out.stl --max-splats 5", "no splats"),
        ("export scan out.spz --height 0", "above 0"),
        ("export scan out.spz --height 1e30", "cannot be scaled"),
        ("export scan out.spz --height 1 --scale 2", "only one of"),
        ("export scan scan --colmap", "new or empty folder"),
        ("export scan out --colmap --crop subject", "takes no crop"),
        ("export scan/scene.ply out --colmap", "needs a scan folder"),
        ("export scan out.html --mesh", "a mesh ends in"),
        ("export scan out.spz --flip", "upright already"),
        ("export scan out.spz --max-splats 0", "1 or more"),
        ("export scan out.spz --max-mb nan", "above 0"),
        ("export scan/scene.ply out.glb --max-mb 0.0001", "too small"),
        ("export scan out.spz --scale 0", "scale must be"),
        ("export scan out.spz --scale 1e6", "SPZ only holds"),
        ("export scan out.spz --measure 1,1,1 1,1,1 2", "two different points"),
        ("export scan out.spz --measure 1,1 1,1,2 2", "two different points"),
        ("export scan out.spz --measure 1,1,nan 1,1,2 2", "scale must be"),
        ("render scan out.gif", "ends in one of"),
        ("render scan scan/thumbnail.jpg", "stored scan"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(scan, arguments, cause):
    before = contents(scan.parent)
    with pytest.raises(UserError, match=cause):
        run(*arguments.split())
    assert contents(scan.parent) == before and [path.name for path in scan.parent.iterdir()] == ["scan"]


def test_a_scan_without_a_scene_points_to_refine(tmp_path):
    ScanFolder.create(tmp_path / "scan", Settings())
    with pytest.raises(UserError, match="walksplat refine"):
        exported(tmp_path / "scan")


def test_an_unfinished_scans_pictures_are_not_written_over(scan):
    write_journal(ScanFolder.create(scan.parent / "unfinished", Settings()), 1)
    for command in ("render scan unfinished/images/000000.jpg", "export scan unfinished/scene.ply"):
        with pytest.raises(UserError, match="stored scan"):
            run(*command.split())
