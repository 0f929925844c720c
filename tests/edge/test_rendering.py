"""`walksplat render` and its Python twin, on scans whose geometry is known."""

import av
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from support import rooms
from support.splats import lopsided
from walksplat.capture.errors import UserError
from walksplat.capture.geometry import Similarity, look_at
from walksplat.edge import api
from walksplat.edge.cli.main import app
from walksplat.edge.exporting import load_scene
from walksplat.edge.store.folder import ScanFolder
from walksplat.export.directing import Director
from walksplat.export.paths import orbit
from walksplat.export.viewpoints import Viewpoints


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    rooms.room().save(folder / "room")
    rooms.still_life().save(folder / "object")
    api.save(lopsided(2000), folder / "file.spz")
    return folder


@pytest.fixture(autouse=True)
def beside_the_scans(scans, monkeypatch):
    monkeypatch.chdir(scans)


def run(arguments):
    result = CliRunner().invoke(app, ["render", *arguments.split()], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def still(source, flags=""):
    run(f"{source} still.png --size 64 {flags}")
    return np.array(Image.open("still.png"))


def assert_seen_from(picture, place, pose):
    expected = next(Viewpoints(rooms.LENS, [pose]).renders(place.gaussians)).colour
    assert np.abs(picture / 255 - expected).mean() < 0.02


def test_a_still_is_the_walks_first_side():
    first = still("object")
    sides = [still("object", f"--azimuth {azimuth}") for azimuth in (0, 90, 180)]
    assert [np.abs(side - first.astype(int)).mean() < 2 for side in sides] == [True, False, False]
    assert first.shape == (48, 64, 3)


def test_a_pose_from_the_trajectory_draws_that_frame(scans):
    row = (scans / "room/trajectory.csv").read_text().splitlines()[8].split(",")
    place, picture = rooms.room(), still("room", f"--pose={','.join(row[2:9])}")
    assert_seen_from(picture, place, place.poses[int(row[0])])
    matrix = api.RenderOptions(size=64, pose=place.poses[int(row[0])])
    assert np.abs(api.render("room", matrix).astype(int) - picture).max() <= 1


def test_level_takes_the_roll_out():
    place = rooms.room()
    rolled = place.poses[7] @ Similarity(np.array([[0.8, -0.6, 0], [0.6, 0.8, 0], [0, 0, 1]])).pose(np.eye(4))
    assert_seen_from(api.render("room", api.RenderOptions(size=64, pose=rolled, level=True)), place, place.poses[7])


def test_elevation_and_azimuth_are_degrees_round_the_subject(scans):
    director = Director(load_scene(scans / "object", api.ExportOptions()))
    viewpoints = director.viewpoints(api.RenderOptions(elevation=30, azimuth=90, fov=90), 1)
    (pose,) = viewpoints.poses
    np.testing.assert_allclose(pose[:3, 2], [-np.sqrt(0.75), 0.5, 0], atol=1e-9)
    np.testing.assert_allclose(pose, look_at(pose[:3, 3], pose[:3, 3] + pose[:3, 2]), atol=1e-9)
    assert viewpoints.camera.focal == pytest.approx(540)
    (overhead,) = orbit(np.zeros(3), 2, np.zeros(1), np.radians([90]))
    np.testing.assert_allclose(overhead[:3, 1:], [[0, 0, 0], [0, 1, -2], [-1, 0, 0]], atol=1e-9)


@pytest.mark.parametrize("degrees", [0, 25])
def test_from_above_a_room_is_square_to_its_walls_and_has_no_ceiling(tmp_path, degrees):
    place = rooms.room()
    turn = Similarity(orbit(np.zeros(3), 1, np.radians([degrees]), np.zeros(1))[0][:3, :3])
    turned = rooms.Place(None, None, list(map(turn.pose, place.poses)), place.gaussians.transformed(turn))
    scan = turned.save(tmp_path / "room").path
    plan = Director(load_scene(scan, api.ExportOptions())).layout.plan
    assert np.degrees(plan.bearing) == pytest.approx(-degrees, abs=2)
    picture = api.render(scan, api.RenderOptions(size=100, above=True))

    def colour_at(x, z):
        offset = np.array([x, 0, z]) - plan.centre @ turn.rotation
        column, row = np.array(picture.shape[1::-1]) / 2 + offset[::2] * (1, -1) * 100 / 1.1 / plan.size.max()
        return picture[int(row), int(column)] / np.linalg.norm(picture[int(row), int(column)])

    for point in ([1.8, -0.8, 1.0], [-1, 0, 0.9]):  # the table's top, and the floor
        true = place.gaussians.colours[np.linalg.norm(place.gaussians.means - point, axis=1).argmin()]
        np.testing.assert_allclose(colour_at(*point[::2]), true / np.linalg.norm(true), atol=0.03)


def test_a_transparent_still_over_white_is_the_white_one():
    flags = "--box -0.2,-0.5,-0.2 0.2,-0.02,0.2"
    clear, white = still("object", f"{flags} --transparent") / 255, still("object", f"{flags} --white") / 255
    alpha = clear[..., 3:]
    assert alpha[0, 0] == 0 and alpha[32, 32] > 0.99
    np.testing.assert_allclose(clear[..., :3] * alpha + 1 - alpha, white, atol=0.02)


def test_the_opening_is_the_best_seen_side_unless_a_view_was_saved(tmp_path):
    place = rooms.still_life()
    lingering = [place.poses[index] for index in [*range(24), *[8, 9, 10] * 4]]
    scan = rooms.Place(None, None, lingering, place.gaussians).save(tmp_path / "scan").path
    eye, _ = Director(load_scene(scan, api.ExportOptions())).layout.opening
    assert np.linalg.norm(eye - place.poses[9][:3, 3]) < 0.4
    ScanFolder(scan).update(view={"position": tuple(place.poses[20][:3, 3]), "target": (0, -0.2, 0)})
    assert_seen_from(api.render(scan, api.RenderOptions(size=64, opening=True)), place, place.poses[20])


@pytest.mark.parametrize(
    "arguments", ["object a.mp4", "object a.mp4 --box -1,-1,-.5 .5,1,.5", "room a.mp4", "file.spz a:b.webm"]
)
def test_a_video_moves_and_shows_the_scene(scans, arguments):
    run(f"{arguments} --size 75 --seconds 0.2")
    with av.open(str(scans / arguments.split()[1])) as video:
        frames = np.array([frame.to_ndarray(format="gray") for frame in video.decode(video=0)], float)
    assert len(frames) == 6 and frames.std(axis=(1, 2)).min() > 10 and np.abs(frames[3] - frames[0]).mean() > 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("no.png --pose 1,2,3", "as in trajectory.csv"),
        ("no.png --pose 0,0,0,0,0,0,0", "as in trajectory.csv"),
        ("no.png --pose 0,0,nan,0,0,0,1", "as in trajectory.csv"),
        ("no.png --pose x,y,z,a,b,c,d", "as in trajectory.csv"),
        ("no.png --above --elevation 20", "choose one camera"),
        ("no.png --elevation 91", "from -90 to 90"),
        ("no.png --azimuth inf", "number of degrees"),
        ("no.png --size 5000", "from 16 to 4096"),
        ("no.png --white --transparent", "not both"),
        ("no.jpg --transparent", "can be transparent"),
        ("no.mp4 --above", "stands still"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(scans, arguments, cause):
    with pytest.raises(UserError, match=cause):
        run(f"room {arguments}")
    assert not list(scans.glob("no.*"))
