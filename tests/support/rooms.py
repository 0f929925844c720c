"""Finished scans whose every surface is known: a room that was walked through, and an object that was circled.

As in a real scan, only what some camera faced is there. y is down, and the floor is at 0.
"""

from dataclasses import dataclass, replace

import numpy as np

from walksplat.capture.camera import Camera
from walksplat.capture.frame import Frame
from walksplat.capture.geometry import invert, look_at, transform
from walksplat.capture.keyframe import Keyframe
from walksplat.edge.settings import Settings
from walksplat.edge.store.folder import ScanFolder
from walksplat.edge.store.scan import Scan, Segment
from walksplat.export.box import BoundingBox
from walksplat.export.quantise import to_bytes
from walksplat.export.viewpoints import Viewpoints
from walksplat.models import harmonics
from walksplat.models.gaussians import Gaussians

LENS = Camera(64, 48, 52.0)
_SPARSE = np.s_[4::8, 4::8]


def block(low, high):
    return BoundingBox(np.array(low, float), np.array(high, float))


@dataclass(frozen=True)
class Place:
    walls: BoundingBox
    furniture: list[BoundingBox]
    poses: list[np.ndarray]
    gaussians: Gaussians

    def is_open(self, points):
        """Within the walls, over the floor, and in no piece of furniture."""
        return self.walls.holds(points) & ~np.any([piece.holds(points) for piece in self.furniture], axis=0)

    def save(self, path, name=None):
        folder = ScanFolder.create(path, Settings(), name)
        keyframes = []
        for index, render in enumerate(Viewpoints(LENS, self.poses).renders(self.gaussians)):
            solid = render.alpha[_SPARSE] > 0.9
            pixels, depths = LENS.pixel_grid()[_SPARSE][solid], render.depth[_SPARSE][solid].astype(float)
            frame = Frame(index, index / 3, to_bytes(255 * render.colour))
            keyframes.append(Keyframe(frame, 0, LENS, self.poses[index], pixels, depths))
        trajectory = {index: (index / 3, pose) for index, pose in enumerate(self.poses)}
        with folder.writing():
            folder.save(Scan([Segment(keyframes, trajectory, self.gaussians)]))
            folder.update(state="done")
        return folder


def room(spacing=0.16):
    """6 m by 4 m, with a cupboard, a table and a partition. The walk looks all round but for the wall at -z."""
    furniture = [
        block((-3, -2.0, 1.2), (-1.6, 0, 2)),
        block((1.2, -0.8, 0.6), (2.4, 0, 1.4)),
        block((-0.1, -2.6, 0.6), (0.1, 0, 2)),
    ]
    shares = np.linspace(0, 1, 48)
    eyes = np.column_stack([4 * shares - 2, np.full(48, -1.5), 0.3 * np.sin(6 * shares) - 0.9])
    bearings, tilts = 1.5 * np.sin(14 * shares), 0.2 + 0.45 * np.sin(31 * shares)
    gazes = np.column_stack([np.sin(bearings), tilts, np.cos(bearings)])
    poses = list(map(look_at, eyes, eyes + gazes))
    return _seen(block((-3, -2.6, -2), (3, 0, 2)), furniture, poses, [spacing] * 4)


def still_life():
    """A block on the floor, circled from 1 m, with a pillar and a wall close behind the walk."""
    furniture = [block((-0.15, -0.4, -0.1), (0.15, 0, 0.1)), block((0.9, -2, 0.8), (1.2, 0, 1.1))]
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    eyes = np.column_stack([np.sin(angles), -0.55 + 0.15 * np.cos(2 * angles), -np.cos(angles)])
    poses = [look_at(eye, np.array([0, -0.2, 0])) for eye in eyes]
    place = _seen(block((-1.3, -2.6, -2), (2, 0, 2)), furniture, poses, [0.12, 0.025, 0.12])
    # Where the cameras were close, a fit makes the floor finer.
    fine, near = list(_faces(block((-0.96, 0, -0.96), (0.96, 0, 0.96)), 0.04))[2], block((-0.9, 0, -0.9), (0.9, 0, 0.9))
    return replace(place, gaussians=Gaussians.concatenate([place.gaussians[~near.holds(place.gaussians.means)], fine]))


def _seen(walls, furniture, poses, spacings):
    faces = [face for box, spacing in zip([walls, *furniture], spacings, strict=True) for face in _faces(box, spacing)]
    gaussians = Gaussians.concatenate(faces)
    in_view = np.zeros(len(gaussians), bool)
    for pose in poses:
        local = transform(invert(pose), gaussians.means)
        in_view |= (np.abs(local[:, :2]) * LENS.focal < LENS.centre * local[:, 2:]).all(axis=1)
    return Place(walls, furniture, poses, gaussians[in_view])


def _faces(box, spacing):
    """Chequered, each in a colour of its own."""
    random = np.random.default_rng(int(1000 * np.abs(box.low).sum()))
    for axis in range(3):
        for level in (box.low[axis], box.high[axis]):
            lines = [np.arange(low + spacing / 2, high, spacing) for low, high in zip(box.low, box.high, strict=True)]
            lines[axis] = [level]
            means = np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, 3)
            scales = np.where(np.arange(3) == axis, 0.05, 0.7) * spacing
            shade = 0.7 + 0.3 * (np.floor(means / (3 * spacing)).sum(axis=1) % 2)
            sh = (shade[:, None, None] * random.uniform(0.4, 1, 3) - 0.5) / harmonics.DC
            count = len(means)
            yield Gaussians(
                means, np.tile(np.log(scales), (count, 1)), np.tile([1, 0, 0, 0], (count, 1)), np.full(count, 4), sh
            )
