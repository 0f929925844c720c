"""PSNR and SSIM of a scan on its held-out frames, which are read again from its footage."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from ..capture.arrays import Floats, Picture, Pose
from ..capture.camera import Camera, fit_size
from ..capture.errors import UserError
from ..capture.frame import Frame
from ..capture.sources.conform import conform_again
from ..models.backends.base import SSIM_C1, SSIM_C2, SSIM_SIGMA
from ..models.backends.cpu.backend import CpuBackend
from ..models.fitting.undistort import pinhole_for
from .store.folder import ScanFolder
from .store.scan import Scan

_WINDOW = 11  # the papers' SSIM, not the loss's
_MARGIN = 8  # pixels round a render, for resampling


@dataclass(frozen=True)
class Score:
    frame: int
    posed: bool  # a frame that is not counts as a black picture
    psnr: float
    ssim: float


def evaluate(path: Path, long_side: int | None, views: int) -> list[Score]:
    """Of at most so many held-out frames, evenly spread; by default at the size that was fitted."""
    folder = ScanFolder.open(path)
    holdout, scan = folder.record().settings.holdout, folder.load(images=False)
    if not holdout:
        raise UserError(f"{path} has no held-out frames. Make it again with --holdout 8.")
    if not scan.segments or (gaussians := scan.segments[0].gaussians) is None:
        raise UserError(f"{path} has no scene yet: finish it with `walksplat refine`.")
    held_out = range(0, max((span.first + span.length for span in scan.spans.values()), default=0), holdout)
    chosen = {held_out[round(row)] for row in np.linspace(0, len(held_out) - 1, min(views, len(held_out)))}
    backend, scene, scores = CpuBackend(), scan.segments[0], []
    backend.append(gaussians)
    lens = scene.keyframes[0].camera
    for index, frame in _photos(folder, scan, chosen, long_side or max(lens.width, lens.height)):
        photo, render = frame.image / np.float32(255), np.zeros(frame.image.shape, np.float32)
        if posed := index in scene.trajectory:
            render = _as_photographed(backend, lens.resized(*photo.shape[1::-1]), scene.trajectory[index][1])
        counted = np.ones(photo.shape[:2], bool) if frame.blank is None else ~frame.blank
        psnr = -10 * np.log10(np.mean((photo - render)[counted] ** 2) + 1e-12)
        scores.append(Score(index, posed, float(psnr), float(_ssim(photo, render)[counted].mean())))
    if not scores:
        raise UserError(f"{path} has no footage to read its held-out frames from.")
    return scores


def _photos(folder: ScanFolder, scan: Scan, indices: set[int], long_side: int) -> Iterator[tuple[int, Frame]]:
    """Each as the scan's camera took it, turned like the keyframe nearest in time."""
    keyframes = scan.segments[0].keyframes
    for clip in folder.record().clips:
        if span := scan.spans.get(clip.number):
            wanted = {index - span.first for index in indices if 0 <= index - span.first < span.length}
            for frame in folder.footage.open(clip, long_side).frames(wanted):
                like = min(keyframes, key=lambda keyframe: abs(keyframe.frame.index - span.first - frame.index))
                own = frame.image.shape[:2] if like.frame.turns % 2 else frame.image.shape[1::-1]
                size = fit_size(100 * like.camera.width, 100 * like.camera.height, max(own))
                size = (own[0], own[1]) if np.allclose(size, own, atol=2) else size
                yield span.first + frame.index, conform_again(frame, size, like.frame.turns, like.frame.focal_hint)


def _as_photographed(backend: CpuBackend, camera: Camera, world_from_camera: Pose) -> Picture:
    """A render, distorted by the lens, so that the photo itself is never resampled."""
    whole = pinhole_for(camera)
    pinhole = replace(whole, width=whole.width + 2 * _MARGIN, height=whole.height + 2 * _MARGIN)
    sources = pinhole.project(camera.rays(camera.pixel_grid())).astype(np.float32) - 0.5
    render = backend.render(pinhole, world_from_camera).colour.clip(0, 1)
    return cv2.remap(render, sources, None, cv2.INTER_LANCZOS4, None, cv2.BORDER_REPLICATE).clip(0, 1)


def _ssim(first: Floats, second: Floats) -> Floats:
    def mean(values: Floats) -> Picture:
        return cv2.GaussianBlur(values, (_WINDOW, _WINDOW), SSIM_SIGMA)

    a, b = mean(first), mean(second)
    variances, covariance = mean(first**2 + second**2) - a * a - b * b, mean(first * second) - a * b
    ssim: Floats = (
        (2 * a * b + SSIM_C1) * (2 * covariance + SSIM_C2) / ((a * a + b * b + SSIM_C1) * (variances + SSIM_C2))
    )
    return ssim
