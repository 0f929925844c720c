"""Whole scenes, in parts that draw progressively."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ...capture.arrays import Floats, Ints
from ...capture.errors import UserError
from ...models.gaussians import Gaussians
from ...models.morton import MORTON_BITS, morton_codes
from ..formats.checks import drawable
from .batch import MAX_BATCH, Batch, pack_batch
from .codes import LEVEL, POSITION, Steps, quantise
from .wire import MAX_SPLATS, SNAPSHOT_HEADER, Kind, message

_STEPS = Steps(log_scale=1 / 16, rotation=1 / 48, opacity_logit=1 / 10, colour=1 / 96, harmonics=1 / 12)
_FINEST_HARMONICS, _SPREAD_SAMPLE = 1 / 20, 50_000
_PLACES_PER_SIZE = 27
_FIRST_PART = 4096  # splats; each part is twice the one before


def encode_scene(gaussians: Gaussians) -> bytes:
    """The snapshot of a finished scene, harmonics and all. The same scene always gives the same bytes."""
    if len(gaussians) > MAX_SPLATS:
        raise UserError(f"The scene has {len(gaussians):,} splats, and a stream holds at most {MAX_SPLATS:,}.")
    gaussians = drawable(gaussians)
    visibility, units = _appraise(gaussians)
    # A step wider than the harmonics' own spread would round most of them away.
    sample = gaussians.sh[:: 1 + len(gaussians) // _SPREAD_SAMPLE, 1:]
    spread = float(sample.std(dtype=np.float64)) if sample.size else 0.0
    steps = _STEPS._replace(harmonics=min(max(spread, _FINEST_HARMONICS), _STEPS.harmonics))

    def batches() -> Iterator[Batch]:
        first_id = 0
        for part in parts_by(visibility):
            codes = quantise(gaussians[part], units[part], steps)
            yield Batch(first_id + np.arange(len(part)), replace(codes, rows=codes.rows[spatial_order(codes.rows)]))
            first_id += len(part)

    return snapshot_messages(batches(), gaussians.degree, repeats=False)


def snapshot_messages(batches: Iterable[Batch], degree: int, repeats: bool) -> bytes:
    parts = [(len(batch.ids), message(Kind.PART, pack_batch(batch))) for batch in batches]
    header = SNAPSHOT_HEADER.pack(sum(count for count, _ in parts), degree, repeats)
    return b"".join([message(Kind.SNAPSHOT, header), *(part for _, part in parts)])


def parts_by(visibility: Floats) -> Iterator[Ints]:
    """The rows of each part, the most visible part first."""
    order = np.argsort(-visibility)
    start, size = 0, _FIRST_PART
    while start < len(order):
        yield np.sort(order[start : start + size])
        start, size = start + size, min(2 * size, MAX_BATCH)


def spatial_order(rows: Ints) -> Ints:
    """The order in which neighbouring rows of codes differ least."""
    order = np.argsort(morton_codes(rows[:, POSITION] % 2**MORTON_BITS))
    return order[np.argsort(rows[order, LEVEL].astype(np.int8), kind="stable")]


def _appraise(gaussians: Gaussians) -> tuple[Floats, Floats]:
    """How much each Gaussian shows, and how finely to place it, for a viewer somewhere near the scene's middle."""
    if not len(gaussians):
        return np.zeros(0), np.zeros(0)
    means, log_scales = gaussians.means.astype(np.float64), gaussians.log_scales.astype(np.float64)
    from_middle = np.linalg.norm(means - np.median(means, axis=0), axis=1)
    sizes = np.exp((log_scales.sum(axis=1) - log_scales.min(axis=1)) / 2)
    distances = np.hypot(from_middle, np.median(from_middle) + np.median(sizes))
    angles = sizes / distances
    # A large Gaussian must be placed finely too, or it would swap places in depth with its small neighbours.
    units = np.minimum(np.sqrt(angles * np.median(angles)), 2 * angles) * distances / _PLACES_PER_SIZE
    return gaussians.opacities * angles**2, units
