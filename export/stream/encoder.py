"""Turns a scene that keeps changing into updates that fit a bitrate."""

from dataclasses import dataclass

import numpy as np

from ...capture.arrays import Floats, Ints, Mask, Pose
from ...capture.camera import Camera
from ...capture.geometry import normalised
from ...models.gaussians import Gaussians
from .batch import MAX_BATCH, MAX_CHANGING, Batch, pack_batch
from .changes import SENT_COLUMNS, find_slots
from .codes import COLUMNS, LEVEL, Codes, Steps, quantise
from .priorities import Priorities, prioritise
from .snapshot import parts_by, snapshot_messages, spatial_order
from .wire import Kind, message, status_message, view_fields

DEFAULT_BITRATE = 2_000_000
PREVIEW_SPLATS = 300_000

_STEPS = Steps(log_scale=1 / 8, rotation=1 / 12, opacity_logit=1 / 4, colour=1 / 64, harmonics=1)
_NO_HARMONICS = np.zeros((0, 0), np.int8)

_STATUS_SHARE = 0.12  # of the bitrate, left for the status messages that others send, and for bursts
_PATH_SHARE = 0.05
_BURST_SECONDS = 0.7  # how much unspent budget is kept
_USUAL_BYTES = {False: 12.0, True: 6.0}  # for a splat in a batch, by whether the batch is relative
_LEAST_SAMPLE = 256  # splats in a batch whose size says something about the next one's
_LEAST_LOG_BYTES = 1 << 19  # of updates, before a snapshot sums them up for late joiners
_IN_VIEW_FIRST = 1e10


@dataclass(frozen=True)
class _EncodedPreview:
    ids: Ints
    gaussians: Gaussians
    slots: Ints  # -1 where viewers do not have it
    priorities: Priorities


