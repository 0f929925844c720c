"""Binary glTF: splats by KHR_gaussian_splatting, and meshes."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...capture.arrays import Floats
from ...capture.atomic import replacing
from ...capture.errors import UserError
from ...capture.geometry import normalised
from ...models.gaussians import Gaussians
from ..mesh.textured import TexturedMesh
from ..quantise import to_bytes
from .axes import LEFT_UP_FORWARD, flipped
from .checks import drawable, require_some

_SPLATS, _UNLIT = "KHR_gaussian_splatting", "KHR_materials_unlit"
_POINTS = 0
_VERTEX_DATA, _INDEX_DATA = 34962, 34963
_COMPONENT_TYPES = {"uint8": 5121, "uint16": 5123, "uint32": 5125, "float32": 5126}
_LINEAR, _LINEAR_MIPMAPS, _CLAMP = 9729, 9987, 33071
_MAX_BYTES = 2**32 - 1
_DISPLAY_GAMMA = 2.2


def write_glb(gaussians: Gaussians, path: Path) -> None:
    gaussians = flipped(require_some(drawable(gaussians)), LEFT_UP_FORWARD)
    # Viewers that lack the extension draw points in these colours.
    fallback = np.column_stack([gaussians.colours.clip(0, 1) ** _DISPLAY_GAMMA, gaussians.opacities])
    file = _Container()
    attributes = {
        "POSITION": file.positions(gaussians.means),
        "COLOR_0": file.accessor(to_bytes(255 * fallback), normalized=True),
        f"{_SPLATS}:ROTATION": file.accessor(normalised(np.roll(gaussians.quaternions, -1, axis=1))),
        f"{_SPLATS}:SCALE": file.accessor(gaussians.scales),
        f"{_SPLATS}:OPACITY": file.accessor(gaussians.opacities),
    }
    for band in range(gaussians.degree + 1):
        for index in range(2 * band + 1):
            attributes[f"{_SPLATS}:SH_DEGREE_{band}_COEF_{index}"] = file.accessor(gaussians.sh[:, band**2 + index])
    extension = {"kernel": "ellipse", "colorSpace": "srgb_rec709_display"}
    primitive = {"mode": _POINTS, "attributes": attributes, "extensions": {_SPLATS: extension}}
    file.write(path, primitive, extensionsUsed=[_SPLATS])


def write_mesh_glb(mesh: TexturedMesh, path: Path) -> None:
    file = _Container()
    attributes = {
        "POSITION": file.positions((mesh.vertices * LEFT_UP_FORWARD).astype(np.float32)),
        "NORMAL": file.accessor((mesh.normals * LEFT_UP_FORWARD).astype(np.float32)),
        "TEXCOORD_0": file.accessor(mesh.uvs.astype(np.float32)),
    }
    indices = mesh.faces.ravel().astype(np.uint16 if len(mesh.vertices) < 2**16 else np.uint32)
    material = {
        "pbrMetallicRoughness": {"baseColorTexture": {"index": 0}, "metallicFactor": 0},
        "doubleSided": not mesh.closed,
        "extensions": {_UNLIT: {}},  # the scene's light is in the texture already
    }
    file.write(
        path,
        {"attributes": attributes, "indices": file.accessor(indices, _INDEX_DATA), "material": 0},
        materials=[material],
        textures=[{"source": 0, "sampler": 0}],
        samplers=[{"magFilter": _LINEAR, "minFilter": _LINEAR_MIPMAPS, "wrapS": _CLAMP, "wrapT": _CLAMP}],
        images=[{"mimeType": "image/jpeg", "bufferView": file.view(np.frombuffer(mesh.jpeg, np.uint8))}],
        extensionsUsed=[_UNLIT],
    )


class _Container:
    """Collects arrays, and writes them with the description of one primitive."""

    def __init__(self) -> None:
        self._arrays: list[NDArray[Any]] = []
        self._views: list[dict[str, int]] = []
        self._accessors: list[dict[str, object]] = []
        self._size = 0

    def view(self, array: NDArray[Any], **properties: int) -> int:
        self._arrays.append(array)
        self._views.append({"buffer": 0, "byteOffset": self._size, "byteLength": array.nbytes, **properties})
        self._size += array.nbytes + -array.nbytes % 4
        return len(self._views) - 1

    def accessor(self, array: NDArray[Any], target: int = _VERTEX_DATA, **properties: object) -> int:
        self._accessors.append(
            {
                "bufferView": self.view(array, target=target),
                "componentType": _COMPONENT_TYPES[array.dtype.name],
                "count": len(array),
                "type": "SCALAR" if array.ndim == 1 else f"VEC{array.shape[1]}",
                **properties,
            }
        )
        return len(self._accessors) - 1

    def positions(self, points: Floats) -> int:
        return self.accessor(points, min=points.min(axis=0).tolist(), max=points.max(axis=0).tolist())

    def write(self, path: Path, primitive: dict[str, Any], **sections: object) -> None:
        description = {
            "asset": {"version": "2.0", "generator": "walksplat"},
            "scene": 0,
            "scenes": [{"nodes": [0]}],
            "nodes": [{"mesh": 0}],
            "meshes": [{"primitives": [primitive]}],
            "buffers": [{"byteLength": self._size}],
            "bufferViews": self._views,
            "accessors": self._accessors,
            **sections,
        }
        text = json.dumps(description, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 4)
        chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", self._size % 2**32, b"BIN")
        size = 12 + len(chunks) + self._size
        if size > _MAX_BYTES:
            raise UserError("a GLB file cannot exceed 4 GB: set a budget, or export SPZ")
        with replacing(path) as temporary, temporary.open("wb") as file:
            file.write(struct.pack("<4sII", b"glTF", 2, size) + chunks)
            for array in self._arrays:
                file.write(np.ascontiguousarray(array).data)
                file.write(bytes(-array.nbytes % 4))
