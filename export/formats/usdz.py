"""USDZ: splats as a ParticleField3DGaussianSplat, and meshes for AR Quick Look."""

import shutil
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from pxr import Sdf, Tf, Usd, UsdGeom, UsdShade, UsdVol, Vt

from ...capture.arrays import Floats
from ...capture.atomic import replacing
from ...capture.errors import UserError
from ...capture.geometry import normalised
from ...models.gaussians import Gaussians
from ..mesh.textured import TexturedMesh
from .axes import RIGHT_UP_BACK, flipped
from .checks import drawable, require_some

_LAYER, _TEXTURE = "scene.usdc", "texture.jpg"
_EXTENT_SIGMAS = 3
_ALIGNMENT = 64  # of each file in the archive, so that readers can map it
_PADDING, _PADDING_KIND = struct.Struct("<HH"), 0x1986  # a zip extra field: kind and size
_ENTRY_HEADER_BYTES = 30
_MAX_BYTES = 2_000_000_000  # from 2 GiB on, the archive would be Zip64, which USD does not read


def write_usdz(gaussians: Gaussians, path: Path) -> None:
    gaussians = require_some(drawable(gaussians))
    if sum(array.nbytes for array in vars(gaussians).values()) > _MAX_BYTES:
        raise UserError("a USDZ file cannot exceed 2 GB: set a budget, or export SPZ")
    with _package(path, {}) as stage:
        _add_splats(stage, flipped(gaussians, RIGHT_UP_BACK))


def _add_splats(stage: Any, gaussians: Gaussians) -> None:
    field = UsdVol.ParticleField3DGaussianSplat.Define(stage, "/Scan/Splats")
    field.CreatePositionsAttr(_vectors(gaussians.means))
    field.CreateOrientationsAttr(Vt.QuatfArray.FromNumpy(normalised(np.roll(gaussians.quaternions, -1, axis=1))))
    field.CreateScalesAttr(_vectors(gaussians.scales))
    field.CreateOpacitiesAttr(Vt.FloatArray.FromNumpy(gaussians.opacities))
    field.CreateRadianceSphericalHarmonicsDegreeAttr(gaussians.degree)
    coefficients = field.CreateRadianceSphericalHarmonicsCoefficientsAttr(_vectors(gaussians.sh.reshape(-1, 3)))
    UsdGeom.Primvar(coefficients).SetElementSize(gaussians.sh.shape[1])
    UsdGeom.Primvar(coefficients).SetInterpolation(UsdGeom.Tokens.vertex)
    field.CreateExtentAttr(_extent(gaussians.means, _EXTENT_SIGMAS * gaussians.scales.max(axis=1, keepdims=True)))


def write_mesh_usdz(mesh: TexturedMesh, path: Path) -> None:
    mesh = mesh if mesh.closed else mesh.with_back_faces()  # Quick Look ignores doubleSided
    vertices = mesh.vertices * RIGHT_UP_BACK
    with _package(path, {_TEXTURE: mesh.jpeg}) as stage:
        surface = UsdGeom.Mesh.Define(stage, "/Scan/Mesh")
        surface.CreatePointsAttr(_vectors(vertices))
        surface.CreateNormalsAttr(_vectors(mesh.normals * RIGHT_UP_BACK))
        surface.CreateExtentAttr(_extent(vertices))
        surface.CreateFaceVertexCountsAttr([3] * len(mesh.faces))
        surface.CreateFaceVertexIndicesAttr(Vt.IntArray.FromNumpy(mesh.faces.ravel().astype(np.int32)))
        surface.CreateSubdivisionSchemeAttr(UsdGeom.Tokens.none)
        uvs = UsdGeom.PrimvarsAPI(surface).CreatePrimvar("st", Sdf.ValueTypeNames.TexCoord2fArray, "vertex")
        uvs.Set(Vt.Vec2fArray.FromNumpy(mesh.uvs_from_below.astype(np.float32)))
        UsdShade.MaterialBindingAPI.Apply(surface.GetPrim()).Bind(_matt_material(stage))


def _matt_material(stage: Any) -> Any:
    types = Sdf.ValueTypeNames
    material = UsdShade.Material.Define(stage, "/Scan/Material")

    def shader(kind: str) -> Any:
        node = UsdShade.Shader.Define(stage, material.GetPath().AppendChild(kind))
        node.CreateIdAttr(kind)
        return node

    uvs, texture, surface = shader("UsdPrimvarReader_float2"), shader("UsdUVTexture"), shader("UsdPreviewSurface")
    uvs.CreateInput("varname", types.String).Set("st")
    texture.CreateInput("file", types.Asset).Set(_TEXTURE)
    texture.CreateInput("sourceColorSpace", types.Token).Set("sRGB")
    texture.CreateInput("st", types.Float2).ConnectToSource(uvs.CreateOutput("result", types.Float2))
    surface.CreateInput("diffuseColor", types.Color3f).ConnectToSource(texture.CreateOutput("rgb", types.Float3))
    surface.CreateInput("roughness", types.Float).Set(1.0)
    material.CreateSurfaceOutput().ConnectToSource(surface.CreateOutput("surface", types.Token))
    return material


@contextmanager
def _package(path: Path, assets: dict[str, bytes]) -> Iterator[Any]:
    """Yields a stage in metres with y up, and packs it with its assets."""
    stage = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.y)
    UsdGeom.SetStageMetersPerUnit(stage, 1)
    root = UsdGeom.Xform.Define(stage, "/Scan").GetPrim()
    Usd.ModelAPI(root).SetKind("component")
    stage.SetDefaultPrim(root)
    yield stage
    with TemporaryDirectory() as scratch, replacing(path) as temporary:
        try:
            stage.GetRootLayer().Export(f"{scratch}/{_LAYER}")
        except Tf.ErrorException as error:
            raise OSError(f"cannot write {path}: {error.args[0].commentary}") from None
        for name, content in assets.items():
            Path(scratch, name).write_bytes(content)
        _zip([Path(scratch, name) for name in (_LAYER, *assets)], temporary)


def _zip(sources: list[Path], path: Path) -> None:
    """USD's own writer leaves a cut file, and says nothing, if the disk fills near its end."""
    with path.open("wb") as file, zipfile.ZipFile(file, "w") as archive:
        for source in sources:
            entry = zipfile.ZipInfo(source.name)
            gap = -(file.tell() + len(source.name) + _ENTRY_HEADER_BYTES + _PADDING.size) % _ALIGNMENT
            entry.extra = _PADDING.pack(_PADDING_KIND, gap) + bytes(gap)
            with source.open("rb") as content, archive.open(entry, "w") as target:
                shutil.copyfileobj(content, target)


def _vectors(rows: Floats) -> Any:
    return Vt.Vec3fArray.FromNumpy(np.ascontiguousarray(rows, np.float32))


def _extent(points: Floats, radii: Floats | float = 0.0) -> Any:
    return _vectors(np.stack([(points - radii).min(axis=0), (points + radii).max(axis=0)]))
