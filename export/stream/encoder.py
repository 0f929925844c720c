"""Turns a scene that keeps changing into updates that fit a bitrate."""

from dataclasses import dataclass

import numpy as np

from ...capture.arrays import Floats, Ints, Mask, Pose
from ...capture.camera import Camera
from ...capture.geometry import invert, normalised
from ...models.gaussians import Gaussians
from .batch import MAX_BATCH, Batch, pack_batch
from .changes import SENT_COLUMNS, appraise, find_slots, nearest_distances
from .codes import COLUMNS, Codes, Steps, quantise
from .snapshot import parts_by, snapshot_messages, spatial_order
from .wire import Kind, message, status_message, view_fields

DEFAULT_BITRATE = 2_000_000
PREVIEW_SPLATS = 300_000

_STEPS = Steps(log_scale=1 / 8, rotation=1 / 24, opacity_logit=1 / 4, colour=1 / 64, harmonics=1)
_NO_HARMONICS = np.zeros((0, 0), np.int8)
_PLACES_PER_PIXEL = 3

_STATUS_SHARE = 0.05  # of the bitrate, left for the status messages that others send
_PATH_SHARE = 0.05
_BURST_SECONDS = 1.0  # how much unspent budget is kept, for the next keyframe's Gaussians
_FIRST_GUESS_BYTES = 14.0  # for one splat
_LEAST_SAMPLE = 256  # splats in an update whose size says something about the next one's
_LEAST_LOG_BYTES = 1 << 19  # of updates, before a snapshot sums them up for late joiners

_MAX_EYES = 12
_LEAST_ERROR = 2 / 255
_LEAST_OPACITY = 1 / 255
_ASTRAY_ANGLE = 0.05  # radians: a Gaussian that moved this far is better hidden than left where it was
_OUT_OF_VIEW_WEIGHT = 0.2
_MISSING_WEIGHT, _MISSING_IN_VIEW_WEIGHT = 1e10, 1e20  # so large that they rank in classes
_KEPT_WEIGHT = 2.0  # past the limit on splats, a newcomer must show this much more than the one it displaces


@dataclass(frozen=True)
class _Appraisal:
    """A preview, and for each of its Gaussians (N,), what `appraise` found."""

    ids: Ints
    gaussians: Gaussians
    slots: Ints
    units: Floats
    visibility: Floats
    urgency: Floats
    in_view: Mask
    wanted: Mask
    changed: Mask
    astray: Mask


