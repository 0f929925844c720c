"""The CPU back end: project, bin, rasterise, loss, backward pass, Adam."""

from dataclasses import dataclass
from math import prod
from typing import Any

import cv2
import numpy as np
from numba import get_num_threads
from numpy.typing import DTypeLike, NDArray

from ....capture.arrays import Floats, Ints, Picture, Pose
from ....capture.camera import Camera
from ....capture.geometry import invert
from ...gaussians import Gaussians
from ...harmonics import DC, MAX_DEGREE
from ..base import Render, Statistics, Step, View, ViewGradient
from . import adam, loss, rasterise, rasterise_backward
from . import layout as at
from .binning import bin_splats
from .lanes import WIDTH
from .projection import Lens, groups_in_view, project
from .store import Store

_CHUNKS_PER_THREAD = 4
_BUFFER_GROWTH = 1.3


@dataclass(frozen=True)
class _Drawing:
    """What a forward pass leaves for the backward one. Its arrays last until the next is drawn."""

    pose: Floats
    lens: Lens
    groups: Ints
    starts: Ints
    splats: Floats
    owners: Ints
    spans: Ints
    listed: Ints
    masks: Ints
    picture: Floats


class CpuBackend:
    def __init__(self) -> None:
        self._store = Store()
        self._views: dict[int, tuple[Picture, Floats | None]] = {}
        self._view_gradients: list[ViewGradient] = []
        self._buffers: dict[str, NDArray[Any]] = {}

    def __len__(self) -> int:
        return self._store.count

    def add_view(self, key: int, view: View) -> None:
        height, width, channels = view.photo.shape
        planes = at.aligned_zeros((channels, height, at.round_up(width, WIDTH)), np.uint8)
        planes[..., :width] = cv2.split(view.photo)
        self._views[key] = planes, view.inverse_depth

    def remove_view(self, key: int) -> None:
        del self._views[key]

    def step(self, step: Step) -> None:
        photo, prior = self._views[step.view]
        width, height, threads = step.camera.width, step.camera.height, get_num_threads()
        prior = prior if step.depth_weight else None
        # What lies behind so little light could get no gradient anyway.
        power = 0 if prior is None else -1
        drawn = self._draw(step.camera, step.world_from_camera, step.background, power, dark=rasterise.FAINT)
        gradient = self._buffer("gradient", (at.GRADIENT_PLANES, *drawn.picture.shape[1:]))
        gradient[:, height:] = gradient[:, :, photo.shape[2] :] = 0
        rings = self._buffer("rings", (threads, loss.RINGS, loss.RING_ROWS, photo.shape[2] + 2 * loss.MARGIN))
        rings[..., : loss.MARGIN] = rings[..., -loss.MARGIN :] = 0
        exposure = np.ascontiguousarray(step.exposure, np.float32)
        found = loss.compare(drawn.picture, photo, width, height, exposure, gradient, rings).sum(axis=0)
        if prior is not None:
            gradient[at.DEPTH_PLANE, :, width:] = 0
            stretched: Any = cv2.resize(prior.astype(np.float32, copy=False), (width, height))
            loss.compare_depth(drawn.picture, stretched, float(step.depth_weight), gradient)

        store = self._store
        pose_gradients = adam.adam_step(
            store.values,
            store.moments,
            store.statistics,
            store.spheres,
            drawn.groups,
            drawn.starts,
            drawn.owners,
            self._rasterise_backward(drawn, gradient),
            drawn.pose,
            drawn.lens,
            np.array([*vars(step.rates).values(), (step.max_colour - 0.5) / DC], np.float32),
            self._buffer("adam", (threads, *adam.SCRATCH_SHAPE)),
        )
        self._view_gradients.append(
            ViewGradient(step.view, float(found[2].sum()), pose_gradients.sum(axis=0), found[:2])
        )

    def take_view_gradients(self) -> list[ViewGradient]:
        taken, self._view_gradients = self._view_gradients, []
        return taken

    def take_statistics(self) -> Statistics:
        return Statistics(*self._store.take_statistics())

    def render(self, camera: Camera, world_from_camera: Pose) -> Render:
        planes = self._draw(camera, world_from_camera, depth_power=1).picture[:, : camera.height, : camera.width]
        alpha = planes[at.ALPHA_PLANE].copy()
        return Render(np.stack(list(planes[:3]), axis=-1), planes[at.DEPTH_PLANE] / np.maximum(alpha, 1e-10), alpha)

    def contributions(self, camera: Camera, world_from_camera: Pose) -> Floats:
        drawn = self._draw(camera, world_from_camera)
        gradient = self._buffer("gradient", (at.GRADIENT_PLANES, *drawn.picture.shape[1:]))
        gradient[:] = 0
        gradient[0, : camera.height, : camera.width] = 1 / (camera.width * camera.height)
        sums = self._rasterise_backward(drawn, gradient)
        rows = drawn.groups[drawn.owners // WIDTH] * WIDTH + drawn.owners % WIDTH
        shares = np.bincount(rows, sums[:, at.D_RED // WIDTH], len(self)).astype(np.float32)
        sums[:] = 0
        return shares

    def append(self, gaussians: Gaussians) -> None:
        self._store.append(gaussians)

    def duplicate(self, rows: Ints) -> None:
        self.append(self.snapshot(rows))

    def update(self, rows: Ints, gaussians: Gaussians) -> None:
        self._store.update(rows, gaussians)

    def keep(self, rows: Ints) -> None:
        self._store.keep(rows)

    def snapshot(self, rows: Ints | None = None, degree: int = MAX_DEGREE) -> Gaussians:
        return self._store.gaussians(rows, degree)

    def momentum(self) -> Gaussians:
        return self._store.first_moments()

    def _draw(
        self,
        camera: Camera,
        world_from_camera: Pose,
        background: tuple[float, float, float] = (0.0, 0.0, 0.0),
        depth_power: int = 0,
        dark: float = rasterise.DARK,
    ) -> _Drawing:
        threads = get_num_threads()
        pose = invert(world_from_camera).astype(np.float32)
        lens = Lens(float(camera.focal), int(camera.width), int(camera.height), depth_power, dark)
        groups = groups_in_view(self._store.spheres, pose, lens)
        splats = self._buffer("splats", (len(groups), WIDTH, WIDTH))
        boxes = self._buffer("boxes", (len(groups), at.SORT_DEPTH + 1, WIDTH))
        starts = project(threads, self._store.values, groups, pose, lens, splats, boxes)

        width, height = at.round_up(lens.width, at.TILE), at.round_up(lens.height, at.TILE)
        owners = self._buffer("owners", (starts[-1],), np.int32)
        entries, listed, masks = (
            self._buffer(name, (starts[-1],), np.int64) for name in ("entries", "listed", "masks")
        )
        ends = self._buffer("ends", (threads * _CHUNKS_PER_THREAD, width * height // at.TILE**2 + 1), np.int64)
        bin_splats(threads, boxes, starts, width // at.TILE, owners, entries, masks, ends)

        splats = splats.reshape(-1, WIDTH)
        picture = self._buffer("picture", (at.RENDER_PLANES, height, width))
        states = self._buffer("states", (threads, at.BLOCKS, rasterise.STATE_FIELDS, WIDTH))
        behind = np.array(background, np.float32)
        spans = rasterise.forward(splats, owners, entries, ends, listed, masks, lens, behind, picture, states)
        return _Drawing(pose, lens, groups, starts, splats, owners, spans, listed, masks, picture)

    def _rasterise_backward(self, drawn: _Drawing, gradient: Floats) -> Floats:
        """Each entry's sums. Whoever reads them clears them."""
        sums = self._buffer("sums", (len(drawn.owners), WIDTH))
        states = self._buffer("states", (get_num_threads(), at.BLOCKS, rasterise_backward.STATE_FIELDS, WIDTH))
        rasterise_backward.backward(
            drawn.splats, drawn.spans, drawn.listed, drawn.masks, drawn.lens, drawn.picture, gradient, sums, states
        )
        return sums

    def _buffer(self, name: str, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """Memory that is used again from step to step, since fresh pages cost as much as the work done in them."""
        size = prod(shape)
        if name not in self._buffers or len(self._buffers[name]) < size:
            self._buffers[name] = at.aligned_zeros((int(size * _BUFFER_GROWTH),), dtype)
        return self._buffers[name][:size].reshape(shape)
