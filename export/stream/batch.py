"""The body of a snapshot's part or of an update: ids to remove, then splats to set or to change."""

import struct
from dataclasses import dataclass, field

import numpy as np

from ...capture.arrays import Ints
from ...models.harmonics import MAX_DEGREE, coefficient_count
from .codes import COLOUR, COLUMNS, Codes, Steps
from .columns import pack_columns, unpack_columns
from .wire import MAX_SPLATS, damaged

MAX_BATCH = 1 << 16  # of removed ids, and of splats
MAX_CHANGING = 1 << 19  # only splats with lower ids can be changed, so readers remember no more rows than this

_HEADER = struct.Struct("<IIIBB?5f")  # removed ids, splats, bytes of zstd, degree, components, relative, steps


@dataclass(frozen=True)
class Batch:
    ids: Ints
    codes: Codes
    removed: Ints = field(default_factory=lambda: np.zeros(0, np.int32))
    relative: bool = False  # the rows are to be added to those last sent under these ids


def pack_batch(batch: Batch) -> bytes:
    basis = batch.codes.basis
    columns = [batch.removed, batch.ids, *np.ascontiguousarray(batch.codes.rows.T)]
    running = _running_columns(batch.relative)
    columns[running] = [np.diff(column, prepend=0) for column in columns[running]]
    frame = pack_columns(columns)
    degree = next(degree for degree in range(MAX_DEGREE + 1) if _pattern_length(degree) == basis.shape[1])
    counts = len(batch.removed), len(batch.ids), len(frame)
    header = _HEADER.pack(*counts, degree, len(basis), batch.relative, *batch.codes.steps)
    # At least a byte for each id, so that a reader's memory is bounded by what it has read.
    return (header + basis.tobytes() + frame).ljust(len(batch.removed) + len(batch.ids), b"\0")


def unpack_batch(body: bytes) -> Batch:
    if len(body) < _HEADER.size:
        raise damaged("a message is shorter than its header")
    removals, count, frame_bytes, degree, components, relative, *steps = _HEADER.unpack_from(body)
    if max(removals, count) > MAX_BATCH or removals + count > len(body):
        raise damaged("a message claims more splats than it can hold")
    length = _pattern_length(degree)
    frame_start = _HEADER.size + components * length
    if degree > MAX_DEGREE or components > length or (relative and degree) or frame_start + frame_bytes > len(body):
        raise damaged("a message's header does not match its content")
    basis = np.frombuffer(body[_HEADER.size : frame_start], np.int8).reshape(components, length)
    lengths = [removals] + [count] * (1 + COLUMNS + components)
    columns = unpack_columns(body[frame_start : frame_start + frame_bytes], lengths)
    running = _running_columns(relative)
    columns[running] = [column.cumsum(dtype=np.int32) for column in columns[running]]
    removed, ids, *rows = columns
    limit = MAX_CHANGING if relative else MAX_SPLATS
    if any(((some < 0) | (some >= limit)).any() for some in (removed, ids)):
        raise damaged(f"a splat's id is not below the limit of {limit:,}")
    return Batch(ids, Codes(np.stack(rows, axis=1), Steps(*steps), basis), removed, relative)


def _running_columns(relative: bool) -> slice:
    """Those that are sent as steps from the row before: the ids, and whatever neighbours have much in common."""
    return slice(2 if relative else 2 + COLOUR.stop)


def _pattern_length(degree: int) -> int:
    return 3 * (coefficient_count(degree) - 1)
