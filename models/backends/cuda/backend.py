"""The CUDA back end. Nothing here waits for the device during a step; what a step finds is fetched later."""

from dataclasses import astuple, dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ....capture.arrays import Floats, Ints, Pose
from ....capture.camera import Camera
from ....capture.geometry import invert
from ...gaussians import Gaussians
from ..base import Backend, Render, Statistics, Step, View, ViewGradient
from .loss import Comparer, loss_from
from .memory import fetch, on_host, raises_memory_error, send
from .splats import Splats, intrinsics
from .table import FIELD_WIDTHS, Table

# The channels of a step, after red, green and blue. The first two are black, so they move nothing, and the gradient
# of a Gaussian's colour in them is the sum of what we put in their pixels, weighted by how much it painted each.
_PAINTED, _ERROR, _DEPTH = 3, 4, 5
_CHANNELS, _CHANNELS_WITH_DEPTH = 5, 8


@dataclass(frozen=True)
class _Pending:
    """A step whose findings are still on the device."""

    step: Step
    found: Tensor  # sums of error and similarity; then gradients for gain, offset, camera_from_world and the eye

    def fetched(self) -> ViewGradient:
        found = np.nan_to_num(fetch(self.found).astype(np.float64), posinf=0, neginf=0)  # one wild row spoils no pose
        sums, exposure, for_matrix, for_eye = np.split(found, [2, 8, 24])
        for_matrix, matrix = for_matrix.reshape(4, 4)[:3], invert(self.step.world_from_camera)[:3]
        shift = for_matrix[:, 3] - (matrix[:, :3] @ for_eye if len(for_eye) else 0)
        turn = np.cross(matrix.T, for_matrix.T).sum(axis=0)
        loss = loss_from(*sums / (3 * self.step.camera.width * self.step.camera.height))
        return ViewGradient(self.step.view, float(loss), np.r_[shift, turn], exposure.reshape(2, 3))


