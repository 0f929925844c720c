"""Reads a stream, as it arrives or from a file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...capture.arrays import Ints
from ...capture.errors import UserError
from ...models.gaussians import Gaussians
from ...models.harmonics import MAX_DEGREE
from .batch import MAX_CHANGING, Batch, unpack_batch
from .codes import COLUMNS, restore
from .wire import HELLO, MAX_SPLATS, PREFIX, SNAPSHOT_HEADER, Kind, damaged, parse_status, split

_READ_BYTES = 1 << 20
_LEAST_BACKLOG = 1 << 16
_BATCH_WEIGHT = 16  # what a batch's arrays cost in memory when empty, counted in rows


class StreamDecoder:
    """Push bytes in, cut anywhere. `ids`, `gaussians` and `status` are the state after the last whole message."""

    def __init__(self) -> None:
        self.status: dict[str, Any] = {}
        self._unread = bytearray()
        self._greeted = False
        self._awaited = 0  # splats of the snapshot that have yet to come
        self._scene = _DecodedScene(degree=0)
        self._rows = np.zeros((MAX_CHANGING, COLUMNS), np.int32)  # by id; takes memory only where it is written

    @property
    def ids(self) -> Ints:
        """Ascending."""
        return self._scene.settled()[0]

    @property
    def gaussians(self) -> Gaussians:
        """In the order of `ids`."""
        return self._scene.settled()[1]

    def push(self, data: bytes) -> None:
        self._unread += data
        if not self._greeted:
            if not HELLO.startswith(self._unread[: len(HELLO)]):
                raise UserError("it is not a walksplat stream, or it is from a later version")
            self._greeted = len(self._unread) >= len(HELLO)
        done = 0
        for kind, whole in split(self._unread):
            self._apply(kind, whole[PREFIX.size :])
            done += len(whole)
        del self._unread[:done]

    def finish(self) -> None:
        """Refuses a stream that stopped inside a message or a snapshot."""
        if not self._greeted or self._unread or self._awaited:
            raise UserError("the stream is cut short")

    def _apply(self, kind: int, body: bytes) -> None:
        if kind == Kind.STATUS:
            self.status |= parse_status(body)
        elif kind == Kind.SNAPSHOT:
            if len(body) < SNAPSHOT_HEADER.size:
                raise damaged("a message is shorter than its header")
            self._awaited, degree, _ = SNAPSHOT_HEADER.unpack_from(body)
            if self._awaited > MAX_SPLATS or degree > MAX_DEGREE:
                raise damaged(f"a snapshot claims over {MAX_SPLATS:,} splats, or harmonics past degree {MAX_DEGREE}")
            self._scene = _DecodedScene(degree)
        elif kind in (Kind.PART, Kind.UPDATE):
            batch = unpack_batch(body)
            gaussians = self._restore(batch)
            self._awaited -= len(batch.ids) if kind == Kind.PART else 0
            if self._awaited < 0 or (self._awaited and kind == Kind.UPDATE) or gaussians.degree != self._scene.degree:
                raise damaged("a message does not belong to the snapshot before it")
            self._scene.edit(batch.removed, batch.ids, gaussians)

    def _restore(self, batch: Batch) -> Gaussians:
        codes = replace(batch.codes, rows=batch.codes.rows + self._rows[batch.ids]) if batch.relative else batch.codes
        if not self._scene.degree:
            changing = batch.ids < MAX_CHANGING
            self._rows[batch.ids[changing]] = codes.rows[changing, :COLUMNS]
        with np.errstate(all="ignore"):
            gaussians = restore(codes)
            if not all(np.isfinite(array).all() for array in (*vars(gaussians).values(), gaussians.scales)):
                raise damaged("a splat's numbers are out of range")
        return gaussians


class _DecodedScene:
    """Edits are merged in bulk, so that time and memory follow the bytes read, and not the values of the ids."""

    def __init__(self, degree: int) -> None:
        self.degree = degree
        self._edits: list[tuple[Ints, Ints, Gaussians]] = [
            (np.zeros(0, np.int32), np.zeros(0, np.int32), Gaussians.empty().with_degree(degree))
        ]
        self._backlog = 0

    def edit(self, removed: Ints, ids: Ints, gaussians: Gaussians) -> None:
        self._edits.append((removed, ids, gaussians))
        self._backlog += len(removed) + len(ids) + _BATCH_WEIGHT
        if self._backlog > max(_LEAST_BACKLOG, len(self._edits[0][1])):
            self.settled()

    def settled(self) -> tuple[Ints, Gaussians]:
        if self._backlog:
            named = np.concatenate([some for removed, ids, _ in self._edits for some in (removed, ids)])
            lengths = [len(some) for removed, ids, _ in self._edits for some in (removed, ids)]
            is_set = np.repeat(np.tile([False, True], len(self._edits)), lengths)
            last = len(named) - 1 - np.unique(named[::-1], return_index=True)[1]
            last = last[is_set[last]]
            everything = Gaussians.concatenate([gaussians for _, _, gaussians in self._edits])
            self._edits, self._backlog = (
                [(np.zeros(0, np.int32), named[last], everything[is_set.cumsum()[last] - 1])],
                0,
            )
        return self._edits[0][1:]


def read_stream(path: Path) -> Gaussians:
    """The last state of a saved stream."""
    decoder = StreamDecoder()
    try:
        with path.open("rb") as file:
            while data := file.read(_READ_BYTES):
                decoder.push(data)
        decoder.finish()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except UserError as error:
        raise UserError(f"cannot read {path}: {error}") from None
    return decoder.gaussians
