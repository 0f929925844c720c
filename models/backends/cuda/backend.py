"""The CUDA back end. Nothing here waits for the device during a step; what a step finds is fetched later."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import interpolate

from ....capture.arrays import Floats, Ints, Pose
from ....capture.camera import Camera
from ....capture.geometry import invert
from ...gaussians import Gaussians
from ...harmonics import MAX_DEGREE
from ..base import Backend, Render, Statistics, Step, View, ViewGradient
from . import loss
from .adam import adam_step
from .memory import fetch, on_host, raises_memory_error, send
from .splats import Eye, Splats, intrinsics
from .table import FIELD_WIDTHS, Table


@dataclass(frozen=True)
class _Pending:
    """A step whose findings are still on the device."""

    step: Step
    found: Tensor  # the loss's sums, then the gradients for the eye's place and for camera_from_world


def _view_gradients(pending: list[_Pending]) -> list[ViewGradient]:
    """All at once, since the device is idle meanwhile."""
    found = np.array([fetch(each.found) for each in pending], np.float64)
    found[~np.isfinite(found)] = 0  # one wild row spoils no pose
    sums, exposures, for_eyes, for_matrices = np.split(found, [2, loss.SUMS, loss.SUMS + 3], axis=1)
    for_matrices = for_matrices.reshape(-1, 4, 4)[:, :3]
    matrices = np.linalg.inv([each.step.world_from_camera for each in pending])[:, :3]
    translations = for_matrices[..., 3] - np.einsum("nij,nj->ni", matrices[..., :3], for_eyes)
    poses = np.hstack([translations, np.cross(matrices, for_matrices, axis=1).sum(axis=2)])
    steps = [each.step for each in pending]
    return [
        ViewGradient(step.view, loss.loss_from(*total / (3 * step.camera.width * step.camera.height)), pose, exposure)
        for step, total, pose, exposure in zip(steps, sums, poses, exposures.reshape(-1, 2, 3), strict=True)
    ]


class CudaBackend:
    @raises_memory_error
    def __init__(self, device: str = "cuda") -> None:
        self._device = torch.device(device)
        self._table = Table(self._device)
        self._views: dict[int, tuple[Tensor, Tensor | None]] = {}
        self._pending: list[_Pending] = []

    def __len__(self) -> int:
        return self._table.count

    @raises_memory_error
    def add_view(self, key: int, view: View) -> None:
        photo = torch.tensor(np.ascontiguousarray(view.photo), device=self._device)
        prior = None if view.inverse_depth is None else on_host(view.inverse_depth.transpose(2, 0, 1)[None])
        self._views[key] = photo, None if prior is None else prior.to(self._device)

    def remove_view(self, key: int) -> None:
        del self._views[key]

    @raises_memory_error
    def step(self, step: Step) -> None:
        (photo, prior), rates = self._views[step.view], vars(step.rates).values()
        if prior is not None:
            prior = interpolate(prior, photo.shape[:2], mode="bilinear") if step.depth_weight else None
        count = loss.CHANNELS if prior is None else loss.CHANNELS_WITH_DEPTH
        splats, (background, exposure, column_rates, sums, for_eye) = self._seen(
            step.camera,
            step.world_from_camera,
            [[*step.background, *[0] * (count - 3)]],
            step.exposure,
            np.repeat(list(rates), [*FIELD_WIDTHS, 1]),
            np.zeros(loss.SUMS),
            np.zeros(3),
        )
        rasterised = splats.rasterise(splats.channels(count), background)
        for_picture = loss.compare(rasterised.picture, photo, exposure, sums, prior, step.depth_weight)
        gradients, for_pose = splats.gradients(rasterised, for_picture)
        found = torch.cat([sums, for_eye, for_pose.view(-1)])
        adam_step(self._table, gradients, splats.depths, step, column_rates, found[loss.SUMS :])
        self._pending.append(_Pending(step, found))

    def take_view_gradients(self) -> list[ViewGradient]:
        taken, self._pending = self._pending, []
        return _view_gradients(taken) if taken else []

    def take_statistics(self) -> Statistics:
        return Statistics(*self._table.take_statistics())

    def render(self, camera: Camera, world_from_camera: Pose) -> Render:
        try:
            return self._render(camera, world_from_camera)
        except MemoryError:
            return self._on_the_cpu().render(camera, world_from_camera)

    def contributions(self, camera: Camera, world_from_camera: Pose) -> Floats:
        try:
            return self._contributions(camera, world_from_camera)
        except MemoryError:
            return self._on_the_cpu().contributions(camera, world_from_camera)

    @raises_memory_error
    def append(self, gaussians: Gaussians) -> None:
        self._table.append(gaussians)

    @raises_memory_error
    def duplicate(self, rows: Ints) -> None:
        self._table.duplicate(rows)

    def update(self, rows: Ints, gaussians: Gaussians) -> None:
        self._table.update(rows, gaussians)

    @raises_memory_error
    def keep(self, rows: Ints) -> None:
        self._table.keep(rows)

    def snapshot(self, rows: Ints | None = None, degree: int = MAX_DEGREE) -> Gaussians:
        return self._table.gaussians(rows, degree)

    def momentum(self) -> Gaussians:
        return self._table.first_moments()

    def _seen(self, camera: Camera, world_from_camera: Pose, *more: ArrayLike) -> tuple[Splats, list[Tensor]]:
        """`more` goes to the device in the same copy as the camera."""
        placed = invert(world_from_camera)[None], intrinsics(camera)[None], world_from_camera[:3, 3]
        pose, lens, place, *sent = send(self._device, *placed, *more)
        return Splats(self._table["values"], self._table["harmonics"], camera, Eye(pose, lens, place)), sent

    @raises_memory_error
    def _render(self, camera: Camera, world_from_camera: Pose) -> Render:
        splats, _ = self._seen(camera, world_from_camera)
        rasterised = splats.rasterise(torch.cat([splats.channels(3), splats.depths[..., None]], dim=2))
        picture, alpha = fetch(rasterised.picture), fetch(rasterised.alpha)[0, ..., 0]
        return Render(np.ascontiguousarray(picture[..., :3]), picture[..., 3] / np.maximum(alpha, 1e-10), alpha)

    @raises_memory_error
    def _contributions(self, camera: Camera, world_from_camera: Pose) -> Floats:
        splats, _ = self._seen(camera, world_from_camera)
        rasterised = splats.rasterise(torch.zeros_like(splats.depths)[..., None])
        evenly = torch.full_like(rasterised.picture, 1 / (camera.width * camera.height))
        return fetch(splats.rasterise_backward(rasterised, evenly)[2])[0, : len(self), 0]

    def _on_the_cpu(self) -> Backend:
        """Slow, but pictures are asked for while a scan is being saved, when no budget can be lowered any more."""
        from ..cpu.backend import CpuBackend

        backend = CpuBackend()
        backend.append(self.snapshot())
        return backend
