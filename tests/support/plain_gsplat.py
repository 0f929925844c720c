"""gsplat's compiled module in plain torch, so that all of its Python, and all of ours, runs without a GPU.

Projection and harmonics are gsplat's own CPU reference functions. Like the kernels, these take only contiguous
arrays of the right type, and leave what they do not compute unwritten: here it is NaN, so that any use of it shows.
"""

import sys
from dataclasses import replace
from functools import wraps
from types import SimpleNamespace

import torch
from gsplat.cuda import _torch_impl as reference
from triton.runtime.interpreter import interpreter_builder

PINHOLE = "pinhole"
CameraModelType = SimpleNamespace(PINHOLE=PINHOLE)
CHANNELS = (1, 2, 3, 4, 5, 8)
running = []  # the kernel that is under way, if any


def install():
    """gsplat looks for this name before it compiles anything."""
    sys.modules["gsplat.csrc"] = sys.modules[__name__]
    # On arrays this small, threads and the interpreter's checks of every sum cost more than the work.
    torch.set_num_threads(1)
    interpreter_builder.options = replace(interpreter_builder.options, sanitize_overflow=False)


def kernel(function):
    @wraps(function)
    def checked(*arguments):
        for argument in filter(torch.is_tensor, arguments):
            assert argument.is_contiguous() and argument.dtype != torch.float64, function.__name__
        running.append(function.__name__)
        try:
            return function(*(each.detach() if torch.is_tensor(each) else each for each in arguments))
        finally:
            running.pop()

    return checked


def backwards(function, inputs, gradients):
    with torch.enable_grad():
        inputs = [each.clone().requires_grad_() for each in inputs]
        found = torch.autograd.grad(function(*inputs), inputs, gradients, materialize_grads=True)
    return [each.contiguous() for each in found]


def scattered(rows, chosen):
    whole = rows.new_zeros((len(chosen), *rows.shape[1:]))
    whole[chosen] = rows
    return whole


def project(means, quats, scales, viewmats, intrinsics, width, height, eps2d, near=0.0, far=1e10):
    covars = reference._quat_scale_to_covar_preci(quats, scales, compute_preci=False)[0]
    return reference._fully_fused_projection(means, covars, viewmats, intrinsics, width, height, eps2d, near, far)[:4]


@kernel
def projection_ewa_3dgs_fused_fwd(
    means, covars, quats, scales, opacities, viewmats, intrinsics, width, height, eps2d, near, far, clip, blur, model
):
    assert len(means), "the kernel's launcher divides by the number of Gaussians"
    assert covars is None and len(viewmats) == 1 and not clip and not blur
    radii, *found = project(means, quats, scales, viewmats, intrinsics, width, height, eps2d, near, far)
    if opacities is not None:
        radii[0, opacities.view(-1) < 1 / 255] = 0
    for each in found:
        each[(radii <= 0).any(-1)] = torch.nan
    return radii, *(each.contiguous() for each in found), None


@kernel
def projection_ewa_3dgs_fused_bwd(
    means, covars, quats, scales, viewmats, intrinsics, width, height, eps2d, model, radii, conics, _, *gradients
):
    seen = (radii[0] > 0).all(-1)
    *found, for_viewmats = backwards(
        lambda *inputs: project(*inputs, intrinsics, width, height, eps2d)[1:],
        [means[seen], quats[seen], scales[seen], viewmats],
        [each[:, seen] for each in gradients[:3]],
    )
    for_means, for_quats, for_scales = (scattered(each, seen) for each in found)
    return for_means, None, for_quats, for_scales, for_viewmats if gradients[-1] else None


@kernel
def spherical_harmonics_fwd(degree, dirs, coeffs, masks):
    return reference._spherical_harmonics(degree, dirs, coeffs).masked_fill(~masks[..., None], torch.nan)


@kernel
def spherical_harmonics_bwd(count, degree, dirs, coeffs, masks, for_colours, with_dirs):
    found = backwards(lambda c, d: reference._spherical_harmonics(degree, d, c), [coeffs, dirs], for_colours)
    for each in found:
        each[~masks] = 0
    return found


@kernel
def intersect_tile(means2d, radii, depths, image_ids, gaussian_ids, images, tile, columns, rows, sort, segmented):
    assert radii.dtype == torch.int32 and images == 1 and sort
    corners = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1)[:, None] * tile
    reached = ((means2d + radii > corners) & (means2d - radii < corners + tile) & (radii > 0)).all(-1)
    tiles, listed = reached.nonzero().T
    keys, order = (tiles << 32 | depths[0, listed].view(torch.int32)).sort(stable=True)
    return reached.sum(0, keepdim=True).int(), keys, listed[order].int()


@kernel
def intersect_offset(keys, images, columns, rows):
    return reference._isect_offset_encode(keys, images, columns, rows)


def blend(means2d, conics, colors, opacities, backgrounds, width, height, tile, offsets, listed):
    """Every tile at once, each list padded to the longest: (tiles, entries, pixels)."""
    rows, columns = offsets.shape[1:]
    starts = torch.cat([offsets.flatten(), torch.tensor([len(listed)])])
    places = starts[:-1, None] + torch.arange(int(starts.diff().max()))
    own, ids = places < starts[1:, None], listed[places.clamp(max=len(listed) - 1)].long()
    y, x = (torch.cartesian_prod(torch.arange(rows), torch.arange(columns)) * tile + 0.5).T[..., None, None]
    dx, dy = means2d[0, ids, :1] - (x + torch.arange(tile)), means2d[0, ids, 1:] - (y + torch.arange(tile))
    a, b, c = conics[0, ids].split(1, -1)
    sigma = (a * dx * dx / 2)[:, :, None] + (c * dy * dy / 2)[..., None] + dy[..., None] * (b * dx)[:, :, None]
    alpha = ((opacities[0, ids] * own)[..., None] * torch.exp(-sigma.flatten(2).clamp(max=20))).clamp(max=0.999)
    alpha = alpha * (alpha >= 1 / 255)
    light = torch.log1p(-alpha).cumsum(1).clamp(min=-20).exp()
    weights = alpha * light / (1 - alpha) * (light > 1e-4)
    planes = weights.mT @ torch.cat([colors[0, ids], torch.ones_like(a)], -1)
    planes = planes.view(rows, columns, tile, tile, -1).transpose(1, 2).reshape(1, rows * tile, columns * tile, -1)
    picture, alpha = planes[:, :height, :width].split(colors.shape[-1], -1)
    return picture if backgrounds is None else picture + (1 - alpha) * backgrounds, alpha


@kernel
def rasterize_to_pixels_3dgs_fwd(means2d, conics, colors, opacities, backgrounds, masks, *layout):
    assert colors.shape[-1] in CHANNELS and masks is None
    picture, alpha = blend(means2d, conics, colors, opacities, backgrounds, *layout)
    return picture.contiguous().clone(), alpha.contiguous().clone(), torch.zeros(alpha.shape[:3], dtype=torch.int32)


@kernel
def rasterize_to_pixels_3dgs_bwd(means2d, conics, colors, opacities, backgrounds, masks, *rest):
    *layout, _, _, for_picture, for_alpha, _ = rest
    inputs = [means2d, conics, colors, opacities]
    return None, *backwards(lambda *inputs: blend(*inputs, backgrounds, *layout), inputs, [for_picture, for_alpha])
