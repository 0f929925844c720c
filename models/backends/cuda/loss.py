"""L1 + SSIM and its gradient, written out: autograd would launch three times the kernels."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv2d

from ..base import SSIM_C1, SSIM_C2, SSIM_RADIUS, SSIM_SHARE, SSIM_SIGMA
from .memory import on_host

_MOST_PLANES = 12


class Comparison(NamedTuple):
    errors: Tensor  # (3, H, W), absolute
    similarity: Tensor  # (3, H, W): SSIM
    gradient: Tensor  # (3, H, W): of the loss summed over pixels and channels, for the first picture


def loss_from(mean_error: float, mean_similarity: float) -> float:
    return (1 - SSIM_SHARE) * mean_error + SSIM_SHARE * (1 - mean_similarity)


class Comparer:
    """SSIM in terms of the pictures' sum and difference.

    Its two factors then have one form, (S - D + 2C) / (S + D + 2C), where S and D are the squared local means of
    the sum and the difference for one factor, and their local variances for the other. One kernel serves both.
    """

    def __init__(self, device: torch.device) -> None:
        window = np.exp(-0.5 * (np.arange(-SSIM_RADIUS, SSIM_RADIUS + 1) / SSIM_SIGMA) ** 2)
        self._windows = on_host(np.tile(window / window.sum(), (_MOST_PLANES, 1))).to(device)
        self._signs = on_host([1, -1]).view(2, 1, 1, 1).to(device)
        self._floors = on_host([2 * SSIM_C1, 2 * SSIM_C2]).view(2, 1, 1, 1).to(device)
        self._one = torch.ones(1, device=device)

    def __call__(self, picture: Tensor, photo: Tensor) -> Comparison:
        """Both are (3, H, W)."""
        powers = picture.new_empty((2, 2, *picture.shape))  # (first | second power, sum | difference, 3, H, W)
        pair = torch.addcmul(picture, self._signs, photo, out=powers[0])
        torch.square(pair, out=powers[1])
        means, squares = self._blur(powers)

        terms = torch.empty_like(powers)  # (factor, sum | difference, 3, H, W)
        torch.sub(squares, torch.square(means, out=terms[0]), out=terms[1])
        bottoms = torch.add(terms[:, 0], terms[:, 1]).add_(self._floors)
        factors = torch.addcdiv(self._one, terms[:, 1], bottoms, value=-2)
        similarity = factors[0] * factors[1]

        # Minus SSIM's slope for each term. The first factor's two then make way for the one that the means need.
        slopes = torch.addcmul(similarity, self._signs, factors.flip(0)[:, None], value=-1, out=terms)
        slopes.div_(bottoms[:, None])
        slopes[0].sub_(slopes[1]).mul_(means)
        slopes[0, 1].add_(slopes[0, 0])
        for_mean, for_sum, for_difference = self._blur(slopes.flatten(0, 1)[1:])
        half = for_mean.addcmul_(pair[0], for_sum).addcmul_(pair[1], for_difference)
        gradient = half.mul_(2 * SSIM_SHARE).add_(pair[1].sign(), alpha=1 - SSIM_SHARE)
        return Comparison(pair[1].abs(), similarity, gradient)

    def _blur(self, planes: Tensor) -> Tensor:
        """As a depthwise convolution, which torch keeps from cuDNN: its TF32 is too coarse for variances."""
        flat = planes.view(1, -1, *planes.shape[-2:])
        count = flat.shape[1]
        flat = conv2d(flat, self._windows[:count].view(count, 1, 1, -1), padding=(0, SSIM_RADIUS), groups=count)
        flat = conv2d(flat, self._windows[:count].view(count, 1, -1, 1), padding=(SSIM_RADIUS, 0), groups=count)
        return flat.view(planes.shape)
