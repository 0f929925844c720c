"""Finding a subject, cutting it out, and its closed mesh, on shapes that are known."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from pxr import Usd, UsdGeom

from support import readers
from support.shapes import ball, disc, keyframes_of, panel, ring_of_cameras
from walksplat.capture.errors import UserError
from walksplat.capture.geometry import look_at
from walksplat.edge.exporting import export_scene, load_scene
from walksplat.edge.settings import Settings
from walksplat.edge.store.folder import ScanFolder
from walksplat.edge.store.scan import Scan, Segment
from walksplat.export.budget import write_mesh_within
from walksplat.export.cutout import cutting, mould
from walksplat.export.cutout.matting import matte
from walksplat.export.formats import read_splats
from walksplat.export.mesh import building, closed
from walksplat.export.options import Crop, ExportOptions
from walksplat.export.subject import Subject
from walksplat.export.viewpoints import Viewpoints
from walksplat.models.gaussians import Gaussians

RED, GREY, BLUE = (0.8, 0.15, 0.1), (0.5, 0.55, 0.45), (0.1, 0.2, 0.7)
SUBJECT = ExportOptions(crop=Crop.SUBJECT)


def floor(y=0.0):
    return disc((0, y, 0), 1.3, GREY)


def stool():
    """A ball on three legs."""
    feet = [(0.11 * np.sin(angle), 0.11 * np.cos(angle)) for angle in (0, 2.1, 4.2)]
    legs = [ball((x, -height, z), 0.022, BLUE) for x, z in feet for height in np.arange(0.015, 0.24, 0.015)]
    return Gaussians.concatenate([ball((0, -0.3, 0), 0.15, RED), *legs])


def subject_of(*parts, poses=None):
    scene = Gaussians.concatenate(parts)
    return Subject.of(scene, keyframes_of(scene, poses or ring_of_cameras(12)))


def save(path, scene, keyframes, holdout=None):
    folder = ScanFolder.create(path, Settings(holdout=holdout))
    with folder.writing():
        trajectory = {each.frame.index: (each.frame.seconds, each.world_from_camera) for each in keyframes}
        folder.save(Scan([Segment(keyframes, trajectory, scene)]))
        folder.update(state="done")
    return path


@pytest.fixture(scope="module", autouse=True)
def less_effort():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cutting, "_STEPS", 100)
        patch.setattr(mould, "_NODES", 200_000)
        patch.setattr(closed, "_NODES", 200_000)
        patch.setattr(building, "_TEXELS_PER_PIXEL", 2)
        yield


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    """The stool, a neighbour, and haze that no photo shows. Held-out photos show nothing at all."""
    seen = Gaussians.concatenate([stool(), floor(), ball((0.6, -0.07, 0.1), 0.07, BLUE)])
    haze = ball((0, -0.1, 0), 0.04, GREY)
    haze = replace(haze, log_scales=np.full((len(haze), 3), -3.6), opacity_logits=np.full(len(haze), -6))
    keyframes = keyframes_of(seen, ring_of_cameras(20))
    for held_out in keyframes[::5]:
        held_out.frame.image[:] = (0, 255, 0)
    return save(tmp_path_factory.mktemp("scans") / "stool", Gaussians.concatenate([seen, haze]), keyframes, holdout=5)


@pytest.fixture(scope="module")
def alone(scan):
    return load_scene(scan, SUBJECT)


def test_the_support_is_found_wherever_the_scan_put_its_origin():
    subject = subject_of(ball((0, -0.25, 0), 0.12, RED), floor(-0.13))
    assert subject.support.offset == pytest.approx(0.13, abs=0.005)
    assert np.linalg.norm(subject.points - (0, -0.25, 0), axis=1).max() < 0.15


def test_a_wall_supports_what_hangs_on_it():
    poses = [
        look_at(np.array([np.sin(a), -0.3, -np.cos(a)]), np.array([0, -0.3, 0])) for a in np.linspace(-0.8, 0.8, 9)
    ]
    subject = subject_of(ball((0, -0.3, 0), 0.12, RED), panel((0, -0.3, 0.1), (0, 0, -1), 2.4, GREY), poses=poses)
    assert subject.support.normal[2] < -0.999 and np.abs(subject.points[:, 0]).max() < 0.15


@pytest.mark.parametrize(("radius", "kept"), [(0.22, True), (0.65, False)])
def test_a_table_belongs_to_the_subject_only_if_it_stays_in_the_picture(radius, kept):
    subject = subject_of(ball((0, -0.33, 0), 0.09, RED), disc((0, -0.25, 0), radius, BLUE), floor(0.1))
    assert (np.abs(subject.points[:, 0]).max() > 0.15) == kept


def test_bare_ground_that_was_circled_is_refused(tmp_path):
    scan = save(tmp_path / "scan", floor(), keyframes_of(floor(), ring_of_cameras(12, looking_at=0)))
    with pytest.raises(UserError, match="did not circle a subject"):
        export_scene(scan, tmp_path / "out.spz", SUBJECT)


def test_colour_settles_an_outline_that_was_rendered_too_wide():
    distances = np.hypot(*(np.mgrid[:60, :60] - 30.0))
    picture = np.where(distances[..., None] < 15, (200, 40, 30), (120, 140, 110)).astype(np.uint8)
    shares = matte(picture, (distances < 17).astype(np.float32) * 0.8, distances < 12, distances > 20)
    assert ((shares > 0.5) == (distances < 15)).all()


def test_the_outline_is_true_from_the_side_above_and_below(alone):
    target = np.array([0, -0.22, 0])
    poses = [look_at(target + offset, target) for offset in ([0.7, 0, 0.6], [0.1, -0.9, 0.2], [-0.3, 0.7, 0.5])]
    views = Viewpoints(alone.keyframes[0].camera, poses)
    for ours, true in zip(views.renders(alone.gaussians), views.renders(stool()), strict=True):
        assert np.minimum(ours.alpha, true.alpha).sum() > 0.87 * np.maximum(ours.alpha, true.alpha).sum()


def test_no_ground_haze_neighbour_or_held_out_colour_is_left(alone):
    x, y, z = alone.gaussians.means.T
    assert np.hypot(x, z).max() < 0.2 and y.max() < 0.01 and not (y[np.hypot(x, z) < 0.05] > -0.1).any()
    assert np.average(alone.gaussians.colours[:, 1], weights=alone.gaussians.opacities) < 0.25


def test_the_cut_out_is_kept_until_the_scene_changes_or_its_file_is_damaged(scan, alone, monkeypatch):
    monkeypatch.setattr(cutting, "cut_out", lambda *_: alone.gaussians[:7])
    np.testing.assert_array_equal(load_scene(scan, SUBJECT).gaussians.sh, alone.gaussians.sh)
    copy = shutil.copytree(scan, scan.with_name("copy"))
    (copy / "scene.ply").touch()
    assert len(load_scene(copy, SUBJECT).gaussians) == 7
    (copy / ".subject.npz").write_bytes((scan / ".subject.npz").read_bytes()[:5000])
    assert len(load_scene(copy, SUBJECT).gaussians) == 7


def test_a_thinned_cut_out_stays_alone_and_within_a_box(scan, alone, tmp_path):
    export_scene(scan, tmp_path / "out.ply", replace(SUBJECT, max_splats=400, box=(-1, -1, -1, 1, -0.2, 1)))
    thinned = read_splats(tmp_path / "out.ply")
    assert len(thinned) == 400 and thinned.means[:, 1].max() <= -0.2 + 1e-6
    assert np.abs(thinned.means[:, ::2]).max() < 0.2 and thinned.scales.max() < 0.12


@pytest.mark.parametrize(("suffix", "up", "unit"), [(".stl", 2, 1000), (".obj", 1, 1), (".glb", 1, 1), (".zip", 1, 1)])
def test_the_mesh_is_one_closed_piece_on_three_flat_feet(alone, tmp_path, suffix, up, unit):
    path = tmp_path / f"my stool #2{suffix}"
    write_mesh_within(alone, path, ExportOptions(mesh=True))
    mesh = trimesh.load_mesh(path)
    if suffix != ".stl":
        colours = mesh.visual.to_color().vertex_colors[mesh.vertices[:, up] > 0.3, :3]
        np.testing.assert_allclose(np.median(colours, axis=0) / 255, RED, atol=0.1)
    mesh = trimesh.Trimesh(mesh.vertices / unit, mesh.faces)
    assert mesh.is_volume and mesh.body_count == 1
    np.testing.assert_allclose(mesh.bounds[:, up], (0, 0.45), atol=0.02)
    assert mesh.volume == pytest.approx(4 / 3 * np.pi * 0.15**3 + 3 * 0.2 * np.pi * 0.022**2, rel=0.3)
    soles = np.flatnonzero(mesh.triangles[..., up].max(axis=1) < mesh.bounds[0, up] + 1e-6)
    assert mesh.submesh([soles], append=True).body_count == 3


def test_a_closed_usdz_is_valid_and_as_high_as_asked_and_needs_no_back_faces(scan, alone, tmp_path):
    export_scene(scan, tmp_path / "out.usdz", replace(SUBJECT, mesh=True, height=2.0, max_mb=0.05))
    assert readers.usd_complaints(tmp_path / "out.usdz") == [] and (tmp_path / "out.usdz").stat().st_size <= 50_000
    stage = Usd.Stage.Open(str(tmp_path / "out.usdz"))
    (stored,) = filter(None, map(UsdGeom.Mesh, stage.Traverse()))
    faces = np.reshape(stored.GetFaceVertexIndicesAttr().Get(), (-1, 3))
    mesh = trimesh.Trimesh(np.array(stored.GetPointsAttr().Get()), faces)
    assert mesh.is_volume and mesh.extents[1] == pytest.approx(2.0, rel=0.01)


def test_parts_whose_joint_was_hidden_become_one_piece():
    parts = Gaussians.concatenate([ball((0, -0.33, 0), 0.1, RED), ball((0, -0.09, 0), 0.09, BLUE)])
    surface = closed.ClosedSurface(parts, keyframes_of(parts, ring_of_cameras(12)), None)
    mesh = trimesh.Trimesh(surface.vertices, surface.faces)
    assert mesh.is_volume and mesh.body_count == 1 and mesh.extents[1] > 0.4
