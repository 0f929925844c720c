"""Reads the splats in a binary glTF (KHR_gaussian_splatting), each primitive where its nodes put it."""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt
from pydantic.alias_generators import to_camel
from scipy.spatial.transform import Rotation
from scipy.special import logit

from ...capture.arrays import Floats
from ...capture.errors import UserError
from ...capture.geometry import Similarity, make_pose
from ...models import harmonics
from ...models.gaussians import Gaussians
from ..slices import assembled
from .axes import LEFT_UP_FORWARD, flipped
from .checks import check_count
from .reading import parsed, read_with

_SPLATS = "KHR_gaussian_splatting"
_UNDERSTOOD = {_SPLATS, "KHR_mesh_quantization", "KHR_materials_unlit"}
_HEADER, _CHUNK_HEADER_BYTES = struct.Struct("<4sIII4s"), 8
_MAX_DESCRIPTION_BYTES = 1 << 26
_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC3": 3, "VEC4": 4}
_EVEN = 1e-3  # how far a node's transform may be from a similarity


class _Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, allow_inf_nan=False)


class _View(_Part):
    buffer: NonNegativeInt
    byte_offset: NonNegativeInt = 0
    byte_length: NonNegativeInt
    byte_stride: Annotated[int, Field(ge=4, le=252)] | None = None


class _Accessor(_Part):
    buffer_view: NonNegativeInt | None = None
    byte_offset: NonNegativeInt = 0
    component_type: Literal[5120, 5121, 5122, 5123, 5125, 5126]
    normalized: bool = False
    count: NonNegativeInt
    type: str
    sparse: Any = None


class _Splatting(_Part):
    color_space: str = "srgb_rec709_display"


class _Extensions(_Part):
    splatting: Annotated[_Splatting | None, Field(alias=_SPLATS)] = None


class _Primitive(_Part):
    attributes: dict[str, NonNegativeInt]
    extensions: _Extensions = _Extensions()


class _Mesh(_Part):
    primitives: list[_Primitive]


class _Node(_Part):
    mesh: NonNegativeInt | None = None
    children: list[NonNegativeInt] = []
    matrix: Annotated[list[float], Field(min_length=16, max_length=16)] | None = None
    translation: tuple[float, float, float] = (0, 0, 0)
    rotation: tuple[float, float, float, float] = (0, 0, 0, 1)
    scale: tuple[float, float, float] = (1, 1, 1)

    @property
    def parent_from_node(self) -> Floats:
        if self.matrix:
            return np.reshape(self.matrix, (4, 4)).T
        return make_pose(Rotation.from_quat(self.rotation).as_matrix() * self.scale, np.array(self.translation))


class _Scene(_Part):
    nodes: list[NonNegativeInt] = []


class _Description(_Part):
    extensions_required: list[str] = []
    scene: NonNegativeInt = 0
    scenes: list[_Scene] = [_Scene()]
    nodes: list[_Node] = []
    meshes: list[_Mesh] = []
    accessors: list[_Accessor] = []
    buffer_views: list[_View] = []


def read_glb(path: Path) -> Gaussians:
    return read_with(_parse, path)


def _parse(file: BinaryIO) -> Gaussians:
    container = _Container.of(file)
    if unknown := set(container.description.extensions_required) - _UNDERSTOOD:
        raise UserError(f"it needs the extension {min(unknown)!r}. Save it without compression")
    try:
        placed, count = [], 0
        for primitive, world_from_node in _splat_primitives(container.description):
            check_count(count := count + max(1, container.count(primitive)))
            placed.append((primitive, _similarity(world_from_node)))
        parts = [_gaussians(container, primitive, similarity) for primitive, similarity in placed]
    except (IndexError, ValueError):
        raise UserError("it is damaged: its description does not match its content") from None
    if not parts:
        raise UserError(f"it holds no Gaussian splats: no mesh in its scene has {_SPLATS}")
    return parts[0] if len(parts) == 1 else Gaussians.concatenate(parts)


def _splat_primitives(description: _Description) -> Iterator[tuple[_Primitive, Floats]]:
    waiting: list[tuple[int, Floats]] = [(root, np.eye(4)) for root in description.scenes[description.scene].nodes]
    seen = set()
    for number, world_from_parent in waiting:
        if number in seen:
            raise UserError("it is damaged: its nodes do not form a tree")
        seen.add(number)
        node = description.nodes[number]
        world_from_node = world_from_parent @ node.parent_from_node
        waiting += [(child, world_from_node) for child in node.children]
        primitives = [] if node.mesh is None else description.meshes[node.mesh].primitives
        yield from ((primitive, world_from_node) for primitive in primitives if primitive.extensions.splatting)


