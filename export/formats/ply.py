"""The PLY layout that splat tools share. Its axes are ours."""

import codecs
import io
import warnings
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from ...capture.arrays import Floats
from ...capture.atomic import replacing
from ...capture.errors import UserError
from ...models import harmonics
from ...models.gaussians import Gaussians
from ..slices import assembled, slices
from . import compressed_ply
from .checks import check_count, drawable
from .reading import read_with

_MAX_HEADER_BYTES = 1 << 16
_TEXT = "ascii"
_BYTE_ORDERS = {_TEXT: "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {
    "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4",
    "int8": "i1", "uint8": "u1", "int16": "i2", "uint16": "u2", "int32": "i4", "uint32": "u4",
    "float": "f4", "double": "f8", "float32": "f4", "float64": "f8",
}  # fmt: skip
_HIGHER_COUNTS = [3 * (harmonics.coefficient_count(degree) - 1) for degree in range(harmonics.MAX_DEGREE + 1)]
_FOUR_BANDS = 72

_Layout: TypeAlias = dict[str, tuple[int, np.dtype[Any]]]  # each element's count and the type of its rows


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}_{index}" for index in range(count)]


def _property_names(higher: int) -> list[str]:
    colours = _numbered("f_dc", 3) + _numbered("f_rest", higher)
    return ["x", "y", "z", *colours, "opacity", *_numbered("scale", 3), *_numbered("rot", 4)]


def write_ply(gaussians: Gaussians, path: Path) -> None:
    gaussians = drawable(gaussians)
    properties = [f"property float {name}" for name in _property_names(_HIGHER_COUNTS[gaussians.degree])]
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(gaussians)}", *properties, "end_header\n"]
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write("\n".join(header).encode())
        for rows in slices(len(gaussians)):
            part = gaussians[rows]
            by_channel = [part.sh[:, 1:, channel] for channel in range(3)]
            columns = [part.means, part.sh[:, 0], *by_channel, part.opacity_logits, part.log_scales, part.quaternions]
            file.write(np.column_stack(columns).astype("<f4", copy=False).tobytes())


def read_ply(path: Path) -> Gaussians:
    return read_with(_parse, path)


@dataclass(frozen=True)
class _Element:
    """A table in a binary file, read when it is sliced."""

    file: BinaryIO
    start: int
    count: int
    row: np.dtype[Any]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        self.file.seek(self.start + rows.start * self.row.itemsize)
        return np.frombuffer(self.file.read((rows.stop - rows.start) * self.row.itemsize), self.row)


def _parse(file: BinaryIO) -> Gaussians:
    form, layout = _read_header(file)
    elements = _read_text(file, layout) if form == _TEXT else _find_elements(file, layout)
    vertices = elements["vertex"]
    if "chunk" not in elements:
        return assembled(len(vertices), lambda rows: _unpack(vertices[rows]))
    chunks, higher = elements["chunk"], elements.get("sh", vertices)
    if len(chunks) != compressed_ply.chunks_of(slice(0, len(vertices))).stop or len(higher) != len(vertices):
        raise UserError("it is damaged: the counts in its header disagree")

    def unpack(rows: slice) -> Gaussians:
        bounds = chunks[compressed_ply.chunks_of(rows)]
        return compressed_ply.unpack(bounds, vertices[rows], _higher_harmonics(higher[rows]))

    return assembled(len(vertices), unpack)


def _unpack(vertices: NDArray[Any]) -> Gaussians:
    return Gaussians(
        _columns(vertices, ["x", "y", "z"]),
        _columns(vertices, _numbered("scale", 3)),
        _columns(vertices, _numbered("rot", 4)),
        _columns(vertices, ["opacity"])[:, 0],
        np.concatenate([_columns(vertices, _numbered("f_dc", 3))[:, None], _higher_harmonics(vertices)], axis=1),
    )


