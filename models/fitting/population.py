"""A back end's Gaussians, each with a stable id and the keyframe that it belongs to."""

from collections.abc import Mapping

import numpy as np

from ...capture.arrays import Ints
from ...capture.geometry import Similarity
from ..backends.base import Backend
from ..gaussians import Gaussians

NOBODY = -1


class Population:
    def __init__(self, backend: Backend, first_id: int = 0) -> None:
        self.backend = backend
        self.ids: Ints = np.zeros(0, np.int64)
        self.owners: Ints = np.zeros(0, np.int64)
        self.unseen_steps: Ints = np.zeros(0, np.int64)  # since each last showed
        self._next_id = first_id

    def __len__(self) -> int:
        return len(self.ids)

    def append(self, gaussians: Gaussians, owners: Ints | int = NOBODY) -> None:
        self.backend.append(gaussians)
        self._name(np.broadcast_to(owners, len(gaussians)))

    def duplicate(self, rows: Ints) -> None:
        self.backend.duplicate(rows)
        self._name(self.owners[rows])

    def keep(self, rows: Ints) -> None:
        self.backend.keep(rows)
        self.ids, self.owners, self.unseen_steps = self.ids[rows], self.owners[rows], self.unseen_steps[rows]

    def raise_degree(self, degree: int) -> None:
        self.backend.append(Gaussians.empty().with_degree(degree))

    def transform(self, similarity: Similarity) -> None:
        self.backend.update(np.arange(len(self)), self.backend.snapshot().transformed(similarity))

    def carry(self, moves: Mapping[int, Similarity]) -> None:
        """Moves each Gaussian as its owner moved."""
        rows = np.flatnonzero(np.isin(self.owners, list(moves)))
        if not len(rows):
            return
        rows = rows[np.argsort(self.owners[rows], kind="stable")]
        owners, starts = np.unique(self.owners[rows], return_index=True)
        before = self.backend.snapshot(rows)
        spans = zip(owners, starts, [*starts[1:], len(rows)], strict=True)
        self.backend.update(rows, Gaussians.concatenate([before[a:b].transformed(moves[key]) for key, a, b in spans]))

    def _name(self, owners: Ints) -> None:
        """Gives ids to the rows that were just added."""
        self.ids = np.concatenate([self.ids, self._next_id + np.arange(len(owners))])
        self.owners = np.concatenate([self.owners, owners])
        self.unseen_steps = np.pad(self.unseen_steps, (0, len(owners)))
        self._next_id += len(owners)