class CudaBackend:
    @raises_memory_error
    def __init__(self, device: str = "cuda") -> None:
        self._device = torch.device(device)
        self._table, self._compare = Table(self._device), Comparer(self._device)
        self._views: dict[int, tuple[Tensor, Tensor | None]] = {}
        self._pending: list[_Pending] = []

    def __len__(self) -> int:
        return self._table.count

    @raises_memory_error
    def add_view(self, key: int, view: View) -> None:
        photo = torch.tensor(view.photo, device=self._device).permute(2, 0, 1).contiguous()
        prior = None if view.inverse_depth is None else on_host(view.inverse_depth.transpose(2, 0, 1)[None])
        self._views[key] = photo, None if prior is None else prior.to(self._device)

    def remove_view(self, key: int) -> None:
        del self._views[key]

    @raises_memory_error
    def step(self, step: Step) -> None:
        table, camera = self._table, step.camera
        with_depth = self._views[step.view][1] is not None and bool(step.depth_weight)
        count = _CHANNELS_WITH_DEPTH if with_depth else _CHANNELS
        pose, lens, eye, background, exposure, rates = send(
            self._device,
            *_placed(camera, step.world_from_camera),
            np.r_[step.background, np.zeros(count - 3)],
            step.exposure,
            np.repeat(astuple(step.rates)[: len(FIELD_WIDTHS)], FIELD_WIDTHS),
        )
        values, harmonics, pose, eye = (
            tensor.detach().requires_grad_() for tensor in (table["values"], table["harmonics"], pose, eye)
        )
        splats, black = Splats(values, camera, pose, lens), values.new_zeros((len(values), 2))
        depth = [splats.depths.reciprocal(), black] if with_depth else []
        channels = torch.cat([splats.colours(harmonics, eye), black, *depth], dim=1)
        picture, _ = splats.blend(channels, background)

        gradient, found = self._picture_gradient(picture.detach(), step, exposure)
        wanted = [values, channels, splats.centres, pose, *([eye, harmonics] if table.degree else [])]
        for_values, for_channels, for_centres, for_pose, *shading = torch.autograd.grad(picture, wanted, gradient)
        self._pending.append(_Pending(step, torch.cat([*found, for_pose.view(-1), *shading[:1]])))

        painted = for_channels[:, _PAINTED : _ERROR + 1]
        shown, statistics = painted[:, :1].sign(), table["statistics"]
        statistics[:, :1].add_(shown)
        statistics[:, 1].add_(torch.hypot(*for_centres[0].unbind(1)), alpha=camera.width)
        statistics[:, 2:].add_(painted, alpha=1 / (camera.width * camera.height))
        denominators = table.descend(for_values, rates, splats.depths.detach(), shown, step.max_colour)
        if shading:
            table["harmonics"][:, 1:].addcdiv_(shading[1][:, 1:], denominators[:, None], value=-step.rates.harmonics)

    def take_view_gradients(self) -> list[ViewGradient]:
        taken, self._pending = self._pending, []
        return [pending.fetched() for pending in taken]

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

    def update(self, rows: Ints, gaussians: Gaussians) -> None:
        self._table.update(rows, gaussians)

    @raises_memory_error
    def keep(self, rows: Ints) -> None:
        self._table.keep(rows)

    def snapshot(self, rows: Ints | None = None) -> Gaussians:
        return self._table.gaussians(rows)

    def momentum(self) -> Gaussians:
        return self._table.first_moments()

    def _picture_gradient(self, picture: Tensor, step: Step, exposure: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Of the picture's shape (C, H, W); then the first parts of `_Pending.found`."""
        photo, prior = self._views[step.view]
        pixels, colour, (gain, offset) = picture[0].numel(), picture[:3], exposure[..., None, None]
        photo, weight = (photo / 255).split(3)
        found = self._compare(torch.addcmul(offset, colour, gain).mul_(weight), photo.mul_(weight))
        exposed = found.gradient.mul_(weight).div_(3 * pixels)

        gradient = torch.zeros_like(picture)  # in gsplat's order in memory, like the picture
        torch.mul(exposed, gain, out=gradient[:3])
        gradient[_PAINTED].fill_(1)
        gradient[_ERROR].copy_(errors := found.errors.sum(dim=0))
        if prior is not None and len(picture) > _DEPTH:
            wanted, trust = interpolate(prior, picture.shape[1:], mode="bilinear")[0]
            gradient[_DEPTH].addcmul_((picture[_DEPTH] - wanted).sign_(), trust, value=step.depth_weight / pixels)
        sums = [errors.sum()[None], found.similarity.sum()[None]]
        return gradient, [*sums, (exposed * colour).sum(dim=(1, 2)), exposed.sum(dim=(1, 2))]

    @raises_memory_error
    def _render(self, camera: Camera, world_from_camera: Pose) -> Render:
        pose, lens, eye = send(self._device, *_placed(camera, world_from_camera))
        splats = Splats(self._table["values"], camera, pose, lens)
        picture, alpha = splats.blend(torch.cat([splats.colours(self._table["harmonics"], eye), splats.depths], dim=1))
        depth = picture[3] / alpha.clamp(min=1e-10)
        return Render(fetch(picture[:3].permute(1, 2, 0).contiguous()), fetch(depth), fetch(alpha))

    @raises_memory_error
    def _contributions(self, camera: Camera, world_from_camera: Pose) -> Floats:
        values, (pose, lens, _) = self._table["values"], send(self._device, *_placed(camera, world_from_camera))
        black = values.new_zeros((len(values), 1), requires_grad=True)
        picture, _ = Splats(values, camera, pose, lens).blend(black)
        return fetch(torch.autograd.grad(picture.mean(), black)[0])[: len(self), 0]

    def _on_the_cpu(self) -> Backend:
        """Slow, but pictures are asked for while a scan is being saved, when no budget can be lowered any more."""
        from ..cpu.backend import CpuBackend

        backend = CpuBackend()
        backend.append(self.snapshot())
        return backend


def _placed(camera: Camera, world_from_camera: Pose) -> tuple[Floats, Floats, Floats]:
    """camera_from_world, the intrinsics, and the camera's place in the world."""
    return invert(world_from_camera), intrinsics(camera), world_from_camera[:3, 3]