def _similarity(matrix: Floats) -> Similarity:
    scale = float(np.cbrt(np.linalg.det(matrix[:3, :3])))
    rotation = matrix[:3, :3] / scale
    if not (scale > 0 and np.allclose(rotation @ rotation.T, np.eye(3), atol=_EVEN)):
        raise UserError("a node mirrors or stretches its splats. Apply that transform before saving")
    return Similarity(rotation, matrix[:3, 3], scale)


@dataclass(frozen=True)
class _Container:
    file: BinaryIO
    description: _Description
    start: int  # of its binary chunk's content
    size: int

    @classmethod
    def of(cls, file: BinaryIO) -> "_Container":
        magic, version, size, text_size, kind = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size))
        if (magic, version, kind) != (b"glTF", 2, b"JSON"):
            raise UserError("it is not a binary glTF 2 file")
        text = file.read(min(text_size, size, _MAX_DESCRIPTION_BYTES))
        if (held := file.seek(0, io.SEEK_END)) != size:
            raise UserError(f"it is cut short or damaged: its header promises {size:,} bytes, and it has {held:,}")
        return cls(file, parsed(_Description, text), _HEADER.size + text_size + _CHUNK_HEADER_BYTES, size)

    def count(self, primitive: _Primitive) -> int:
        return self._accessor(primitive, "POSITION").count

    def rows(self, primitive: _Primitive, name: str, width: int, rows: slice) -> Floats:
        """Some rows of an attribute. All of it must lie in the file, so even asking for none checks its count."""
        accessor = self._accessor(primitive, name)
        if accessor.buffer_view is None or accessor.sparse:
            raise UserError(f"its {name} is compressed or sparse. Save it without compression")
        view, kind = self.description.buffer_views[accessor.buffer_view], np.dtype(_TYPES[accessor.component_type])
        stride = view.byte_stride or width * kind.itemsize
        end = accessor.byte_offset + (accessor.count - 1) * stride + width * kind.itemsize
        is_inside = not view.buffer and end <= view.byte_length <= self.size - self.start - view.byte_offset
        if not is_inside or _WIDTHS.get(accessor.type) != width or accessor.count != self.count(primitive):
            raise UserError(f"it is damaged, or refers to another file: its {name} does not fit its content")
        self.file.seek(self.start + view.byte_offset + accessor.byte_offset + rows.start * stride)
        count = rows.stop - rows.start
        packed = self.file.read(count * stride).ljust(stride)
        values = np.ndarray((count, width), kind, packed, strides=(stride, kind.itemsize)).astype(np.float32)
        return np.maximum(values / np.iinfo(kind).max, -1) if accessor.normalized and kind.kind != "f" else values

    def _accessor(self, primitive: _Primitive, name: str) -> _Accessor:
        if name not in primitive.attributes:
            raise UserError(f"it is damaged, or follows an early draft of {_SPLATS}: it lacks {name}")
        return self.description.accessors[primitive.attributes[name]]


def _gaussians(container: _Container, primitive: _Primitive, similarity: Similarity) -> Gaussians:
    if primitive.extensions.splatting and primitive.extensions.splatting.color_space.startswith("lin"):
        raise UserError("its splats blend in linear light, and only those fitted to sRGB pictures are read")
    bands = range(harmonics.MAX_DEGREE + 1)
    degree = max(band for band in bands if not band or f"{_SPLATS}:SH_DEGREE_{band}_COEF_0" in primitive.attributes)
    coefficients = [f"SH_DEGREE_{band}_COEF_{index}" for band in range(degree + 1) for index in range(2 * band + 1)]

    def part(rows: slice) -> Gaussians:
        def attribute(name: str, width: int) -> Floats:
            return container.rows(primitive, f"{_SPLATS}:{name}", width, rows)

        if ((scales := attribute("SCALE", 3)) < 0).any():
            raise UserError(f"it is damaged, or follows an early draft of {_SPLATS}: it has negative scales")
        stored = Gaussians(
            container.rows(primitive, "POSITION", 3, rows),
            np.log(scales),
            np.roll(attribute("ROTATION", 4), 1, axis=1),
            logit(attribute("OPACITY", 1)[:, 0].clip(0, 1)),
            np.stack([attribute(name, 3) for name in coefficients], axis=1),
        )
        return flipped(stored.transformed(similarity), LEFT_UP_FORWARD)

    return assembled(container.count(primitive), part)
