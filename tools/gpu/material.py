"""Posed keyframes to fit, some of them held out to score on."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from walksplat.capture.arrays import Floats
from walksplat.capture.camera import Camera, fit_size
from walksplat.capture.frame import Frame
from walksplat.capture.keyframe import Keyframe
from walksplat.capture.synthetic.courtyard import courtyard
from walksplat.capture.synthetic.paths import orbit
from walksplat.capture.synthetic.walk import Walk
from walksplat.models.backends.base import Backend
from walksplat.models.fitting.undistort import pinhole_for, undistorted

_HOLDOUT = 8
_DEGREES_APART = 4
_MOST_PACKED = 120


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
        old = self.keyframes[0].camera
        camera = old.resized(*fit_size(old.width, old.height, side))

        def shrink(keyframe: Keyframe) -> Keyframe:
            image = cv2.resize(keyframe.frame.image, (camera.width, camera.height), interpolation=cv2.INTER_AREA)
            pixels = keyframe.sparse_pixels * camera.centre / old.centre
            return replace(keyframe, frame=replace(keyframe.frame, image=image), camera=camera, sparse_pixels=pixels)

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


def generated(side: int, count: int) -> Material:
    scene, camera = courtyard(), Camera(side, side * 9 // 16, 0.75 * side)

    def keyframe(index: int) -> Keyframe:
        (found,) = Walk(scene, camera, poses[index : index + 1]).keyframes(1)
        return replace(found, frame=replace(found.frame, index=index))

    poses = orbit(count, count * _DEGREES_APART)
    with ThreadPoolExecutor() as pool:
        return Material(list(pool.map(keyframe, range(count))))


def pack(scan: Path, path: Path) -> None:
    """One file that plain numpy reads, for a machine on which walksplat is not installed."""
    from walksplat.edge.store.folder import ScanFolder

    folder = ScanFolder.open(scan)
    keyframes = folder.load(images=False).segments[0].keyframes
    keyframes = [folder.with_picture(each) for each in keyframes[:: -(-len(keyframes) // _MOST_PACKED)]]
    jpegs = [cv2.imencode(".jpg", each.frame.image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 95])[1] for each in keyframes]
    sparse_rows = [np.c_[each.sparse_pixels, each.sparse_depths] for each in keyframes]
    with path.open("wb") as file:
        np.savez(
            file,
            camera=astuple(keyframes[0].camera),
            poses=[each.world_from_camera for each in keyframes],
            jpegs=np.concatenate(jpegs),
            jpeg_ends=np.cumsum([len(each) for each in jpegs]),
            sparse_rows=np.concatenate(sparse_rows),
            sparse_row_ends=np.cumsum([len(each) for each in sparse_rows]),
        )


def unpack(path: Path) -> Material:
    with np.load(path) as file:
        width, height, focal, radial = file["camera"].tolist()
        jpegs, sparse_rows = (np.split(file[f"{name}s"], file[f"{name}_ends"][:-1]) for name in ("jpeg", "sparse_row"))
        camera, keyframes = Camera(int(width), int(height), focal, radial), []
        for index, (pose, jpeg, seen) in enumerate(zip(file["poses"], jpegs, sparse_rows, strict=True)):
            frame = Frame(index, float(index), np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)))
            keyframes.append(Keyframe(frame, 0, camera, pose, seen[:, :2], seen[:, 2]))
    return Material(keyframes)
