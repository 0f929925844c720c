"""Posed keyframes to fit, some of them held out to score on."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np

from walksplat.capture.arrays import Floats
from walksplat.capture.camera import Camera, fit_size
from walksplat.capture.keyframe import Correction, Keyframe
from walksplat.capture.synthetic.courtyard import courtyard
from walksplat.capture.synthetic.paths import orbit
from walksplat.capture.synthetic.walk import Walk
from walksplat.edge.store.folder import ScanFolder
from walksplat.export.orientation import ground_frame
from walksplat.models.backends.base import Backend
from walksplat.models.fitting.undistort import pinhole_for, undistorted

_HOLDOUT = 8
_DEGREES_APART = 4
_MOST_KEYFRAMES = 120
_scene = cache(courtyard)


@dataclass(frozen=True)
class Material:
    keyframes: list[Keyframe]

    @property
    def fitted(self) -> list[Keyframe]:
        return [keyframe for i, keyframe in enumerate(self.keyframes) if i % _HOLDOUT != _HOLDOUT // 2]

    @property
    def held_out(self) -> list[Keyframe]:
        return self.keyframes[_HOLDOUT // 2 :: _HOLDOUT]

    @property
    def side(self) -> int:
        return max(self.keyframes[0].camera.width, self.keyframes[0].camera.height)

    def shrunk(self, side: int) -> "Material":
        size = fit_size(self.keyframes[0].camera.width, self.keyframes[0].camera.height, side)

        def shrink(keyframe: Keyframe) -> Keyframe:
            image = cv2.resize(keyframe.frame.image, size, interpolation=cv2.INTER_AREA)
            return replace(keyframe.resized(*size), frame=replace(keyframe.frame, image=image))

        return Material([shrink(keyframe) for keyframe in self.keyframes])

    def score(self, backend: Backend) -> float:
        """The mean PSNR of the held-out views."""
        scores = []
        for keyframe in self.held_out:
            pinhole = pinhole_for(keyframe.camera)
            photo = undistorted(keyframe.frame.image, keyframe, pinhole)
            colour, counted = backend.render(pinhole, keyframe.world_from_camera).colour, photo[..., 3] > 0
            scores.append(psnr(colour[counted].clip(0, 1), photo[counted, :3] / 255))
        return float(np.mean(scores))


def psnr(a: Floats, b: Floats) -> float:
    return float(-10 * np.log10(np.mean((a - b) ** 2) + 1e-20))


def walk(side: int, count: int, degrees: float, rate: int = 30) -> Walk:
    return Walk(_scene(), Camera(side, side * 9 // 16, 0.75 * side), orbit(count, degrees), rate)


def generated(side: int, count: int) -> Material:
    """With true poses, in the upright world that stereo expects."""
    whole = walk(side, count, count * _DEGREES_APART)

    def keyframe(index: int) -> Keyframe:
        (found,) = replace(whole, poses=whole.poses[index : index + 1]).keyframes(1)
        return replace(found, frame=replace(found.frame, index=index))

    with ThreadPoolExecutor() as pool:
        keyframes = list(pool.map(keyframe, range(count)))
    world = ground_frame(keyframes)
    moves = (Correction(0, world.pose(each.world_from_camera), world.scale) for each in keyframes)
    return Material([each.corrected(move, each.camera) for each, move in zip(keyframes, moves, strict=True)])


def of_scan(folder: ScanFolder) -> Material:
    """Its poses and sparse depths, but not the exposures that its fit found: the rival would have none."""
    keyframes = folder.load(images=False).segments[0].keyframes
    chosen = keyframes[:: -(-len(keyframes) // _MOST_KEYFRAMES)]
    return Material([replace(folder.with_picture(each), exposure=None) for each in chosen])
