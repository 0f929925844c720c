"""A walkaround whose poses and depth are known."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ..arrays import Floats, Picture, Pose
from ..camera import Camera
from ..frame import Frame
from ..keyframe import Keyframe
from .courtyard import courtyard
from .paths import orbit
from .render import render
from .scene import TriangleScene

_DEMO_CAMERA = Camera(640, 360, 480.0)
_DEMO_FRAMES = 450
_MAX_SAMPLES = 600
_MAX_DEPTH_BEND = 0.004  # a corner where depth bends more sharply may lie on an outline, not on a point of the scene
_BT709 = 1  # FFmpeg's number for that matrix and for those primaries
_SRGB_TRANSFER = 13
_LIMITED_RANGE = 1


@dataclass(frozen=True, eq=False)
class Walk:
    scene: TriangleScene
    camera: Camera
    poses: list[Pose]  # world_from_camera of each frame
    fps: int = 30

    def __len__(self) -> int:
        return len(self.poses)

    def render(self, index: int) -> tuple[Picture, Floats]:
        return render(self.scene, self.camera, self.poses[index], index / self.fps)

    def frame(self, index: int) -> Frame:
        return Frame(index, index / self.fps, self.render(index)[0])

    def frames(self) -> Iterator[Frame]:
        return map(self.frame, range(len(self)))

    def depth(self, index: int) -> Floats:
        """Each pixel's z in camera axes, (H, W). Always finite: the sky is a dome 30 m away."""
        return self.render(index)[1]

    def keyframes(self, every: int) -> list[Keyframe]:
        """What a perfect tracker would hand on, from frames 0, every, 2 * every and so on."""
        return [self._keyframe(index) for index in range(0, len(self), every)]

    def write_video(self, path: Path) -> None:
        """H.264 as a phone sends it over WebRTC: baseline profile, so no B-frames, with a key frame each second."""
        from ..encoding import encode_video  # only here, so that walks can be rendered on a machine without av

        options = {"profile": "baseline", "preset": "veryfast", "crf": "18", "g": str(self.fps)}
        pictures = (frame.image for frame in self._frames_on_all_cores())
        encode_video(pictures, self.camera, path, self.fps, "libx264", options)

    def _frames_on_all_cores(self) -> Iterator[Frame]:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for first in range(0, len(self), self.fps):  # a second at a time, so that few frames wait in memory
                yield from pool.map(self.frame, range(len(self))[first : first + self.fps])

    def _keyframe(self, index: int) -> Keyframe:
        picture, depth = self.render(index)
        bend = abs(cv2.Laplacian(1 / depth, -1)) * depth  # zero on any plane
        smooth = cv2.dilate(bend, np.ones((3, 3), np.uint8)) < _MAX_DEPTH_BEND
        grey, spacing = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), max(depth.shape) / 64
        corners = cv2.goodFeaturesToTrack(grey, _MAX_SAMPLES, 0.005, spacing, mask=smooth.astype(np.uint8))
        pixels = np.zeros((0, 2), int) if corners is None else corners.reshape(-1, 2).astype(int)
        depths = depth[pixels[:, 1], pixels[:, 0]].astype(float)
        return Keyframe(
            Frame(index, index / self.fps, picture), 0, self.camera, self.poses[index], pixels + 0.5, depths
        )


def demo_walk() -> Walk:
    """Fifteen seconds, once round the still life."""
    return Walk(courtyard(), _DEMO_CAMERA, orbit(_DEMO_FRAMES))
