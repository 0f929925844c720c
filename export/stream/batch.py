"""The body of a snapshot's part or of an update: ids to remove, then splats to set."""

import struct
from dataclasses import dataclass, field

import numpy as np

from ...capture.arrays import Ints
from ...models.gaussians import Gaussians
from ...models.harmonics import MAX_DEGREE, coefficient_count
from .codes import COLOUR, COLUMNS, Codes, Steps, restore
from .columns import pack_columns, unpack_columns
from .wire import MAX_SPLATS, damaged

MAX_BATCH = 1 << 16  # of removed ids, and of splats

_HEADER = struct.Struct("<IIIBB5f")  # removed ids, splats, bytes of zstd, degree, components, steps
_DIFFERENCED = 2 + COLOUR.stop  # removed ids, ids, level, position and colour are sent as steps from the row before


@dataclass(frozen=True)
class Batch:
    ids: Ints
    codes: Codes
    removed: Ints = field(default_factory=lambda: np.zeros(0, np.int32))


def pack_batch(batch: Batch) -> bytes:
    basis = batch.codes.basis
    columns = [batch.removed, batch.ids, *np.ascontiguousarray(batch.codes.rows.T)]
    columns[:_DIFFERENCED] = [np.diff(column, prepend=0) for column in columns[:_DIFFERENCED]]
    frame = pack_columns(columns)
    degree = next(degree for degree in range(MAX_DEGREE + 1) if _pattern_length(degree) == basis.shape[1])
    header = _HEADER.pack(len(batch.removed), len(batch.ids), len(frame), degree, len(basis), *batch.codes.steps)
    # At least a byte for each id, so that a reader's memory is bounded by what it has read.
    return (header + basis.tobytes() + frame).ljust(len(batch.removed) + len(batch.ids), b"\0")


def unpack_batch(body: bytes) -> tuple[Ints, Ints, Gaussians]:
    """The ids to remove, and the ids and Gaussians to set."""
    if len(body) < _HEADER.size:
        raise damaged("a message is shorter than its header")
    removals, count, frame_bytes, degree, components, *steps = _HEADER.unpack_from(body)
    if max(removals, count) > MAX_BATCH or removals + count > len(body):
        raise damaged("a message claims more splats than it can hold")
    length = _pattern_length(degree)
    frame_start = _HEADER.size + components * length
    if degree > MAX_DEGREE or components > length or frame_start + frame_bytes > len(body):
        raise damaged("a message's header does not match its content")
    basis = np.frombuffer(body[_HEADER.size : frame_start], np.int8).reshape(components, length)
    lengths = [removals] + [count] * (1 + COLUMNS + components)
    columns = unpack_columns(body[frame_start : frame_start + frame_bytes], lengths)
    columns[:_DIFFERENCED] = [column.cumsum(dtype=np.int32) for column in columns[:_DIFFERENCED]]
    removed, ids, *rows = columns
    if any(((some < 0) | (some >= MAX_SPLATS)).any() for some in (removed, ids)):
        raise damaged(f"a splat's id is not below the limit of {MAX_SPLATS:,}")
    with np.errstate(all="ignore"):
        gaussians = restore(Codes(np.stack(rows, axis=1), Steps(*steps), basis))
        scales = gaussians.scales
    if not all(np.isfinite(array).all() for array in (*vars(gaussians).values(), scales)):
        raise damaged("a splat's numbers are out of range")
    return removed, ids, gaussians


def _pattern_length(degree: int) -> int:
    return 3 * (coefficient_count(degree) - 1)
