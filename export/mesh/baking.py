"""Paints an atlas from renders of the splats, which agree in exposure where the photos do not."""

import cv2
import numpy as np
from numba import njit, prange
from scipy.ndimage import distance_transform_edt

from ...capture.arrays import Floats, Ints, Mask, Picture
from ...capture.geometry import invert, normalised
from ...models.gaussians import Gaussians
from ..quantise import to_bytes
from ..viewpoints import Viewpoints
from .texture_atlas import TextureAtlas

_BLEED = 2.0  # texels beyond each face that are painted as if it went on
_DEPTH_TOLERANCE = 0.02  # of the depth: a view that shows something this far off counts much less
_MIN_ALPHA = 0.1


def bake(
    atlas: TextureAtlas,
    vertices: Floats,
    normals: Floats,
    gaussians: Gaussians,
    viewpoints: Viewpoints,
    weights: Floats,
) -> Picture:
    """`vertices` and `normals` are those of the atlas's copies. Each view has a weight."""
    surface = np.zeros((atlas.side, atlas.side, 6), np.float32)
    outside = np.full((atlas.side, atlas.side), _BLEED, np.float32)
    _rasterise(surface, outside, atlas.texels, atlas.faces, np.hstack([vertices, normals]))
    used = outside < _BLEED
    samples = surface[used]
    samples[:, 3:] = normalised(samples[:, 3:])
    sums = np.zeros((len(samples), 4), np.float32)
    for pose, weight, render in zip(viewpoints.poses, weights, viewpoints.renders(gaussians), strict=True):
        picture = np.dstack([render.colour, render.alpha, render.depth]).astype(np.float32, copy=False)
        _gather(sums, samples, invert(pose), viewpoints.camera.focal, picture, float(weight))
    texture, painted = np.zeros((atlas.side, atlas.side, 3), np.uint8), used.copy()
    texture[used], painted[used] = to_bytes(255 * (sums[:, :3] / np.maximum(sums[:, 3:], 1e-37))), sums[:, 3] > 1e-37
    return _filled(texture, painted)


def _filled(texture: Picture, painted: Mask) -> Picture:
    """Spreads colour into the gaps, so that smaller mipmaps do not darken, and smoothly, so that it compresses."""
    nearest = distance_transform_edt(~painted, return_distances=False, return_indices=True)
    return np.where(painted[..., None], texture, cv2.blur(texture[tuple(nearest)], (9, 9)))


@njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _rasterise(surface: Floats, outside: Floats, texels: Floats, faces: Ints, values: Floats) -> None:
    """Gives each texel the values of the face that it is least outside of."""
    for a, b, c in faces:
        ax, ay, bx, by, cx, cy = texels[a, 0], texels[a, 1], texels[b, 0], texels[b, 1], texels[c, 0], texels[c, 1]
        area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
        if abs(area) < 1e-9:
            continue
        height_a, height_b = abs(area) / np.hypot(bx - cx, by - cy), abs(area) / np.hypot(ax - cx, ay - cy)
        height_c = abs(area) / np.hypot(ax - bx, ay - by)
        for row in range(max(int(min(ay, by, cy) - _BLEED), 0), min(int(max(ay, by, cy) + _BLEED) + 1, len(outside))):
            for col in range(
                max(int(min(ax, bx, cx) - _BLEED), 0), min(int(max(ax, bx, cx) + _BLEED) + 1, len(outside))
            ):
                x, y = col + 0.5 - ax, row + 0.5 - ay
                share_b, share_c = (x * (cy - ay) - (cx - ax) * y) / area, ((bx - ax) * y - x * (by - ay)) / area
                share_a = 1 - share_b - share_c
                beyond = -min(share_a * height_a, share_b * height_b, share_c * height_c)
                if beyond < outside[row, col]:
                    outside[row, col] = beyond
                    for k in range(values.shape[1]):
                        surface[row, col, k] = share_a * values[a, k] + share_b * values[b, k] + share_c * values[c, k]


@njit(cache=True, nogil=True, parallel=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _gather(sums: Floats, samples: Floats, m: Floats, focal: float, picture: Floats, view_weight: float) -> None:
    """Adds one view's colours and weights. The closest, squarest views count by far the most, to stay sharp."""
    height, width, _ = picture.shape
    for i in prange(len(samples)):
        px, py, pz, nx, ny, nz = (
            samples[i, 0],
            samples[i, 1],
            samples[i, 2],
            samples[i, 3],
            samples[i, 4],
            samples[i, 5],
        )
        x = m[0, 0] * px + m[0, 1] * py + m[0, 2] * pz + m[0, 3]
        y = m[1, 0] * px + m[1, 1] * py + m[1, 2] * pz + m[1, 3]
        z = m[2, 0] * px + m[2, 1] * py + m[2, 2] * pz + m[2, 3]
        u, v = x * (focal / z) + (width - 1) / 2, y * (focal / z) + (height - 1) / 2
        if not (z > 0 and 0 <= u < width - 1 and 0 <= v < height - 1):
            continue
        col, row = int(u), int(v)
        if picture[row, col, 3] < _MIN_ALPHA:
            continue
        towards = 0.0
        for axis, part in enumerate((x, y, z)):
            towards -= part * (m[axis, 0] * nx + m[axis, 1] * ny + m[axis, 2] * nz)
        facing = max(towards / np.sqrt(x * x + y * y + z * z), 0.1)
        miss = (picture[row, col, 4] - z) / (_DEPTH_TOLERANCE * z)
        inset = min(1.0, 10 * min(u, v, width - u, height - v) / min(width, height))  # no seam at a picture's edge
        weight = view_weight * inset * (facing / z / (1 + miss * miss)) ** 4
        right, down = u - col, v - row
        for k in range(4):
            upper = picture[row, col, k] * (1 - right) + picture[row, col + 1, k] * right
            lower = picture[row + 1, col, k] * (1 - right) + picture[row + 1, col + 1, k] * right
            sums[i, k] += weight * (upper * (1 - down) + lower * down)
