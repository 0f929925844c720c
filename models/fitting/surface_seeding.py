"""Flat Gaussians on the surfaces that multi-view stereo found, densest where the pictures have detail.

Every map offers its cells. Systematic sampling along a Morton curve picks among them, which spreads the picks evenly.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ...capture.arrays import Floats, Ints
from .. import harmonics
from ..backends.base import Backend
from ..depth.depth_map import DepthMap
from ..gaussians import Gaussians
from ..morton import MORTON_BITS, morton_codes

_SIZES = 0.5, 0.8  # of a seed, over the distance to its neighbours: on detail, and on a plain surface
_OPACITY_LOGITS = -0.5, 2.0
_THICKNESS, _WIDTHS = 0.25, (0.2, 6.0)  # over its size; the least and greatest size, in cells
_TEXTURE_POWER, _VIEWS_POWER = 0.45, 0.5
_OFFERED = 6  # cells for each seed, at most
_COVERED, _SAME_DEPTH = 0.9, 0.05
_NOISE, _PLAIN = 4.0, 16.0  # variances of grey levels
_CELL = np.dtype(
    [
        ("owner", np.int32),
        ("point", np.float32, 3),
        ("normal", np.float32, 3),
        ("colour", np.uint8, 3),
        ("width", np.float32),  # in the world
        ("texture", np.float32),
        ("stands_for", np.float32),  # cells of its map
    ]
)


def uncovered(backend: Backend, depth: DepthMap) -> DepthMap:
    """The map, with no confidence where the scene has that surface already."""
    if not len(backend):
        return depth
    render = backend.render(depth.camera, depth.world_from_camera)
    covered = (render.alpha > _COVERED) & (np.abs(render.depth * depth.planes[..., 0] - 1) < _SAME_DEPTH)
    return replace(depth, confidence=depth.confidence * ~covered)


def surface_seeds(maps: Mapping[int, DepthMap], count: int) -> tuple[Gaussians, Ints]:
    """At most `count` Gaussians, and the key of the map that each came from."""
    cells = np.concatenate([_offered(key, depth, 1 + _OFFERED * count // len(maps)) for key, depth in maps.items()])
    if min(len(cells), count) < 2:
        return Gaussians.empty(), np.zeros(0, int)
    cells = _sampled(cells, count)
    distances = KDTree(cells["point"]).query(cells["point"], [2, 3, 4, 5], workers=-1)[0]
    plain = 1 / (1 + ((cells["texture"] + _NOISE) / _PLAIN) ** 2)
    # Detail starts small and faint, and sharpens sooner. Plain surfaces start solid: the fit would leave them gauzy.
    sizes = np.interp(plain, [0, 1], _SIZES) * np.sqrt(np.mean(distances**2, axis=1))
    sizes = sizes.clip(*np.outer(_WIDTHS, cells["width"]))
    x, y, z = cells["normal"].T * np.where(cells["normal"][:, 2] < 0, -1, 1)
    gaussians = Gaussians(
        means=cells["point"],
        log_scales=np.log(sizes[:, None] * [1, 1, _THICKNESS]),
        quaternions=(np.array([1 + z, -y, x, 0 * z]) / np.sqrt(2 + 2 * z)).T,
        opacity_logits=np.interp(plain, [0, 1], _OPACITY_LOGITS),
        sh=(cells["colour"][:, None] / 255 - 0.5) / harmonics.DC,
    )
    return gaussians, cells["owner"]


def _offered(key: int, depth: DepthMap, most: int) -> NDArray[np.void]:
    known = np.argwhere(depth.confidence > 0)
    chosen = tuple(np.random.default_rng(key).permutation(known)[:most].T) if len(known) > most else tuple(known.T)
    cells = np.empty(len(chosen[0]), _CELL)
    cells["owner"], cells["stands_for"] = key, len(known) / max(1, len(cells))
    cells["point"], cells["normal"] = depth.points()[chosen], depth.normals()[chosen]
    cells["colour"], cells["texture"] = depth.photo[chosen][:, :3], depth.texture[chosen]
    cells["width"] = 1 / (depth.planes[chosen][:, 0] * depth.camera.focal)
    return cells


def _sampled(cells: NDArray[np.void], count: int) -> NDArray[np.void]:
    """A surface gets more for having detail, and for being in many views, but less than in proportion to either."""
    offsets = cells["point"] - cells["point"].min(axis=0).astype(np.float64)
    unit = offsets.max() / (2**MORTON_BITS - 1) + 1e-12
    codes = morton_codes((offsets / unit).astype(np.int32))
    order = np.argsort(codes)
    cells, codes = cells[order], codes[order]
    # The views of a cell are counted in an octree node about four cells wide, which is a run of the codes.
    levels = np.log2(4 * cells["width"] / unit).round().clip(0, MORTON_BITS - 1)
    within = (np.uint64(1) << (3 * levels).astype(np.uint64)) - np.uint64(1)
    before: Floats = np.r_[0, np.cumsum(cells["stands_for"], dtype=np.float64)]
    crowd = before[np.searchsorted(codes, codes | within, "right")] - before[np.searchsorted(codes, codes & ~within)]
    views = np.maximum(crowd * (cells["width"] / unit / 2**levels) ** 2, 1)
    shares = np.cumsum((cells["texture"] + _NOISE) ** _TEXTURE_POWER * cells["stands_for"] / views**_VIEWS_POWER)
    picks: Ints = np.unique(np.searchsorted(shares, (np.arange(count) + 0.5) * shares[-1] / count))
    return cells[picks]