class StreamEncoder:
    """Remembers what viewers hold. A Gaussian's id in the stream is its slot here, so those ids stay small."""

    def __init__(self, bitrate: float = DEFAULT_BITRATE, max_splats: int = PREVIEW_SPLATS) -> None:
        self._bytes_per_second = bitrate / 8 * (1 - _STATUS_SHARE)
        self._max_splats = max_splats
        self._allowance = 0.0
        self._bytes_per_splat = _FIRST_GUESS_BYTES
        self._time = self._path_due = -np.inf
        self._log_bytes = self._snapshot_bytes = self._slots_used = 0
        self._owners = np.full(max_splats, -1, np.int64)
        self._sent = np.zeros((max_splats, SENT_COLUMNS), np.float32)
        self._rows = np.zeros((max_splats, COLUMNS), np.int32)
        self._visibility = np.zeros(max_splats, np.float32)
        self._appraise(
            np.zeros(0, np.int64), Gaussians.empty(), Camera(1, 1, 1), np.eye(4)[None], np.eye(4)
        )  # compiles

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
        scene = self._appraise(ids, gaussians.with_degree(0), camera, path, viewpoint)
        world_moved = 2 * np.count_nonzero(scene.astray) > np.count_nonzero(scene.slots >= 0)

        status = b""
        if world_moved or now >= self._path_due:
            status = status_message(**view_fields(camera, path, up))
            self._allowance -= len(status)
            self._path_due = now + len(status) / (_PATH_SHARE * self._bytes_per_second)
        if world_moved:
            self._owners[:] = scene.slots[:] = -1
            self._store(scene, np.flatnonzero(scene.wanted))
            return status + self._snapshot(repeats=False)

        update = self._update(scene)
        self._allowance -= len(update)
        self._log_bytes += len(update)
        summed_up = self._log_bytes > max(_LEAST_LOG_BYTES, self._snapshot_bytes)
        return status + update + (self._snapshot(repeats=True) if summed_up else b"")

    def _appraise(self, ids: Ints, gaussians: Gaussians, camera: Camera, path: Floats, viewpoint: Pose) -> _Appraisal:
        slots = find_slots(self._owners[: self._slots_used], np.ascontiguousarray(ids, np.int64))
        eyes = np.vstack([path[:: 1 + len(path) // _MAX_EYES, :3, 3], viewpoint[:3, 3]]).astype(np.float32)
        frustum = (np.append(camera.focal / camera.centre, 1)[:, None] * invert(viewpoint)[:3]).astype(np.float32)
        opacities = gaussians.opacities
        arrays = gaussians.means, gaussians.log_scales, gaussians.quaternions, opacities, gaussians.sh[:, 0]
        means, log_scales, quaternions, opacities, colours = (np.ascontiguousarray(array) for array in arrays)
        distances = nearest_distances(means, eyes)
        angles, in_view, errors, shifts = appraise(
            means, log_scales, quaternions, opacities, colours, slots, self._sent, distances, frustum
        )
        areas = angles**2 + np.float32(0.3 / camera.focal**2)
        visibility = areas * opacities
        wanted = (opacities >= _LEAST_OPACITY) & ~np.isnan(errors)
        if np.count_nonzero(wanted) > self._max_splats:
            merit = np.where(wanted, visibility * np.where(slots >= 0, _KEPT_WEIGHT, 1), -1)
            wanted[np.argpartition(merit, -self._max_splats)[: -self._max_splats]] = False
        attention = _OUT_OF_VIEW_WEIGHT + (1 - _OUT_OF_VIEW_WEIGHT) * in_view
        return _Appraisal(
            ids,
            gaussians,
            slots,
            units=distances / np.float32(camera.focal * _PLACES_PER_PIXEL),
            visibility=visibility * attention,
            urgency=areas * errors**2 * attention,
            in_view=in_view > 0,
            wanted=wanted,
            changed=errors > _LEAST_ERROR,
            astray=shifts > np.maximum(_ASTRAY_ANGLE, 2 * angles),
        )

    def _update(self, scene: _Appraisal) -> bytes:
        staying = scene.wanted & (scene.slots >= 0) & ~scene.astray
        kept = np.zeros(self._slots_used, bool)
        kept[scene.slots[staying]] = True
        self._visibility[scene.slots[staying]] = scene.visibility[staying]
        removed = np.flatnonzero((self._owners[: self._slots_used] >= 0) & ~kept)
        self._owners[removed] = scene.slots[~staying] = -1

        rows = np.flatnonzero(scene.wanted & (scene.changed | ~staying))
        room = int(np.clip((self._allowance - len(removed)) / self._bytes_per_splat, 0, MAX_BATCH))
        if len(rows) > room:
            boost = np.where(staying[rows], 1, np.where(scene.in_view[rows], _MISSING_IN_VIEW_WEIGHT, _MISSING_WEIGHT))
            rows = np.sort(rows[np.argpartition(-scene.urgency[rows] * boost, room)[:room]])
        slots = self._store(scene, rows)
        removed = removed[self._owners[removed] < 0]  # setting a slot replaces what it held
        if not len(removed) and not len(slots):
            return b""
        *earlier, last = np.array_split(removed, 1 + len(removed) // MAX_BATCH)
        batches = [*(self._batch(slots[:0], some) for some in earlier), self._batch(slots, last)]
        update = b"".join(message(Kind.UPDATE, pack_batch(batch)) for batch in batches)
        if len(slots) >= max(_LEAST_SAMPLE, len(removed)):
            self._bytes_per_splat = len(update) / len(slots)
        return update

    def _store(self, scene: _Appraisal, rows: Ints) -> Ints:
        """Notes these Gaussians as sent, and returns their slots."""
        gaussians = scene.gaussians[rows]
        codes = quantise(gaussians, scene.units[rows], _STEPS).rows
        order = spatial_order(codes)
        slots = scene.slots[rows]
        fresh = order[slots[order] < 0]
        slots[fresh] = np.flatnonzero(self._owners < 0)[: len(fresh)]
        self._slots_used = max(self._slots_used, int(slots.max(initial=-1)) + 1)
        self._owners[slots], self._rows[slots], self._visibility[slots] = scene.ids[rows], codes, scene.visibility[rows]
        shape = gaussians.means, gaussians.log_scales, normalised(gaussians.quaternions)
        self._sent[slots] = np.column_stack([*shape, gaussians.opacities, gaussians.sh[:, 0]])
        return slots[order]

    def _batch(self, slots: Ints, removed: Ints) -> Batch:
        return Batch(slots, Codes(self._rows[slots], _STEPS, _NO_HARMONICS), removed)

    def _snapshot(self, repeats: bool) -> bytes:
        held = np.flatnonzero(self._owners >= 0)
        parts = (held[part] for part in parts_by(self._visibility[held]))
        batches = [self._batch(slots[spatial_order(self._rows[slots])], held[:0]) for slots in parts]
        snapshot = snapshot_messages(batches, degree=0, repeats=repeats)
        self._log_bytes, self._snapshot_bytes = 0, len(snapshot)
        return snapshot
