"""Niantic's SPZ. We write version 3, which the most viewers take, and read 2 to 4."""

import gzip
import struct
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Protocol

import numpy as np
import zstandard

from ...capture.arrays import Floats, Ints
from ...capture.atomic import replacing
from ...capture.errors import UserError
from ...capture.geometry import Similarity
from ...models import harmonics
from ...models.gaussians import Gaussians
from ...models.morton import morton_order
from ..quantise import from_smallest_three, opacity_logits, smallest_three, to_bytes
from ..slices import assembled, slices
from .axes import RIGHT_UP_BACK, flipped
from .checks import check_count, drawable
from .reading import read_with

_MAGIC = b"NGSP"
_HEADER = struct.Struct("<4sIIBBBB")  # magic, version, count, degree, fractional bits, flags, streams (version 4)
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_MAX_DEGREE = 4
_HAS_EXTENSIONS, _MAX_EXTENSION_BLOCKS = 2, 64
_RECORD, _AXES_RECORD = struct.Struct("<II"), 0xADBE0003  # kind and size, before each extension
_AXES_BY_CODE = "LDB RDB LUB RUB LDF RDF LUF RUF LFD RFD LFU RFU LBD RBD LBU RBU".split()  # noqa: SIM905
_DIRECTIONS = {"R": (1, 0, 0), "L": (-1, 0, 0), "D": (0, 1, 0), "U": (0, -1, 0), "F": (0, 0, 1), "B": (0, 0, -1)}
_POSITION_LIMIT = 2**23 - 1
_USUAL_FRACTIONAL_BITS, _MAX_FRACTIONAL_BITS = 12, 23
_STEPS_PER_SIZE = 4  # positions are at least this much finer than the smaller Gaussians are long
_COLOUR_GAIN = 0.15
_SMALLEST_LOG_SCALE, _STEPS_PER_LOG_SCALE = -10, 16
_ROTATION_SHIFTS = np.array([20, 10, 0], np.uint32)
_ROTATION_MAGNITUDE, _ROTATION_SIGN = 511, 512
# Higher harmonics are rounded to multiples of this many bytes, to compress. The usual 16 costs a fit over 0.5 dB.
_SH_STEP = 5
_BLOCK_BYTES = 1 << 20


def write_spz(gaussians: Gaussians, path: Path) -> None:
    gaussians = drawable(gaussians)
    with replacing(path) as temporary:
        temporary.write_bytes(_encode(gaussians, _fractional_bits(gaussians)))


def spz_size(gaussians: Gaussians) -> int:
    """About how many bytes write_spz would write."""
    return len(_encode(gaussians, _USUAL_FRACTIONAL_BITS))


def read_spz(path: Path) -> Gaussians:
    return read_with(_parse, path)


def _encode(gaussians: Gaussians, bits: int) -> bytes:
    order = morton_order(gaussians.means)
    header = _HEADER.pack(_MAGIC, 3, len(gaussians), gaussians.degree, bits, 0, 0)
    with ThreadPoolExecutor() as pool:
        parts = pool.map(lambda rows: _pack(gaussians[order[rows]], bits), slices(len(order)))
        return _gzip([header, *(b"".join(attribute) for attribute in zip(*parts, strict=True))], pool)


def _fractional_bits(gaussians: Gaussians) -> int:
    """The usual number, unless the scene is too fine or too wide for it."""
    if not len(gaussians):
        return _USUAL_FRACTIONAL_BITS
    log_lengths = gaussians.log_scales.max(axis=1)
    small, largest, reach = np.quantile(log_lengths, 0.1), log_lengths.max(), float(np.abs(gaussians.means).max())
    if np.median(log_lengths) < _SMALLEST_LOG_SCALE or largest > _SMALLEST_LOG_SCALE + 256 / _STEPS_PER_LOG_SCALE:
        raise UserError("SPZ only holds Gaussians from 0.05 mm to 400 m in size: set the scale, crop, or export PLY")
    needed = int(np.clip(np.ceil(np.log2(_STEPS_PER_SIZE) - small / np.log(2)), 0, _MAX_FRACTIONAL_BITS))
    possible = int(np.floor(np.log2(_POSITION_LIMIT / max(reach, 1e-9))))
    if possible < min(needed, _USUAL_FRACTIONAL_BITS):
        raise UserError(f"the scene reaches {reach:.3g} from its origin, beyond SPZ's range: crop it, or export PLY")
    return min(max(needed, _USUAL_FRACTIONAL_BITS), possible)


