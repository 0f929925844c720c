"""PlayCanvas's SOG, version 2: a zip of lossless WebP pictures. Its axes are ours."""

import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor
from math import ceil, sqrt
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...capture.arrays import Floats, Ints, Picture
from ...capture.atomic import replacing
from ...capture.errors import UserError
from ...models.gaussians import Gaussians
from ...models.morton import morton_order
from ..quantise import smallest_three, to_bytes
from .checks import drawable, require_some
from .palette import codebook, palette

_POSITION_STEPS = 65535
_FIRST_ROTATION_TAG = 252
_PALETTE_COLUMNS = 64
_SPLATS_PER_ENTRY, _MIN_ENTRIES, _MAX_ENTRIES = 8, 1024, 65536
_LOG_SCALE_DEPTH = 8  # an axis this far below a Gaussian's longest is flat already
_COLOUR_LIMIT = 100.0


def write_sog(gaussians: Gaussians, path: Path) -> None:
    gaussians = require_some(drawable(gaussians))
    order = morton_order(gaussians.means)
    higher = gaussians.sh[order, 1:].reshape(len(order), -1)
    gaussians, degree = gaussians.with_degree(0)[order], gaussians.degree
    low, high, positions = _positions(gaussians)
    largest, others = smallest_three(gaussians.quaternions)
    flattest = gaussians.log_scales.max(axis=1, keepdims=True) - _LOG_SCALE_DEPTH
    scale_codes, scales = codebook(np.maximum(gaussians.log_scales, flattest))
    colour_codes, colours = codebook(gaussians.sh[:, 0].clip(-_COLOUR_LIMIT, _COLOUR_LIMIT))
    pictures = {
        "means_l.webp": _square(positions & 255),
        "means_u.webp": _square(positions >> 8),
        "quats.webp": _square(np.column_stack([to_bytes(127.5 * (others + 1)), largest + _FIRST_ROTATION_TAG])),
        "scales.webp": _square(scales),
        "sh0.webp": _square(np.column_stack([colours, to_bytes(255 * gaussians.opacities)])),
    }
    meta: dict[str, Any] = {
        "version": 2,
        "asset": {"generator": "walksplat"},
        "count": len(gaussians),
        "means": {"mins": low.tolist(), "maxs": high.tolist(), "files": ["means_l.webp", "means_u.webp"]},
        "scales": {"codebook": _short(scale_codes), "files": ["scales.webp"]},
        "quats": {"files": ["quats.webp"]},
        "sh0": {"codebook": _short(colour_codes), "files": ["sh0.webp"]},
    }
    if degree:
        size = min(max(len(gaussians) // _SPLATS_PER_ENTRY, _MIN_ENTRIES), _MAX_ENTRIES)
        higher.clip(-_COLOUR_LIMIT, _COLOUR_LIMIT, out=higher)
        entries, labels = palette(higher, np.sqrt(gaussians.prominence) + 1e-12, size)
        codes, indices = codebook(entries)
        shading = {
            "shN_centroids.webp": _wrapped(indices.reshape(-1, 3), _PALETTE_COLUMNS * higher.shape[1] // 3),
            "shN_labels.webp": _square(np.column_stack([labels & 255, labels >> 8, np.zeros_like(labels)])),
        }
        pictures |= shading
        meta["shN"] = {"count": len(entries), "bands": degree, "codebook": _short(codes), "files": [*shading]}
    with ThreadPoolExecutor() as pool, replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        files = dict(zip(pictures, pool.map(_webp, pictures.values()), strict=True))
        for name, content in (files | {"meta.json": json.dumps(meta, separators=(",", ":")).encode()}).items():
            archive.writestr(zipfile.ZipInfo(name), content)


def _positions(gaussians: Gaussians) -> tuple[Floats, Floats, Ints]:
    """The bounds of the positions' signed logarithms, and 16 bits (N, 3) between them."""
    logs = np.sign(gaussians.means) * np.log1p(np.abs(gaussians.means), dtype=np.float64)
    low, high = logs.min(axis=0), logs.max(axis=0)
    step = np.maximum(high - low, 1e-30) / _POSITION_STEPS
    true_steps = (step * (1 + np.abs(gaussians.means))).max(axis=1)
    if np.median(true_steps / gaussians.scales.max(axis=1)) > 2:
        raise UserError("the scene is too wide for SOG's 16-bit positions: crop it, or export SPZ or PLY")
    return low, high, np.rint((logs - low) / step).astype(np.uint16)


def _short(codes: Floats) -> list[float]:
    return [round(float(code), 6) for code in codes]


def _square(rows: Ints) -> Picture:
    return _wrapped(rows, 4 * ceil(sqrt(len(rows)) / 4))


def _wrapped(rows: Ints, width: int) -> Picture:
    """One pixel for each row of three or four bytes."""
    return np.pad(rows.astype(np.uint8), ((0, -len(rows) % width), (0, 0))).reshape(-1, width, rows.shape[1])


def _webp(picture: Picture) -> bytes:
    packed = io.BytesIO()
    # Without `exact`, the encoder forgets the colour of transparent pixels.
    Image.fromarray(picture).save(packed, "webp", lossless=True, exact=True, quality=25, method=2)
    return packed.getvalue()
