"""The rival: gsplat's `rasterization` and `DefaultStrategy` from sparse points, at the usual 3DGS step sizes.

gsplat's examples take their 11-pixel SSIM from another CUDA extension. Here our fused loss is compiled for that window:
plain torch would be slower than what its users have, and flatter us.
"""

from importlib.util import module_from_spec
from types import ModuleType
from unittest.mock import patch

import gsplat
import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.special import logit
from torch.nn.functional import conv2d

from walksplat.capture.arrays import Floats
from walksplat.capture.geometry import invert
from walksplat.capture.keyframe import Keyframe
from walksplat.models.backends import base
from walksplat.models.backends.cuda import loss as our_loss
from walksplat.models.backends.cuda.memory import fetch, on_host, send
from walksplat.models.backends.cuda.splats import intrinsics
from walksplat.models.fitting.undistort import pinhole_for, undistorted
from walksplat.models.gaussians import Gaussians
from walksplat.models.harmonics import DC, MAX_DEGREE

STEPS = 7000
_RATES = {"means": 1.6e-4, "scales": 5e-3, "quats": 1e-3, "opacities": 5e-2, "sh0": 2.5e-3, "shN": 2.5e-3 / 20}
_LAST_MEANS_RATE = 0.01  # of the first
_STEPS_PER_DEGREE = 1000
_SSIM_RADIUS = 5
LOSS_TOLERANCE = 1e-3


def _with_usual_window() -> ModuleType:
    """A second copy of the module, since the window is a constant of its kernels."""
    assert our_loss.__spec__ and our_loss.__spec__.loader
    with patch.object(base, "SSIM_RADIUS", _SSIM_RADIUS):
        our_loss.__spec__.loader.exec_module(module := module_from_spec(our_loss.__spec__))
    return module


loss = _with_usual_window()


def loss_error(device: str) -> float:
    """How far its loss's gradient is from plain torch's. Triton's cache could mistake one copy for the other."""
    random = np.random.default_rng(0)
    photo = torch.tensor(np.dstack([random.integers(0, 256, (12, 16, 3)), np.full((12, 16), 255)]), dtype=torch.uint8)
    picture = torch.tensor(random.random((12, 16, 3)), requires_grad=True)
    bell = torch.exp(-0.5 * (torch.arange(-_SSIM_RADIUS, _SSIM_RADIUS + 1.0).double() / base.SSIM_SIGMA) ** 2)
    window = torch.outer(bell, bell)[None, None] / bell.sum() ** 2
    x, y = (each.permute(2, 0, 1)[:, None] for each in (picture, photo[..., :3].double() / 255))
    a, b, squares, product = (conv2d(each, window, padding=_SSIM_RADIUS) for each in (x, y, x * x + y * y, x * y))
    ssim = (2 * a * b + base.SSIM_C1) * (2 * (product - a * b) + base.SSIM_C2)
    ssim = ssim / ((a * a + b * b + base.SSIM_C1) * (squares - a * a - b * b + base.SSIM_C2))
    (expected,) = torch.autograd.grad(loss.loss_from((x - y).abs().mean(), ssim.mean()), picture)
    exposure, sums = send(torch.device(device), [1, 1, 1, 0, 0, 0], np.zeros(loss.SUMS))
    found = loss.compare(picture.detach().float().to(device), photo.to(device), exposure, sums)
    return float((found.cpu() - expected).norm() / expected.norm())


def fit(keyframes: list[Keyframe], device: str, steps: int = STEPS) -> Gaussians:
    """With fewer steps the whole schedule shrinks alike."""
    factors, camera = steps / STEPS, pinhole_for(keyframes[0].camera)
    photos = [torch.tensor(undistorted(each.frame.image, each, camera), device=device) for each in keyframes]
    poses = on_host([invert(each.world_from_camera) for each in keyframes]).to(device)
    lens, exposure, sums = send(torch.device(device), intrinsics(camera)[None], [1, 1, 1, 0, 0, 0], np.zeros(loss.SUMS))
    eyes = np.array([each.world_from_camera[:3, 3] for each in keyframes])
    extent = 1.1 * float(np.linalg.norm(eyes - eyes.mean(axis=0), axis=1).max())

    splats = {name: torch.nn.Parameter(on_host(array).to(device)) for name, array in _sparse_start(keyframes).items()}
    rates = _RATES | {"means": _RATES["means"] * extent}
    optimisers = {name: torch.optim.Adam([splats[name]], rate, eps=1e-15) for name, rate in rates.items()}
    strategy = gsplat.DefaultStrategy()
    strategy.refine_start_iter = round(strategy.refine_start_iter * factors)
    strategy.refine_every = max(2, round(strategy.refine_every * factors))
    strategy.refine_stop_iter = steps - strategy.refine_every  # so that it does not end on a split
    state, random = strategy.initialize_state(scene_scale=extent), np.random.default_rng(0)
    order = np.concatenate([random.permutation(len(keyframes)) for _ in range(0, steps, len(keyframes))])

    for step, view in enumerate(order[:steps].tolist()):
        pictures, _, found = gsplat.rasterization(
            splats["means"],
            splats["quats"],
            splats["scales"].exp(),
            splats["opacities"].sigmoid(),
            torch.cat([splats["sh0"], splats["shN"]], dim=1),
            poses[view : view + 1],
            lens,
            camera.width,
            camera.height,
            sh_degree=min(int(step / factors / _STEPS_PER_DEGREE), MAX_DEGREE),
            packed=False,
        )
        strategy.step_pre_backward(splats, optimisers, state, step, found)
        pictures.backward(loss.compare(pictures.detach()[0], photos[view], exposure, sums)[None])
        for optimiser in optimisers.values():
            optimiser.step()
            optimiser.zero_grad()
        optimisers["means"].param_groups[0]["lr"] *= _LAST_MEANS_RATE ** (1 / steps)
        strategy.step_post_backward(splats, optimisers, state, step, found, packed=False)

    *shape, first, higher = (fetch(splats[name]) for name in _RATES)
    means, log_scales, quaternions, opacity_logits = shape
    return Gaussians(means, log_scales, quaternions, opacity_logits, np.concatenate([first, higher], axis=1))


def _sparse_start(keyframes: list[Keyframe]) -> dict[str, Floats]:
    points, colours = np.concatenate([each.sparse_points for each in keyframes]), []
    for each in keyframes:
        x, y = each.sparse_pixels.clip(0, 2 * each.camera.centre - 1).astype(int).T
        colours.append(each.frame.image[y, x] / 255)
    # A sparse model lists a point once, however many keyframes saw it.
    cell = np.median(np.concatenate([each.sparse_depths / each.camera.focal for each in keyframes]))
    single = np.unique(np.round(points / cell), axis=0, return_index=True)[1]
    points, count = points[single], len(single)
    spacing = np.sqrt(np.mean(KDTree(points).query(points, 4)[0][:, 1:] ** 2, axis=1))
    return {
        "means": points,
        "scales": np.log(spacing)[:, None].repeat(3, axis=1),
        "quats": np.random.default_rng(0).random((count, 4)),
        "opacities": np.full(count, logit(0.1)),
        "sh0": (np.concatenate(colours)[single, None] - 0.5) / DC,
        "shN": np.zeros((count, 15, 3)),
    }