def _pack(gaussians: Gaussians, bits: int) -> list[bytes]:
    gaussians = flipped(gaussians, RIGHT_UP_BACK)
    fixed = np.rint(gaussians.means * 2**bits).astype("<i4", order="C")
    largest, others = smallest_three(np.roll(gaussians.quaternions, -1, axis=1))
    parts = (np.rint(np.abs(others) * _ROTATION_MAGNITUDE) + (others < 0) * _ROTATION_SIGN).astype(np.uint32)
    rotations = largest << 30 | (parts << _ROTATION_SHIFTS).sum(axis=1, dtype=np.uint32)
    attributes = (
        fixed.view(np.uint8).reshape(-1, 4)[:, :3],
        to_bytes(255 * gaussians.opacities),
        to_bytes(255 * (_COLOUR_GAIN * gaussians.sh[:, 0].clip(-4, 4) + 0.5)),
        to_bytes(_STEPS_PER_LOG_SCALE * (gaussians.log_scales - _SMALLEST_LOG_SCALE)),
        rotations.astype("<u4"),
        to_bytes(np.rint(gaussians.sh[:, 1:].clip(-1, 1) * (128 / _SH_STEP)) * _SH_STEP + 128),
    )
    return [attribute.tobytes() for attribute in attributes]


def _gzip(sections: list[bytes], pool: ThreadPoolExecutor) -> bytes:
    """One gzip member, as some viewers read no more, from blocks that are deflated side by side."""

    def deflate(block: memoryview) -> bytes:
        # These bytes seldom repeat as strings: searching for matches takes many times longer, for a few per cent.
        packer = zlib.compressobj(wbits=-zlib.MAX_WBITS, strategy=zlib.Z_RLE)
        return packer.compress(block) + packer.flush(zlib.Z_SYNC_FLUSH)

    blocks = [memoryview(section)[block] for section in sections for block in slices(len(section), _BLOCK_BYTES)]
    checksum = 0
    for block in blocks:
        checksum = zlib.crc32(block, checksum)
    last_block = zlib.compress(b"", wbits=-zlib.MAX_WBITS)
    trailer = struct.pack("<II", checksum, sum(map(len, blocks)) % 2**32)
    return b"".join([_GZIP_HEADER, *pool.map(deflate, blocks), last_block, trailer])


class _Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def _take(stream: _Readable, size: int) -> bytes:
    """Exactly so many bytes. Memory grows with what arrives, not with what a header claims."""
    blocks = []
    while size:
        blocks.append(stream.read(min(size, _BLOCK_BYTES)))
        if not blocks[-1]:
            raise UserError("it is cut short: it holds less than its header promises")
        size -= len(blocks[-1])
    return b"".join(blocks)


def _parse(file: BinaryIO) -> Gaussians:
    zipped = file.read(2) == _GZIP_HEADER[:2]
    file.seek(0)
    stream: _Readable = gzip.GzipFile(fileobj=file) if zipped else file
    try:
        if stream.read(len(_MAGIC)) != _MAGIC:
            raise UserError("it is not an SPZ file")
        _, version, count, degree, bits, flags, streams = _HEADER.unpack(_MAGIC + _take(stream, _HEADER.size - 4))
        if version not in (2, 3, 4):
            raise UserError(f"it is SPZ version {version}, and only 2 to 4 are read")
        if degree > _MAX_DEGREE or bits > _MAX_FRACTIONAL_BITS + 1 or zipped == (version == 4):
            raise UserError("its header is damaged")
        check_count(count)
        widths = [9, 1, 3, 3, 3 if version == 2 else 4, 3 * (harmonics.coefficient_count(degree) - 1)]
        sizes = [count * width for width in widths]
        attributes, extensions = _read_zipped(stream, sizes) if zipped else _read_frames(file, sizes, streams)
    except (EOFError, gzip.BadGzipFile, zlib.error, zstandard.ZstdError):
        raise UserError("it is cut short or damaged") from None
    if extensions and not flags & _HAS_EXTENSIONS:
        raise UserError("it is damaged: it holds more than its header promises")
    tables = [np.frombuffer(data, "u1").reshape(count, width) for data, width in zip(attributes, widths, strict=True)]
    to_our_axes = _axes_change(extensions)
    return assembled(count, lambda rows: to_our_axes(_unpack([table[rows] for table in tables], bits)))


