"""The Gaussians, their moments and their statistics, in groups of 16."""

import numpy as np
from numba import prange

from ....capture.arrays import Floats, Ints
from ...gaussians import Gaussians
from ...harmonics import coefficient_count
from . import layout as at
from .compiler import kernel, parallel_kernel
from .lanes import WIDTH
from .projection import enclose_groups

_GROWTH = 1.25
_INVISIBLE = -100.0  # the opacity logit of the last group's unused lanes
_FIELD_STARTS = [offset // WIDTH for offset in (at.LOG_SCALE, at.QUATERNION, at.OPACITY, at.SH)]


@kernel
def _read_rows(grouped: Floats, rows: Ints, fields: int) -> Floats:
    table = np.empty((len(rows), fields), np.float32)
    for i, row in enumerate(rows):
        for field in range(fields):
            table[i, field] = grouped[row >> 4, field, row & 15]
    return table


@kernel
def _write_rows(grouped: Floats, rows: Ints, first_field: int, table: Floats) -> None:
    for i, row in enumerate(rows):
        for field in range(table.shape[1]):
            grouped[row >> 4, first_field + field, row & 15] = table[i, field]


@parallel_kernel
def _gather_rows(source: Floats, rows: Ints, target: Floats) -> None:
    for i in prange(len(rows)):
        group, lane, row = i >> 4, i & 15, rows[i]
        for field in range(source.shape[1]):
            target[group, field, lane] = source[row >> 4, field, row & 15]


def _as_gaussians(table: Floats) -> Gaussians:
    means, log_scales, quaternions, opacity, sh = np.split(table, _FIELD_STARTS, axis=1)
    return Gaussians(means, log_scales, quaternions, opacity[:, 0], sh.reshape(len(table), sh.shape[1] // 3, 3))


def _fields(degree: int) -> int:
    return at.SH // WIDTH + 3 * coefficient_count(degree)


def _indices(rows: Ints) -> Ints:
    return np.ascontiguousarray(rows, np.int64)


class Store:
    """Its arrays are (capacity, fields, 16)."""

    def __init__(self) -> None:
        self.count = 0
        self.degree = 0
        self.values, self.moments, self.statistics = (
            at.aligned_zeros((0, fields, WIDTH)) for fields in (at.ADAM_FIELDS, at.MOMENT_FIELDS, at.STATISTICS_FIELDS)
        )
        self.spheres = np.zeros((0, 4), np.float32)  # one round each group in use

    def append(self, gaussians: Gaussians) -> None:
        rows = np.arange(self.count, self.count + len(gaussians))
        self.degree = max(self.degree, gaussians.degree)
        self._resize(self.count + len(gaussians))
        self.update(rows, gaussians.with_degree(self.degree))

    def update(self, rows: Ints, gaussians: Gaussians) -> None:
        g = gaussians.with_degree(min(self.degree, gaussians.degree))
        sh = g.sh.reshape(len(g), 3 * g.sh.shape[1])
        tables = g.means, g.log_scales, g.quaternions, g.opacity_logits[:, None], sh
        for first_field, table in zip([0, *_FIELD_STARTS], tables, strict=True):
            _write_rows(self.values, _indices(rows), first_field, np.require(table, requirements=["C", "W"]))
        self._enclose(np.flatnonzero(np.bincount(rows // WIDTH)))

    def keep(self, rows: Ints) -> None:
        def gathered(source: Floats) -> Floats:
            target = at.aligned_zeros(source.shape)
            _gather_rows(source, _indices(rows), target)
            return target

        self.values = gathered(self.values)
        self.moments = gathered(self.moments)
        self.statistics = gathered(self.statistics)
        self._resize(len(rows))
        self._enclose(np.arange(len(self.spheres)))

    def gaussians(self, rows: Ints | None, degree: int) -> Gaussians:
        rows = np.arange(self.count) if rows is None else _indices(rows)
        return _as_gaussians(_read_rows(self.values, rows, _fields(min(degree, self.degree))))

    def first_moments(self) -> Gaussians:
        return _as_gaussians(_read_rows(self.moments, np.arange(self.count), at.ADAM_FIELDS))

    def take_statistics(self) -> Floats:
        """(fields, count)."""
        used = self.statistics[: len(self.spheres)]
        taken = used.transpose(1, 0, 2).copy().reshape(at.STATISTICS_FIELDS, -1)[:, : self.count]
        used[:] = 0
        return taken

    def _resize(self, count: int) -> None:
        groups = at.round_up(count, WIDTH) // WIDTH
        capacity = len(self.values) if groups <= len(self.values) else int(groups * _GROWTH)

        def grown(old: Floats, fields: int) -> Floats:
            if old.shape[:2] == (capacity, fields):
                return old
            new = at.aligned_zeros((capacity, fields, WIDTH))
            new[: len(self.spheres), : old.shape[1]] = old[: len(self.spheres)]
            return new

        self.values = grown(self.values, _fields(self.degree))
        self.moments = grown(self.moments, at.MOMENT_FIELDS)
        self.statistics = grown(self.statistics, at.STATISTICS_FIELDS)
        self.spheres = np.pad(self.spheres[:groups], ((0, max(0, groups - len(self.spheres))), (0, 0)))
        self.count = count

    def _enclose(self, groups: Ints) -> None:
        if used := self.count % WIDTH:
            last = self.values[self.count // WIDTH]
            last[:, used:] = last[:, :1]  # copies keep the group's sphere tight
            last[at.OPACITY // WIDTH, used:] = _INVISIBLE
        enclose_groups(self.values, groups, self.spheres)
