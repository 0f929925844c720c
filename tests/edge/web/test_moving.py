"""Where gestures take the camera. The viewer's rigs run in Node, and the box draws what they would show."""

from pathlib import Path

import numpy as np
import pytest

from support import rooms
from support.cameras import lens_of, pose_of
from support.typescript import bundled
from walksplat.edge.server.jobs.scene_stream import scene_stream
from walksplat.export.box import BoundingBox
from walksplat.export.stream.decoder import StreamDecoder
from walksplat.export.stream.wire import HELLO
from walksplat.models.backends.cpu.backend import CpuBackend

UPRIGHT, SIDEWAYS = (18, 32), (32, 18)
TABLE = {"min": [1.0, -1.0, 0.4], "max": [2.6, 0.1, 1.6]}


class Visit:
    def __init__(self, place, folder, play):
        self.place, self._play = place, play
        decoder = StreamDecoder()
        decoder.push(HELLO + scene_stream(place.save(folder).path))
        self.status = decoder.status

    def __call__(self, gestures, size=UPRIGHT, crop=None, saved=None):
        """The camera after each gesture."""
        frustum = {"halfHeight": 0.7 if size == UPRIGHT else 0.4, "aspect": size[0] / size[1]}
        place = {"layout": self.status["layout"], "crop": crop, "saved": saved}
        cameras = self._play({**place, "frustum": frustum, "gestures": gestures})
        return [(each["kind"], pose_of(each["pose"]), lens_of(*size, each["halfHeight"])) for each in cameras]

    def places(self, *gestures, **options):
        return np.array([pose[:3, 3] for _, pose, _ in self([["drag", 0, 0, 0], *gestures], **options)])


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    return bundled(Path(__file__).with_name("gestures.ts"), tmp_path_factory.mktemp("gestures"))


@pytest.fixture(scope="module")
def room(play, tmp_path_factory):
    return Visit(rooms.room(), tmp_path_factory.mktemp("room"), play)


@pytest.fixture(scope="module")
def still_life(play, tmp_path_factory):
    return Visit(rooms.still_life(), tmp_path_factory.mktemp("still life"), play)


def random_gestures(seed, size):
    """Swipes of up to a screen and more, and walks and tours that are cut short."""
    random = np.random.default_rng(seed)
    kinds = random.choice(["drag", "slide", "zoom", "tap", "tour", "above"], 200, p=[0.3, 0.2, 0.2, 0.2, 0.05, 0.05])
    reaches = {"tap": (size[0] / size[1] / 2, 0.5), "zoom": (2, 0)}
    return [[kind, *random.uniform(-1, 1, 2) * reaches.get(kind, (1, 0.6)), random.exponential(2)] for kind in kinds]


@pytest.mark.parametrize(
    ("scene", "crop", "size"), [("room", None, SIDEWAYS), ("still_life", None, SIDEWAYS), ("room", TABLE, UPRIGHT)]
)
def test_random_gestures_never_lose_the_camera(request, scene, crop, size):
    visit = request.getfixturevalue(scene)
    place, backend = visit.place, CpuBackend()
    kept = crop and BoundingBox(np.array(crop["min"]), np.array(crop["max"]))
    backend.append(place.gaussians[kept.holds(place.gaussians.means)] if kept else place.gaussians)
    cameras = visit(random_gestures(1, size), size, crop)
    eyes = np.array([pose[:3, 3] for kind, pose, _ in cameras if kind != "overhead"])
    assert (eyes[:, 1] < 0).all()
    assert (~place.furniture[1].holds(eyes) if crop else place.is_open(eyes)).all()
    shown = [backend.render(lens, pose).alpha.mean() for _, pose, lens in cameras]
    assert min(shown) > (0.02 if crop else 0.1) and np.median(shown) > (0.1 if crop else 0.6)
    # A camera that never moved would pass all that.
    assert np.ptp(eyes[:, ::2], axis=0).min() > 1 and len(np.unique(eyes.round(1), axis=0)) > 40


def test_in_a_room_a_drag_turns_the_head_and_a_tap_walks_over_the_floor(room):
    start = [-1.8, -1.5, -0.9, 0.0, -0.9, -0.5]
    (_, before, lens), (_, turned, _) = room([["drag", 0, 0, 0], ["drag", 0.15, 0, 0]], saved=start)
    np.testing.assert_allclose([before[:3, 3], turned[:3, 3]], [start[:3]] * 2, atol=1e-6)
    assert turned[:3, 2] @ before[:3, 0] < -0.2 and abs(turned[1, 0]) < 1e-6  # to the left, and level

    ray = before[:3, :3] @ lens.rays(lens.centre + np.array([0, 0.2 * lens.height]))
    floor = before[:3, 3] - ray * before[1, 3] / ray[1]
    _, arrived = room.places(["tap", 0, 0.2, 5], saved=start)
    assert np.linalg.norm((floor - before[:3, 3])[::2]) > 1.5
    np.testing.assert_allclose(arrived, [floor[0], -1.5, floor[2]], atol=0.3)


def test_a_tour_follows_the_walk_to_its_end(room):
    walk = np.array(room.place.poses)[:, :3, 3]
    places = room.places(*(["tour", 0, 0, seconds] for seconds in (0.1, 8, 200)))[1:]
    assert np.linalg.norm(places[:, None] - walk, axis=2).min(axis=1).max() < 0.2
    np.testing.assert_allclose(places[[0, -1]], walk[[0, -1]], atol=0.3)


def test_a_tap_from_above_goes_there(room):
    (kind, above, lens), (_, arrived, _) = room([["above", 0, 0, 0], ["tap", 0.05, -0.05, 0]], SIDEWAYS)
    assert kind == "overhead" and above[1, 2] == pytest.approx(1)
    ray = above[:3, :3] @ lens.rays(lens.centre + np.array([0.05, -0.05]) * lens.height)
    np.testing.assert_allclose(arrived[:3:2, 3], (above[:3, 3] - ray * above[1, 3] / ray[1])[::2], atol=0.4)


def test_an_orbit_passes_in_front_of_a_wall_and_comes_back_out(still_life):
    eyes = still_life.places(["zoom", -2, 0, 0], *[["drag", np.pi / 40, 0, 2]] * 20)
    distances = np.linalg.norm(eyes[1:, ::2], axis=1)
    assert np.ptp(np.unwrap(np.arctan2(eyes[1:, 0], eyes[1:, 2]))) > 6.2
    assert distances.min() < 1.3 and distances.max() > 1.5
    assert distances[-1] == pytest.approx(distances[0], rel=0.02)