def _read_zipped(stream: _Readable, sizes: list[int]) -> tuple[list[bytes], bytes]:
    attributes = [_take(stream, size) for size in sizes]
    rest = iter(lambda: stream.read(_BLOCK_BYTES), b"")  # reaching the end checks the checksum
    return attributes, b"".join(islice(rest, _MAX_EXTENSION_BLOCKS))


def _read_frames(file: BinaryIO, sizes: list[int], streams: int) -> tuple[list[bytes], bytes]:
    """Version 4: the rest of the header, extensions, a table of sizes, and a zstd frame for each attribute."""
    (table_at,) = struct.unpack("<I12x", _take(file, 16))
    if table_at < file.tell():
        raise UserError("its header is damaged")
    extensions = _take(file, table_at - file.tell())
    table = list(struct.iter_unpack("<QQ", _take(file, 16 * streams)))
    if [size for _, size in table if size] != [size for size in sizes if size]:
        raise UserError("it is damaged: its count and its table of sizes disagree")
    frames = (_take(file, packed) for packed, size in table if size)
    unpacker = zstandard.ZstdDecompressor()
    return [_take(unpacker.stream_reader(next(frames)), size) if size else b"" for size in sizes], extensions


def _axes_change(extensions: bytes) -> Callable[[Gaussians], Gaussians]:
    """From the file's axes to ours. One extension record may name other axes than the usual."""
    code, at = 0, 0
    while at + _RECORD.size <= len(extensions):
        kind, size = _RECORD.unpack_from(extensions, at)
        at += _RECORD.size + size
        if kind == _AXES_RECORD:
            code = int.from_bytes(extensions[at - size : at][:4], "little")
    if at != len(extensions) or code > len(_AXES_BY_CODE):
        raise UserError("its extensions are damaged")
    if not code:
        return lambda stored: flipped(stored, RIGHT_UP_BACK)
    ours_from_stored = np.column_stack([_DIRECTIONS[letter] for letter in _AXES_BY_CODE[code - 1]])
    handedness = round(np.linalg.det(ours_from_stored))
    return lambda stored: flipped(stored, (handedness,) * 3).transformed(Similarity(handedness * ours_from_stored))


def _unpack(rows: Sequence[Ints], bits: int) -> Gaussians:
    positions, alphas, colours, scales, rotations, higher = rows
    count = len(positions)
    wide = np.zeros((count, 3, 4), np.uint8)
    wide[..., 1:] = positions.reshape(count, 3, 3)
    higher = higher[:, : 3 * (harmonics.coefficient_count(harmonics.MAX_DEGREE) - 1)]  # without a fourth band
    sh = np.concatenate([colours, higher], axis=1, dtype=np.float32).reshape(count, 1 + higher.shape[1] // 3, 3)
    sh[:, 0] = (sh[:, 0] / 255 - 0.5) / _COLOUR_GAIN
    sh[:, 1:] -= 128
    sh[:, 1:] /= 128
    return Gaussians(
        (wide.view("<i4")[..., 0] >> 8) / 2**bits,
        scales / _STEPS_PER_LOG_SCALE + _SMALLEST_LOG_SCALE,
        np.roll(_unpack_rotations(rotations), 1, axis=1),
        opacity_logits(alphas[:, 0]),
        sh,
    )


def _unpack_rotations(rotations: Ints) -> Floats:
    """xyzw, from three bytes (version 2) or four."""
    if rotations.shape[1] == 3:
        xyz = rotations / 127.5 - 1
        return np.column_stack([xyz, np.sqrt(np.maximum(1 - (xyz**2).sum(axis=1), 0))])
    packed = rotations.view("<u4")
    parts = packed >> _ROTATION_SHIFTS
    others = (parts & _ROTATION_MAGNITUDE) / np.where(parts & _ROTATION_SIGN, -1, 1) / _ROTATION_MAGNITUDE
    return from_smallest_three(packed[:, 0] >> 30, others)
