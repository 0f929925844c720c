"""A plain, slow rasteriser and loss in float64: the oracle for every back end."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from walksplat.models import harmonics
from walksplat.models.backends import base


def render(fields, camera, camera_from_world, background=(0, 0, 0)):
    """`fields` maps the names of `Gaussians` to arrays. Gives planes r, g, b, z, 1 / z, and each one's weights."""
    rotation = camera_from_world[:3, :3]
    centres = fields["means"] @ rotation.T + camera_from_world[:3, 3]
    axes = Rotation.from_quat(fields["quaternions"], scalar_first=True).as_matrix()
    axes = axes * np.exp(fields["log_scales"])[:, None]
    rays = centres @ rotation
    basis = harmonics.basis(rays / np.linalg.norm(rays, axis=1, keepdims=True))[:, : fields["sh"].shape[1]]
    colours = np.maximum(np.einsum("nk,nkc->nc", basis, fields["sh"]) + 0.5, 0)
    limit = base.FRUSTUM_MARGIN * camera.centre / camera.focal

    pixels, transmittance = camera.pixel_grid(), np.ones((camera.height, camera.width))
    planes, weights = np.zeros((*transmittance.shape, 5)), np.zeros((len(centres), *transmittance.shape))
    for i in np.argsort(centres[:, 2]):
        z = centres[i, 2]
        if z <= base.NEAR:
            continue
        slope = centres[i, :2] / z
        flat = np.c_[np.eye(2), -slope.clip(-limit, limit)] * camera.focal / z @ rotation @ axes[i]
        offsets = pixels - (slope * camera.focal + camera.centre)
        power = (offsets @ np.linalg.inv(flat @ flat.T + base.BLUR * np.eye(2)) * offsets).sum(-1) / 2
        alpha = np.minimum(np.exp(-power) / (1 + np.exp(-fields["opacity_logits"][i])), base.MAX_ALPHA)
        weights[i] = np.where(
            (alpha >= base.MIN_ALPHA) & (transmittance > base.MIN_TRANSMITTANCE), alpha * transmittance, 0
        )
        planes += weights[i, ..., None] * [*colours[i], z, 1 / z]
        transmittance -= weights[i]
    planes[..., :3] += transmittance[..., None] * background
    return planes, weights


def loss(fields, step, view, camera_from_world, exposure):
    """The picture's loss, and the depth term."""
    planes, _ = render(fields, step.camera, camera_from_world, step.background)
    weight = view.photo[..., 3:] / 255
    a, b = weight * (planes[..., :3] * exposure[0] + exposure[1]), weight * view.photo[..., :3] / 255

    def blur(picture):
        return gaussian_filter(picture, base.SSIM_SIGMA, mode="constant", radius=base.SSIM_RADIUS, axes=(0, 1))

    u, v = blur(a), blur(b)
    ssim = (2 * u * v + base.SSIM_C1) * (2 * (blur(a * b) - u * v) + base.SSIM_C2)
    ssim /= (u * u + v * v + base.SSIM_C1) * (blur(a * a + b * b) - u * u - v * v + base.SSIM_C2)
    prior = cv2.resize(view.inverse_depth, (step.camera.width, step.camera.height))
    return (
        (1 - base.SSIM_SHARE) * np.abs(a - b).mean() + base.SSIM_SHARE * (1 - ssim.mean()),
        step.depth_weight * (np.abs(planes[..., 4] - prior[..., 0]) * prior[..., 1]).mean(),
    )
