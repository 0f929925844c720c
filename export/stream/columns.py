"""Columns of 32-bit integers, as byte planes in one zstd frame."""

from collections.abc import Sequence

import numpy as np
import zstandard

from ...capture.arrays import Ints
from .wire import damaged

_MAX_WIDTH = 4
# The planes are close to noise, so the gain is in the Huffman tables: short matches would only cost bits.
_PARAMETERS = zstandard.ZstdCompressionParameters.from_level(1, min_match=7, write_checksum=True)
_OWN_TABLE_BYTES = 256  # a shorter plane does not pay for a table of its own


def pack_columns(columns: Sequence[Ints]) -> bytes:
    planes = [_planes(column) for column in columns]
    size = sum(1 + plane.size for plane in planes)
    packer = zstandard.ZstdCompressor(compression_params=_PARAMETERS).compressobj(size)
    pieces = [packer.compress(bytes(len(column) for column in planes))]
    for plane in (plane for column in planes for plane in column):
        pieces.append(packer.compress(plane.tobytes()))
        if len(plane) >= _OWN_TABLE_BYTES:
            pieces.append(packer.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK))
    return b"".join([*pieces, packer.flush()])


def unpack_columns(frame: bytes, lengths: Sequence[int]) -> list[Ints]:
    try:
        if not 0 <= zstandard.frame_content_size(frame) <= len(lengths) + _MAX_WIDTH * sum(lengths):
            raise damaged("a message unpacks to more than its splats can fill")
        data = np.frombuffer(zstandard.ZstdDecompressor().decompress(frame), np.uint8)
    except zstandard.ZstdError:
        raise damaged("a message does not unpack") from None
    start = len(lengths)
    widths = data[:start].tolist()
    if len(widths) < start or max(widths) > _MAX_WIDTH or start + np.dot(widths, lengths) != len(data):
        raise damaged("a message's columns do not fill it")
    columns: list[Ints] = []
    for width, length in zip(widths, lengths, strict=True):
        folded = np.zeros(length, np.uint32)
        for byte in range(width):
            folded |= data[start : start + length].astype(np.uint32) << 8 * byte
            start += length
        columns.append((folded >> 1).astype(np.int32) ^ -(folded & 1).astype(np.int32))
    return columns


def _planes(column: Ints) -> Ints:
    """(width, N) bytes, least significant first, of the values folded as 0, -1, 1, -2, ..."""
    signed = np.ascontiguousarray(column, np.int32)
    folded = ((signed << 1) ^ (signed >> 31)).astype("<u4")
    width = (int(folded.max(initial=0)).bit_length() + 7) // 8
    return folded.view(np.uint8).reshape(-1, _MAX_WIDTH).T[:width]
