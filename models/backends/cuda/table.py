"""The Gaussians on the device, a row each, with their moments and statistics."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import accumulate
from math import isqrt

import numpy as np
import torch
from torch import Tensor

from ....capture.arrays import Floats, Ints
from ... import harmonics as basis
from ...gaussians import Gaussians
from .compiler import constant
from .memory import fetch, on_host, raises_memory_error

FIELD_WIDTHS = (3, 3, 4, 1, 3)  # mean, log scales, quaternion, opacity logit, first harmonic
# For kernels: the columns at which the fields after the mean begin, and the width of a row.
LOG_SCALES, QUATERNION, OPACITY, COLOUR, WIDTH = (constant(end) for end in accumulate(FIELD_WIDTHS))
DC = constant(basis.DC)
_INVISIBLE = (0, 0, 0, 0, 0, 0, 1, 0, 0, 0, -50, 0, 0, 0)
_FIELDS = ("values", "harmonics")  # the arrays that hold the Gaussians themselves
_GROWTH = 1.25


class Table:
    def __init__(self, device: torch.device) -> None:
        self.count = 0
        self._device = device
        shapes = {
            "values": (sum(FIELD_WIDTHS),),
            "first": (sum(FIELD_WIDTHS),),  # Adam's moments, already divided by their bias corrections
            "second": (sum(FIELD_WIDTHS),),
            "bias": (2,),  # 1 - beta ** steps, for each moment
            "statistics": (4,),  # in the order of `Statistics`
            "harmonics": (1, 3),  # the first stays zero here, since `values` has it
        }
        self._arrays = {name: torch.zeros(1, *shape, device=device) for name, shape in shapes.items()}
        self._empty()

    def __getitem__(self, name: str) -> Tensor:
        """The rows in use. gsplat divides by their number, so an empty table has an invisible one."""
        return self._arrays[name][: max(1, self.count)]

    @property
    def degree(self) -> int:
        return isqrt(self._arrays["harmonics"].shape[1]) - 1

    def append(self, gaussians: Gaussians) -> None:
        self._extend(_as_rows(gaussians.with_degree(max(self.degree, gaussians.degree))))

    def duplicate(self, rows: Ints) -> None:
        self._extend(dict(self._gathered(_FIELDS, rows)))

    def update(self, rows: Ints, gaussians: Gaussians) -> None:
        for name, new in _as_rows(gaussians.with_degree(min(self.degree, gaussians.degree))).items():
            try:
                self._scatter_on_device(name, rows, new)
            except MemoryError:  # a loop closes, or the world turns upright, whether there is room or not
                whole = fetch(self[name])
                whole[rows, : new.shape[1]] = new.numpy()
                self[name].copy_(on_host(whole))

    def keep(self, rows: Ints) -> None:
        self._make_room(len(rows), self._arrays["harmonics"].shape[1])  # rows may repeat
        for name, kept in self._gathered(self._arrays, rows):
            self._arrays[name][: len(rows)].copy_(kept)
        self.count = len(rows)
        if not self.count:
            self._empty()

    def gaussians(self, rows: Ints | None, degree: int) -> Gaussians:
        names = _FIELDS if degree else _FIELDS[:1]
        found = ((name, self[name][: self.count]) for name in names) if rows is None else self._gathered(names, rows)
        gaussians = _as_gaussians(*(fetch(array) for _, array in found))
        return gaussians.with_degree(min(degree, gaussians.degree))

    def first_moments(self) -> Gaussians:
        moments = fetch(self["first"]) * fetch(self["bias"])[:, :1]
        return _as_gaussians(moments[: self.count])

    def take_statistics(self) -> Floats:
        """(fields, count)."""
        taken = fetch(self["statistics"])[: self.count].T
        self["statistics"].zero_()
        return taken

    def _empty(self) -> None:
        self["values"].copy_(on_host([_INVISIBLE]))

    def _extend(self, rows: dict[str, Tensor]) -> None:
        start, end = self.count, self.count + len(rows["values"])
        self._make_room(end, rows.get("harmonics", self["harmonics"]).shape[1])
        for name, array in self._arrays.items():
            if name in rows:
                array[start:end].copy_(rows[name])
            else:
                array[start:end].zero_()
        self.count = end

    def _make_room(self, count: int, coefficients: int) -> None:
        """One array at a time: that needs the least memory, and leaves the table whole if there is none."""
        for name, old in self._arrays.items():
            capacity = len(old) if count <= len(old) else int(count * _GROWTH)
            shape = (capacity, coefficients, 3) if name == "harmonics" else (capacity, old.shape[1])
            if shape != old.shape:
                new = old.new_zeros(shape)
                new[: len(old), : old.shape[1]] = old
                self._arrays[name] = new

    def _gathered(self, names: Iterable[str], rows: Ints) -> Iterator[tuple[str, Tensor]]:
        """On the device if they fit there, else on the host: this is how a scene is saved from full memory."""
        indices = cache(partial(self._indices, rows))
        for name in names:
            try:
                yield name, self._gathered_on_device(name, indices)
            except MemoryError:
                yield name, on_host(fetch(self[name])[rows])

    @raises_memory_error
    def _gathered_on_device(self, name: str, indices: Callable[[], Tensor]) -> Tensor:
        return self[name].index_select(0, indices())

    @raises_memory_error
    def _scatter_on_device(self, name: str, rows: Ints, new: Tensor) -> None:
        self[name][:, : new.shape[1]].index_copy_(0, self._indices(rows), new.to(self._device, copy=True))

    def _indices(self, rows: Ints) -> Tensor:
        return torch.from_numpy(np.array(rows, np.int64)).to(self._device)


def _as_rows(g: Gaussians) -> dict[str, Tensor]:
    values = np.concatenate([g.means, g.log_scales, g.quaternions, g.opacity_logits[:, None], g.sh[:, 0]], axis=1)
    if not g.degree:
        return {"values": on_host(values)}
    harmonics = g.sh.copy()
    harmonics[:, 0] = 0
    return {"values": on_host(values), "harmonics": on_host(harmonics)}


def _as_gaussians(values: Floats, harmonics: Floats | None = None) -> Gaussians:
    means, log_scales, quaternions, opacity, colours = np.split(values, np.cumsum(FIELD_WIDTHS)[:-1], axis=1)
    if harmonics is not None:
        harmonics[:, 0] = colours
    return Gaussians(
        means, log_scales, quaternions, opacity[:, 0], colours[:, None] if harmonics is None else harmonics
    )
