"""Small generated walks. Each seed's scene is built once; frames are rendered when asked for."""

from dataclasses import replace

import numpy as np

from walksplat.capture.camera import Camera
from walksplat.capture.geometry import look_at, transform
from walksplat.capture.synthetic.courtyard import courtyard
from walksplat.capture.synthetic.mesh_builder import at, heading
from walksplat.capture.synthetic.paths import handheld, orbit
from walksplat.capture.synthetic.scene import Passage
from walksplat.capture.synthetic.walk import Walk

SMALL = Camera(320, 240, 260.0)
TINY = SMALL.resized(160, 120)


def orbit_walk(count=60, degrees=90.0, seed=0, camera=SMALL):
    """Round the still life, looking at it."""
    return Walk(courtyard(seed), camera, orbit(count, degrees, seed=seed))


def forward_walk(count=60, metres=2.5, seed=0, camera=SMALL):
    """Straight ahead, past the table. There is room for 5 m."""
    eyes = [at(1.0, 1.4, z - 2.5) for z in np.linspace(0, metres, count)]
    return Walk(courtyard(seed), camera, handheld([look_at(eye, eye + at(0, -0.15, 1)) for eye in eyes], seed))


def turning_walk(count=60, degrees=90.0, seed=0, camera=SMALL):
    """A pure turn on the spot where orbit_walk starts, beginning with its view. With 0 degrees, standing still."""
    start = orbit(1, seed=seed)[0]
    eye, pitch = start[:3, 3], at(0, -start[1, 2], 0)
    poses = [look_at(eye, eye + heading(np.pi + angle) + pitch) for angle in np.radians(np.linspace(0, degrees, count))]
    return Walk(courtyard(seed), camera, handheld(poses, seed, sway=0.0))


def loop_walk(count=300, degrees=380.0, seed=0, camera=SMALL):
    """A 14 m circle, looking out at the walls, so that the start is not seen again until the end."""
    outward = [heading(angle) for angle in np.radians(np.linspace(0, degrees, count))]
    poses = [look_at(2.2 * out + at(0, 1.4, 0), 4.5 * out + at(0, 0.95, 0)) for out in outward]
    return Walk(courtyard(seed), camera, handheld(poses, seed))


def with_passer(walk, first, last, distance=1.0):
    """The walk, with a balloon that crosses the view from left to right between these frames."""
    beside = distance * walk.camera.width / 2 / walk.camera.focal + 0.3
    start = transform(walk.poses[first], np.array([-beside, 0, distance]))
    end = transform(walk.poses[last], np.array([beside, 0, distance]))
    return replace(walk, scene=replace(walk.scene, passage=Passage(start, end, first / walk.fps, last / walk.fps)))


def passer_mask(walk, index):
    """True where the balloon is seen."""
    return walk.depth(index) != replace(walk, scene=replace(walk.scene, passage=None)).depth(index)
