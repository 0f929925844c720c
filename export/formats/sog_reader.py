"""Reads PlayCanvas's SOG, versions 2 and 3: a zip of meta.json and lossless WebP pictures. Its axes are ours."""

from pathlib import Path
from typing import Annotated

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field

from ...capture.arrays import Floats, Ints
from ...capture.errors import UserError
from ...capture.sources.files.archive import zip_entries
from ...capture.sources.files.entries import READING_ERRORS, Entry
from ...models import harmonics
from ...models.gaussians import Gaussians
from ..quantise import from_smallest_three, opacity_logits
from ..slices import assembled
from .checks import MAX_SPLATS, check_count
from .reading import parsed, read_with

_VERSIONS = (2, 3)
_MAX_META_BYTES = 1 << 22
_MAX_PIXELS = 2 * MAX_SPLATS
_OPAQUE_ROOT = 204  # version 3 stores the opacity's square root, and keeps the bytes above this for more than 1

_Triple = tuple[float, float, float]
_Codebook = Annotated[list[float | None], Field(max_length=256)]  # JSON writes an infinity as null


class _Version(BaseModel):
    version: int = 1


class _Pictures(BaseModel):
    files: Annotated[list[str], Field(min_length=1)]


class _Coded(_Pictures):
    codebook: _Codebook

    @property
    def values(self) -> Floats:
        """(256,), with NaN for codes that it lacks."""
        return np.array(self.codebook + [None] * (256 - len(self.codebook)), np.float32)


class _Means(BaseModel):
    files: tuple[str, str]  # the low bytes, and the high
    mins: _Triple
    maxs: _Triple


class _Palette(_Coded):
    files: Annotated[list[str], Field(min_length=2)]  # the entries, and each Gaussian's label
    bands: Annotated[int, Field(ge=0, le=harmonics.MAX_DEGREE)]


class _Meta(_Version):
    count: Annotated[int, Field(ge=0)]
    means: _Means
    scales: _Coded
    quats: _Pictures
    sh0: _Coded
    shN: _Palette | None = None


def read_sog(path: Path) -> Gaussians:
    return read_with(lambda _: _parse(path), path)


def _parse(path: Path) -> Gaussians:
    entries = {entry.name.name: entry for entry in zip_entries(path)}
    try:
        with _named(entries, "meta.json").open() as file:
            text = file.read(_MAX_META_BYTES)
        if (version := parsed(_Version, text).version) not in _VERSIONS:
            raise UserError(f"it is SOG version {version}, and versions 2 and 3 are read")
        return _unpack(parsed(_Meta, text), entries)
    except (*READING_ERRORS, Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise UserError("it is damaged") from None


def _unpack(meta: _Meta, entries: dict[str, Entry]) -> Gaussians:
    check_count(meta.count)
    names = *meta.means.files, meta.quats.files[0], meta.scales.files[0], meta.sh0.files[0]
    low, high, rotations, scales, colours = (_pixels(_named(entries, name), meta.count) for name in names)
    palette, labels = _palette(meta, entries)
    scale_values, colour_values = meta.scales.values, meta.sh0.values

    def part(rows: slice) -> Gaussians:
        shares = (low[rows, :3] + 256.0 * high[rows, :3]) / 65535
        logs = meta.means.mins + shares * np.subtract(meta.means.maxs, meta.means.mins)
        if meta.version == 2:
            quaternions = from_smallest_three(rotations[rows, 3] & 3, rotations[rows, :3] / 127.5 - 1)
            alphas = colours[rows, 3].astype(np.float64)
        else:
            quaternions = _from_exponential_map((rotations[rows, :3] - 128.0) / 127)
            alphas = 255 * (colours[rows, 3] / _OPAQUE_ROOT) ** 2
        sh = np.concatenate([colour_values[colours[rows, None, :3]], palette[labels[rows]]], axis=1)
        means = np.sign(logs) * np.expm1(np.abs(logs))
        return Gaussians(means, scale_values[scales[rows, :3]], quaternions, opacity_logits(alphas), sh)

    return assembled(meta.count, part)


def _palette(meta: _Meta, entries: dict[str, Entry]) -> tuple[Floats, Ints]:
    """Higher harmonics (P, K, 3), and which of them each Gaussian has."""
    if not meta.shN or not meta.shN.bands:
        return np.zeros((1, 0, 3), np.float32), np.zeros(meta.count, np.uint8)
    label_bytes = _pixels(_named(entries, meta.shN.files[1]), meta.count)[: meta.count, : meta.version]  # 2, or 3
    labels = label_bytes @ 256 ** np.arange(meta.version, dtype=np.int32)
    shape = int(labels.max(initial=0)) + 1, harmonics.coefficient_count(meta.shN.bands) - 1, 3
    codes = _pixels(_named(entries, meta.shN.files[0]), shape[0] * shape[1])[: shape[0] * shape[1], :3]
    return meta.shN.values[codes].reshape(shape), labels


def _from_exponential_map(vectors: Floats) -> Floats:
    """Quaternions (N, 4) from rotation vectors (N, 3) in half turns."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.hstack([np.cos(np.pi / 2 * lengths), vectors * np.pi / 2 * np.sinc(lengths / 2)])


def _named(entries: dict[str, Entry], name: str) -> Entry:
    if name not in entries:
        raise UserError(f"it is not a whole SOG file: it lacks {name!r}")
    return entries[name]


def _pixels(entry: Entry, at_least: int) -> Ints:
    """RGBA bytes (N, 4)."""
    with entry.open() as file, Image.open(file, formats=["WEBP", "PNG"]) as image:
        if not at_least <= image.width * image.height <= _MAX_PIXELS:
            raise UserError(f"it is damaged: {entry.name} is not the size that meta.json implies")
        return np.asarray(image.convert("RGBA")).reshape(-1, 4)