def _columns(rows: NDArray[Any], names: list[str]) -> Floats:
    if missing := [name for name in names if name not in (rows.dtype.names or ())]:
        raise UserError(f"it holds no Gaussian splats: its vertices lack {missing[0]}")
    return structured_to_unstructured(rows[names], np.dtype(np.float32))


def _higher_harmonics(rows: NDArray[Any]) -> Floats:
    """(N, K, 3), without a fourth band. The file has all of red's first."""
    count = sum(name.startswith("f_rest_") for name in rows.dtype.names or ())
    if count not in (*_HIGHER_COUNTS, _FOUR_BANDS):
        raise UserError(f"its {count} f_rest properties are not whole bands of harmonics")
    if not count:
        return np.zeros((len(rows), 0, 3), np.float32)
    by_channel = _columns(rows, _numbered("f_rest", count)).reshape(len(rows), 3, count // 3)
    return by_channel.transpose(0, 2, 1)[:, : _HIGHER_COUNTS[-1] // 3]


def _read_text(file: BinaryIO, layout: _Layout) -> dict[str, NDArray[Any]]:
    lines, tables = filter(bytes.strip, file), {}
    for name, (count, row) in layout.items():
        try:
            with warnings.catch_warnings(action="ignore"):  # of an empty table, which the count below judges
                tables[name] = np.loadtxt(islice(lines, count), row, comments=None, ndmin=1)
        except ValueError as error:
            raise UserError(f"its {name} table is damaged: {str(error).partition(';')[0].rstrip('.')}") from None
        if len(tables[name]) != count:
            raise UserError(f"it is cut short: its header promises {count:,} rows, and {len(tables[name]):,} follow")
    if next(lines, None):
        raise UserError("it is damaged: it has more rows than its header promises")
    return tables


def _find_elements(file: BinaryIO, layout: _Layout) -> dict[str, _Element]:
    start = file.tell()
    held, promised = file.seek(0, io.SEEK_END) - start, sum(count * row.itemsize for count, row in layout.values())
    if held != promised:
        raise UserError(f"it is cut short or damaged: its header promises {promised:,} bytes, and {held:,} follow")
    elements = {}
    for name, (count, row) in layout.items():
        elements[name] = _Element(file, start, count, row)
        start += count * row.itemsize
    return elements


def _read_header(file: BinaryIO) -> tuple[str, _Layout]:
    """The name of the file's format, and its elements."""
    start = file.read(_MAX_HEADER_BYTES)
    if start.removeprefix(codecs.BOM_UTF8).split(maxsplit=1)[:1] != [b"ply"]:
        raise UserError("it is not a PLY file")
    file.seek(0)
    form = ""
    elements: list[tuple[str, int, list[tuple[str, str]]]] = []
    for line in io.BytesIO(start):
        file.seek(len(line), io.SEEK_CUR)
        match line.decode("utf-8-sig", "replace").split():
            case ["ply"] | ["comment" | "obj_info", *_] | []:
                pass
            case ["format", name, _] if name in _BYTE_ORDERS:
                form = name
            case ["element", name, count] if count.isdecimal() and len(count) < 20:
                check_count(int(count))
                elements.append((name, int(count), []))
            case ["property", "list", *_] if elements and not elements[-1][1]:
                pass  # MeshLab declares faces even where there are none
            case ["property", "list", *_]:
                raise UserError("it holds a mesh, not Gaussian splats")
            case ["property", kind, name] if form and elements and kind in _TYPES:
                elements[-1][2].append((name, _BYTE_ORDERS[form] + _TYPES[kind]))
            case ["end_header"]:
                rows = {name: (count, dict(fields)) for name, count, fields in elements if fields}
                if "vertex" not in rows:
                    raise UserError("it has no vertices")
                return form, {name: (count, np.dtype(list(fields.items()))) for name, (count, fields) in rows.items()}
            case _:
                break
    raise UserError("its header is cut short or damaged")
