"""The Gaussians on the device, a row each, with their moments and statistics."""

from math import isqrt

import numpy as np
import torch
from torch import Tensor

from ....capture.arrays import Floats, Ints
from ...gaussians import Gaussians
from ...harmonics import DC
from ..base import ADAM_BETA1, ADAM_BETA2, ADAM_EPSILON
from .memory import fetch, on_host, raises_memory_error, send

FIELD_WIDTHS = (3, 3, 4, 1, 3)  # mean, log scales, quaternion, opacity logit, first harmonic
_WIDTH, _MEAN, _COLOUR = sum(FIELD_WIDTHS), slice(0, 3), slice(11, 14)
_INVISIBLE = (0, 0, 0, 0, 0, 0, 1, 0, 0, 0, -100, 0, 0, 0)
_GROWTH = 1.25
_NEVER_SHOWN = 1e-30  # in place of a bias correction of zero, which would be divided by


class Table:
    """All fields share one array, so that Adam is a dozen kernels for all of them, not a dozen for each."""

    def __init__(self, device: torch.device) -> None:
        self.count = 0
        self._device = device
        shapes = {
            "values": (_WIDTH,),
            "first": (_WIDTH,),  # Adam's moments, already divided by their bias corrections
            "second": (_WIDTH,),
            "bias": (2,),  # 1 - beta ** steps, for each moment
            "statistics": (4,),  # in the order of `Statistics`
            "harmonics": (1, 3),  # the first stays zero here, since `values` has it
        }
        self._arrays = {name: torch.zeros(1, *shape, device=device) for name, shape in shapes.items()}
        self._paces, self._one = send(device, [1 - ADAM_BETA1, 1 - ADAM_BETA2], [1.0])
        self._empty()

    def __getitem__(self, name: str) -> Tensor:
        """The rows in use. gsplat divides by their number, so an empty table has an invisible one."""
        return self._arrays[name][: max(1, self.count)]

    @property
    def degree(self) -> int:
        return isqrt(self._arrays["harmonics"].shape[1]) - 1

    def descend(self, gradient: Tensor, rates: Tensor, depths: Tensor, shown: Tensor, max_colour: float) -> Tensor:
        """Adam on the rows where `shown` (N, 1) is 1. Uses up `gradient`. Returns the colours' denominators (N, 3).

        All its memory is taken before anything changes.
        """
        ceilings = torch.full_like(shown, (max_colour - 0.5) / DC).masked_fill_(shown == 0, torch.inf)
        moves, paces = shown * rates, shown * self._paces
        moves[:, _MEAN].mul_(depths.nan_to_num())  # gsplat leaves them unwritten outside the view
        paces /= self["bias"].lerp_(self._one, paces)
        moves *= self["first"].lerp_(gradient, paces[:, :1])
        second = self["second"].lerp_(gradient.square_(), paces[:, 1:])
        denominators = torch.sqrt(second, out=gradient).add_(ADAM_EPSILON)
        self["values"].addcdiv_(moves, denominators, value=-1)[:, _COLOUR].clamp_(max=ceilings)
        return denominators[:, _COLOUR]

    def append(self, gaussians: Gaussians) -> None:
        start, end = self.count, self.count + len(gaussians)
        self._make_room(end, max(self._arrays["harmonics"].shape[1], gaussians.sh.shape[1]))
        for array in self._arrays.values():
            array[start:end].zero_()
        self._arrays["bias"][start:end].fill_(_NEVER_SHOWN)
        for name, rows in self._as_rows(gaussians).items():
            self._arrays[name][start:end].copy_(rows)
        self.count = end

    def update(self, rows: Ints, gaussians: Gaussians) -> None:
        for name, new in self._as_rows(gaussians).items():
            try:
                self._scatter_on_device(name, rows, new)
            except MemoryError:  # a loop closes, or the world turns upright, whether there is room or not
                whole = fetch(self[name])
                whole[rows] = new.numpy()
                self[name].copy_(on_host(whole))

    def keep(self, rows: Ints) -> None:
        self._make_room(len(rows), self._arrays["harmonics"].shape[1])  # rows may repeat
        for name, array in self._arrays.items():
            array[: len(rows)].copy_(self._gathered(name, rows))
        self.count = len(rows)
        if not self.count:
            self._empty()

    def gaussians(self, rows: Ints | None = None) -> Gaussians:
        values, harmonics = (
            fetch(self._arrays[name][: self.count] if rows is None else self._gathered(name, rows))
            for name in ("values", "harmonics")
        )
        return _as_gaussians(values, harmonics)

    def first_moments(self) -> Gaussians:
        moments = fetch(self["first"]) * fetch(self["bias"])[:, :1]
        return _as_gaussians(moments[: self.count], np.zeros((self.count, 1, 3), np.float32))

    def take_statistics(self) -> Floats:
        """(fields, count)."""
        taken = fetch(self["statistics"])[: self.count].T
        self["statistics"].zero_()
        return taken

    def _empty(self) -> None:
        self["values"].copy_(on_host([_INVISIBLE]))
        self["bias"].fill_(_NEVER_SHOWN)

    def _make_room(self, count: int, coefficients: int) -> None:
        """One array at a time: that needs the least memory, and leaves the table whole if there is none."""
        for name, old in self._arrays.items():
            capacity = len(old) if count <= len(old) else int(count * _GROWTH)
            shape = (capacity, coefficients, 3) if name == "harmonics" else (capacity, old.shape[1])
            if shape != old.shape:
                new = old.new_zeros(shape)
                new[: len(old), : old.shape[1]] = old
                self._arrays[name] = new

    def _gathered(self, name: str, rows: Ints) -> Tensor:
        """On the device if they fit there, else on the host: this is how a scene is saved from full memory."""
        try:
            return self._gathered_on_device(name, rows)
        except MemoryError:
            return on_host(fetch(self[name])[rows])

    @raises_memory_error
    def _gathered_on_device(self, name: str, rows: Ints) -> Tensor:
        return self[name].index_select(0, self._indices(rows))

    @raises_memory_error
    def _scatter_on_device(self, name: str, rows: Ints, new: Tensor) -> None:
        self[name].index_copy_(0, self._indices(rows), new.to(self._device, copy=True))

    def _indices(self, rows: Ints) -> Tensor:
        return torch.from_numpy(np.array(rows, np.int64)).to(self._device)

    def _as_rows(self, gaussians: Gaussians) -> dict[str, Tensor]:
        g = gaussians.with_degree(self.degree)
        values = np.concatenate([g.means, g.log_scales, g.quaternions, g.opacity_logits[:, None], g.sh[:, 0]], axis=1)
        harmonics = g.sh.copy()
        harmonics[:, 0] = 0
        return {"values": on_host(values), "harmonics": on_host(harmonics)}


def _as_gaussians(values: Floats, harmonics: Floats) -> Gaussians:
    means, log_scales, quaternions, opacity, colours = np.split(values, np.cumsum(FIELD_WIDTHS)[:-1], axis=1)
    harmonics[:, 0] = colours
    return Gaussians(means, log_scales, quaternions, opacity[:, 0], harmonics)
