"""Meshes, against shapes that are known."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from pxr import Usd, UsdGeom
from scipy.spatial import KDTree

from support import readers
from support.shapes import keyframes_of, panel, roughened
from support.splats import lopsided, surfels
from support.walks import TINY, orbit_walk
from walksplat.capture.errors import UserError
from walksplat.capture.geometry import look_at, normalised, transform
from walksplat.export.box import BoundingBox
from walksplat.export.formats.writers import write_mesh
from walksplat.export.mesh import surface
from walksplat.export.mesh.open import OpenSurface
from walksplat.export.mesh.texture_atlas import unwrap
from walksplat.models import harmonics
from walksplat.models.gaussians import Gaussians

CENTRE, RADIUS = np.array([1.0, -2.0, 3.0]), 0.5


def ball_distances(side=24, radius=8.3):
    return np.linalg.norm(np.stack(np.mgrid[:side, :side, :side], axis=-1) - side / 2, axis=-1) - radius


def is_closed(faces):
    edges = {(a, b) for face in faces.tolist() for a, b in zip(face, face[1:] + face[:1], strict=True)}
    return all((b, a) in edges for a, b in edges)


@pytest.fixture(scope="module", autouse=True)
def coarser_grid():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("walksplat.export.mesh.open._NODES", 1_000_000)
        patch.setattr("walksplat.export.mesh.open._MADE_UP_SIDE", 256)
        yield


@pytest.fixture(scope="module")
def ball():
    """From a splat file: a ball whose colour tells the direction from its centre, and that lets light through."""
    heights, angles = np.linspace(-1, 1, 20_000), np.arange(20_000) * np.pi * (3 - np.sqrt(5))
    outward = np.column_stack(
        [np.sqrt(1 - heights**2) * np.cos(angles), heights, np.sqrt(1 - heights**2) * np.sin(angles)]
    )
    count, sh = len(outward), 0.4 * outward[:, None] / harmonics.DC
    splats = Gaussians(
        CENTRE + RADIUS * outward, np.full((count, 3), -4.8), np.ones((count, 4)), np.full(count, 0.5), sh
    )
    return OpenSurface(splats, []).textured(0.03)


def assert_painted_by_direction(vertices, pixels, jpeg):
    texture = np.array(Image.open(io.BytesIO(jpeg))) / 255
    columns, rows = (pixels * len(texture)).astype(int).T
    assert np.quantile(np.abs(texture[rows, columns] - (0.5 + 0.4 * normalised(vertices - CENTRE))), 0.99) < 0.05


def assert_faces_outward(vertices, faces):
    outward = vertices[faces].mean(axis=1) - vertices.mean(axis=0)
    volumes = (surface.face_normals(vertices, faces) * outward).sum(axis=1)
    assert volumes.sum() > 0.999 * np.abs(volumes).sum()


def test_an_isosurface_is_a_closed_ball_that_faces_outward():
    vertices, faces = surface.isosurface(ball_distances())
    assert is_closed(faces)
    assert_faces_outward(vertices, faces)
    np.testing.assert_allclose(np.linalg.norm(surface.smoothed(vertices, faces, 5) - 12, axis=1), 8.3, atol=0.15)


def test_a_small_hole_is_closed_and_a_crumb_is_dropped():
    distances = ball_distances()
    known = np.ones(distances.shape, bool)
    known[10:13, 10:13, :8], distances[2, 2, 2] = False, -1
    vertices, faces = surface.without_crumbs(*surface.isosurface(distances, known))
    assert not is_closed(faces) and vertices.min() > 3
    assert is_closed(surface.with_holes_closed(vertices, faces)[1])


def spiral_ramp():
    """Two turns, all facing up: one piece that lies over itself."""
    radii, angles = np.meshgrid(np.linspace(1, 2, 4), np.linspace(0, 4 * np.pi, 50))
    vertices = np.column_stack(
        [(radii * np.cos(angles)).ravel(), 0.05 * angles.ravel(), (radii * np.sin(angles)).ravel()]
    )
    firsts = np.arange(len(vertices)).reshape(radii.shape)[:-1, :-1].reshape(-1, 1)
    return vertices, (firsts + np.array([0, 1, 4, 1, 5, 4])).reshape(-1, 3)


@pytest.mark.parametrize(("vertices", "faces"), [surface.isosurface(ball_distances()), spiral_ramp()])
def test_no_two_faces_share_a_place_in_the_atlas(vertices, faces):
    atlas = unwrap(vertices, faces, 256)
    np.testing.assert_array_equal(atlas.sources[atlas.faces], faces)
    assert atlas.texels.min() > 0 and atlas.texels.max() < atlas.side
    a, b, c = atlas.texels[atlas.faces.T]
    shares = np.einsum("fij,fpj->fpi", np.linalg.inv(np.stack([b - a, c - a], axis=2)), (a + b + c) / 3 - a[:, None])
    assert (((shares > 0).all(axis=2) & (shares.sum(axis=2) < 1)).sum(axis=0) == 1).all()


def test_glb_is_valid_and_holds_the_ball(ball, tmp_path):
    write_mesh(ball, tmp_path / "ball.glb")
    assert readers.gltf_complaints(tmp_path / "ball.glb") == []
    description, rows = readers.glb_parts(tmp_path / "ball.glb")
    primitive = description["meshes"][0]["primitives"][0]
    stored = rows(primitive["attributes"]["POSITION"])
    assert_faces_outward(stored, rows(primitive["indices"]).reshape(-1, 3))
    np.testing.assert_allclose(np.linalg.norm(stored * (-1, -1, 1) - CENTRE, axis=1), RADIUS, atol=0.02)
    assert_painted_by_direction(stored * (-1, -1, 1), rows(primitive["attributes"]["TEXCOORD_0"]), ball.jpeg)


def test_usdz_is_valid_and_holds_the_ball(ball, tmp_path):
    write_mesh(replace(ball, closed=True), tmp_path / "ball.usdz")
    assert readers.usd_complaints(tmp_path / "ball.usdz") == []
    stage = Usd.Stage.Open(str(tmp_path / "ball.usdz"))
    (mesh,) = filter(None, map(UsdGeom.Mesh, stage.Traverse()))
    stored = np.array(mesh.GetPointsAttr().Get())
    assert_faces_outward(stored, np.reshape(mesh.GetFaceVertexIndicesAttr().Get(), (-1, 3)))
    from_below = np.array(UsdGeom.PrimvarsAPI(mesh).GetPrimvar("st").Get())
    assert_painted_by_direction(stored * (1, -1, -1), from_below * (1, -1) + (0, 1), ball.jpeg)


def test_an_open_usdz_has_each_face_from_both_sides(ball, tmp_path):
    write_mesh(ball, tmp_path / "ball.usdz")
    assert readers.usd_complaints(tmp_path / "ball.usdz") == []
    stage = Usd.Stage.Open(str(tmp_path / "ball.usdz"))
    (mesh,) = filter(None, map(UsdGeom.Mesh, stage.Traverse()))
    stored, faces = np.array(mesh.GetPointsAttr().Get()), np.reshape(mesh.GetFaceVertexIndicesAttr().Get(), (2, -1, 3))
    np.testing.assert_array_equal(stored[faces[0]], stored[faces[1, :, ::-1]])
    normals = np.array(mesh.GetNormalsAttr().Get())
    np.testing.assert_array_equal(normals[faces[0]], -normals[faces[1, :, ::-1]])


def test_a_rough_room_gets_a_flat_wall_and_a_whole_floor_but_keeps_its_doorway():
    grey = (0.5, 0.5, 0.5)
    floor, wall = panel((0, 0, 2), (0, -1, 0), 4, grey, 0.04), panel((0, -2, 2), (0, 0, -1), 4, grey, 0.04)
    wall = wall[(np.abs(wall.means[:, 0] - 0.6) > 0.3) | (wall.means[:, 1] < -1.2)]
    beyond = panel((0, -2, 3.5), (0, 0, -1), 4, grey, 0.04)
    poses = [look_at(np.array([x, -1.4, -0.4]), np.array([x / 2, -0.4, 2])) for x in np.linspace(-0.6, 0.6, 8)]
    keyframes = keyframes_of(Gaussians.concatenate([floor, wall, beyond]), poses)
    torn = floor[np.linalg.norm(floor.means - (-0.3, 0, 1.55), axis=1) > 0.2]
    fused = OpenSurface(roughened(Gaussians.concatenate([torn, wall, beyond]), 0.015), keyframes)
    x, y, z = fused.vertices.T
    on_wall, in_tear = (np.abs(x + 0.3) < 0.4) & (np.abs(y + 0.6) < 0.4), np.hypot(x + 0.3, z - 1.55) < 0.08
    assert on_wall.sum() > 100 and np.abs(z[on_wall] - 2).max() < 0.005
    assert in_tear.sum() > 10 and np.abs(y[in_tear]).max() < 0.005
    assert not ((np.abs(x - 0.6) < 0.15) & (np.abs(y + 0.6) < 0.3) & (z < 2.5)).any()


def test_the_mesh_of_a_walk_lies_on_the_true_surfaces_and_covers_them():
    walk, box = orbit_walk(16, 360, camera=TINY), BoundingBox(np.array([-0.6, -1.5, -0.6]), np.array([0.6, -0.5, 0.6]))
    rays = TINY.rays(TINY.pixel_grid())
    truth = np.vstack(
        [transform(pose, (rays * walk.depth(i)[..., None]).reshape(-1, 3)) for i, pose in enumerate(walk.poses)]
    )
    truth, splats = truth[box.holds(truth)], surfels(walk, every=1, stride=1)
    mesh = OpenSurface(splats[box.holds(splats.means)], walk.keyframes(1)).textured()
    size = np.linalg.norm(np.ptp(truth, axis=0))
    assert np.quantile(KDTree(truth).query(mesh.vertices)[0], 0.95) < 0.02 * size
    points = np.vstack([mesh.vertices, mesh.vertices[mesh.faces].mean(axis=1)])
    assert np.quantile(KDTree(points).query(truth)[0], 0.9) < 0.02 * size


def test_cropped_ground_ends_at_the_box_with_no_skirt():
    walk, box = orbit_walk(8, 360, camera=TINY), BoundingBox(np.array([-0.5, -1.2, -0.4]), np.array([0.5, -0.5, 0.4]))
    spots = np.random.default_rng(0).uniform((-1, -0.8, -1), (1, -0.8, 1), (6000, 3))
    ground = replace(lopsided(6000, 0), means=spots, log_scales=np.full((6000, 3), -3.8), opacity_logits=np.ones(6000))
    fused = OpenSurface(ground, walk.keyframes(1), box)
    vertices = fused.vertices
    np.testing.assert_allclose(vertices.min(axis=0)[::2], box.low[::2], atol=1e-6)
    np.testing.assert_allclose(vertices.max(axis=0)[::2], box.high[::2], atol=1e-6)
    assert vertices[:, 1].max() < -0.8 + 0.02


def test_mist_has_no_mesh():
    mist = lopsided(count=20)
    mist.opacity_logits[:] = -4
    with pytest.raises(UserError, match="no surface"):
        OpenSurface(mist, [])