class StreamEncoder:
    """Remembers what viewers hold. A Gaussian's id in the stream is its slot here, so those ids stay small."""

    def __init__(self, bitrate: float = DEFAULT_BITRATE, max_splats: int = PREVIEW_SPLATS) -> None:
        self._bytes_per_second = bitrate / 8 * (1 - _STATUS_SHARE)
        self._allowance = 0.0
        self._bytes_per_splat = dict(_USUAL_BYTES)
        self._time = self._path_due = -np.inf
        self._last_view_status = b""
        self._log_bytes = self._snapshot_bytes = self._slots_used = 0
        slots = min(max_splats, MAX_CHANGING)
        self._owners = np.full(slots, -1, np.int64)  # the previews' ids
        self._sent = np.zeros((slots, SENT_COLUMNS), np.float32)
        self._rows = np.zeros((slots, COLUMNS), np.int32)
        self._visibility = np.zeros(slots, np.float32)
        # Compiles the kernels now, and not when the first keyframe is waiting.
        self._look_at(self._owners[:0], Gaussians.empty(), Camera(1, 1, 1), np.eye(4)[None], np.eye(4))

    def update(
        self,
        ids: Ints,
        gaussians: Gaussians,
        camera: Camera,
        path: Floats,
        up: Floats,
        now: float,
        viewpoint: Pose | None = None,
    ) -> bytes:
        """Messages, perhaps none, for Broadcast.feed. `now` is in seconds; the viewpoint defaults to the path's end."""
        earned = self._bytes_per_second * (now - self._time)
        self._allowance, self._time = min(self._allowance + earned, self._bytes_per_second * _BURST_SECONDS), now
        if viewpoint is None:
            viewpoint = path[-1] if len(path) else np.eye(4)
        preview = self._look_at(ids, gaussians.with_degree(0), camera, path, viewpoint)
        priorities, known = preview.priorities, preview.slots >= 0

        world_moved = 2 * np.count_nonzero(priorities.astray) > np.count_nonzero(known)
        status = self._view_status(camera, path, up) if world_moved or now >= self._path_due else b""
        if world_moved:
            self._owners[:] = -1
            self._admit(preview, np.flatnonzero(priorities.wanted))
            return status + self._snapshot(repeats=False)

        staying = known & priorities.wanted & ~priorities.astray
        self._visibility[preview.slots[staying]] = priorities.visibility[staying]
        updates = self._remove_and_add(preview, staying) + self._change(preview, staying & priorities.changed)
        self._log_bytes += len(updates)
        summed_up = self._log_bytes > max(_LEAST_LOG_BYTES, self._snapshot_bytes)
        return status + updates + (self._snapshot(repeats=True) if summed_up else b"")

    def _look_at(
        self, ids: Ints, gaussians: Gaussians, camera: Camera, path: Floats, viewpoint: Pose
    ) -> _EncodedPreview:
        slots = find_slots(self._owners[: self._slots_used], np.ascontiguousarray(ids, np.int64))
        return _EncodedPreview(ids, gaussians, slots, prioritise(gaussians, slots, self._sent, camera, path, viewpoint))

    def _view_status(self, camera: Camera, path: Floats, up: Floats) -> bytes:
        """A longer path is sent less often."""
        status = status_message(**view_fields(camera, path, up))
        if status == self._last_view_status:
            return b""
        self._last_view_status = status
        self._allowance -= len(status)
        self._path_due = self._time + len(status) / (_PATH_SHARE * self._bytes_per_second)
        return status

    def _remove_and_add(self, preview: _EncodedPreview, staying: Mask) -> bytes:
        leaving = self._owners[: self._slots_used] >= 0
        leaving[preview.slots[staying]] = False
        removed = np.flatnonzero(leaving)
        self._owners[removed] = -1
        rows = np.flatnonzero(preview.priorities.wanted & ~staying)
        urgency = preview.priorities.urgency[rows] * np.where(preview.priorities.in_view[rows], _IN_VIEW_FIRST, 1)
        slots = self._admit(preview, self._affordable(rows, urgency, relative=False))
        removed = removed[self._owners[removed] < 0]  # setting a slot replaces what it held
        *earlier, last = np.array_split(removed, 1 + len(removed) // MAX_BATCH)
        batches = [*(self._batch(slots[:0], some) for some in earlier), self._batch(slots, last)]
        return b"".join(self._spend(batch) for batch in batches)

    def _change(self, preview: _EncodedPreview, changed: Mask) -> bytes:
        rows: Ints = np.flatnonzero(changed)
        rows = self._affordable(rows, preview.priorities.urgency[rows], relative=True)
        rows = rows[np.argsort(preview.slots[rows])]
        slots, units, gaussians = preview.slots[rows], preview.priorities.units[rows], preview.gaussians[rows]
        before = self._rows[slots]
        # A new level would change every number in the row, so the old one stays while it is near enough.
        units = np.where(np.abs(np.log2(units) - before[:, LEVEL]) < 1, np.exp2(before[:, LEVEL]), units)
        self._note(slots, gaussians, quantise(gaussians, units, _STEPS).rows)
        return self._spend(Batch(slots, Codes(self._rows[slots] - before, _STEPS, _NO_HARMONICS), relative=True))

    def _affordable(self, rows: Ints, urgency: Floats, relative: bool) -> Ints:
        room = int(np.clip(self._allowance / self._bytes_per_splat[relative], 0, MAX_BATCH))
        return rows if len(rows) <= room else np.sort(rows[np.argpartition(-urgency, room)[:room]])

    def _spend(self, batch: Batch) -> bytes:
        """What this one overspends, the next must do without."""
        if not len(batch.ids) and not len(batch.removed):
            return b""
        update = message(Kind.UPDATE, pack_batch(batch))
        self._allowance -= len(update)
        if len(batch.ids) >= max(_LEAST_SAMPLE, len(batch.removed)):
            self._bytes_per_splat[batch.relative] = max(len(update) / len(batch.ids), _USUAL_BYTES[batch.relative] / 2)
        return update

    def _admit(self, preview: _EncodedPreview, rows: Ints) -> Ints:
        """Gives these Gaussians the lowest free slots, in an order that packs well, and returns the slots."""
        codes = quantise(preview.gaussians[rows], preview.priorities.units[rows], _STEPS).rows
        order = spatial_order(codes)
        rows, slots = rows[order], np.flatnonzero(self._owners < 0)[: len(rows)]
        self._slots_used = max(self._slots_used, int(slots.max(initial=-1)) + 1)
        self._owners[slots], self._visibility[slots] = preview.ids[rows], preview.priorities.visibility[rows]
        self._note(slots, preview.gaussians[rows], codes[order])
        return slots

    def _note(self, slots: Ints, gaussians: Gaussians, codes: Ints) -> None:
        shape = gaussians.means, gaussians.log_scales, normalised(gaussians.quaternions)
        self._sent[slots] = np.column_stack([*shape, gaussians.opacities, gaussians.sh[:, 0]])
        self._rows[slots] = codes

    def _batch(self, slots: Ints, removed: Ints) -> Batch:
        return Batch(slots, Codes(self._rows[slots], _STEPS, _NO_HARMONICS), removed)

    def _snapshot(self, repeats: bool) -> bytes:
        held = np.flatnonzero(self._owners >= 0)
        parts = (held[part] for part in parts_by(self._visibility[held]))
        batches = [self._batch(slots[spatial_order(self._rows[slots])], held[:0]) for slots in parts]
        snapshot = snapshot_messages(batches, degree=0, repeats=repeats)
        self._log_bytes, self._snapshot_bytes = 0, len(snapshot)
        return snapshot
