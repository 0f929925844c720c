"""Tiny runs that compile every CPU kernel, or load it from Numba's cache, so that none is compiled during a scan."""

import numpy as np

from ...capture.camera import Camera
from ...capture.frame import Frame
from ...capture.geometry import make_pose
from ...capture.keyframe import Keyframe
from ...capture.tracking import tracker
from ...export.mesh.closed import ClosedSurface
from ...export.mesh.open import OpenSurface
from ...export.stream.encoder import StreamEncoder
from ...models.backends.cpu.backend import CpuBackend
from ...models.backends.trial import trial
from ...models.depth import stereo
from ...models.gaussians import Gaussians


def warm_up() -> None:
    trial(CpuBackend)  # exports draw with it, whatever the scan was fitted on
    tracker.warm_up()
    stereo.warm_up()
    StreamEncoder(max_splats=1)
    _mesh_a_wall()


def _mesh_a_wall() -> None:
    places = np.mgrid[-1:1:8j, -1:1:8j, 2:2:1j].reshape(3, -1).T
    ones = np.ones((len(places), 1))
    wall = Gaussians(places, ones * np.log([0.2, 0.2, 0.02]), ones * [1, 0, 0, 0], 5 * ones[:, 0], places[:, None])
    camera, frame = Camera(24, 24, 24.0), Frame(0, 0.0, np.zeros((24, 24, 3), np.uint8))
    poses = [make_pose(np.eye(3), np.array([x, 0, 0])) for x in (0.0, 0.2, 0.4, 0.6)]
    keyframes = [Keyframe(frame, 0, camera, pose, np.zeros((0, 2)), np.zeros(0)) for pose in poses]
    OpenSurface(wall, keyframes).textured()
    ClosedSurface(wall, keyframes, None)
