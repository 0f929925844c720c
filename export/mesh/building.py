"""From a fused surface to a textured mesh: simplify, unwrap, paint."""

import io
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from PIL import Image

from ...capture.arrays import Floats, Ints
from ...models.gaussians import Gaussians
from ..viewpoints import Viewpoints
from .baking import bake
from .grid import Grid
from .surface import vertex_normals
from .texture_atlas import unwrap
from .textured import TexturedMesh

VIEWS = 64
_MAX_COLOUR_SIDE = 1600
_MAX_FACES, _MIN_REDUCTION = 60_000, 3
_TEXELS_PER_PIXEL, _MAX_TEXTURE_SIDE = 4, 2048  # the texture's side, over that of the pictures
_JPEG_QUALITY = 88


@dataclass
class FusedSurface(ABC):
    """The slow part, which meshes of any detail are made from."""

    closed: ClassVar[bool]
    gaussians: Gaussians
    viewpoints: Viewpoints
    view_weights: Floats  # how much each counts in the texture
    grid: Grid
    nodes: Floats  # the vertices, counted in the grid's nodes, so that far things get fewer faces and texels
    faces: Ints

    @property
    def vertices(self) -> Floats:
        return self.grid.to_world(self.nodes)

    @abstractmethod
    def simplified(self, wanted: int) -> tuple[Floats, Ints]:
        """Nodes, and about so many faces at most."""

    def textured(self, detail: float = 1.0) -> TexturedMesh:
        """`detail`, up to 1, is the share of the usual faces and texels."""
        nodes, faces = self.simplified(int(detail * min(_MAX_FACES, len(self.faces) / _MIN_REDUCTION)))
        viewpoints = self.viewpoints.no_larger(_MAX_COLOUR_SIDE)
        camera = viewpoints.camera
        side = min(_TEXELS_PER_PIXEL * max(camera.width, camera.height), _MAX_TEXTURE_SIDE) * np.sqrt(detail)
        atlas = unwrap(nodes, faces, int(side))
        vertices = self.grid.to_world(nodes)
        vertices, normals = vertices[atlas.sources], vertex_normals(vertices, faces)[atlas.sources]
        jpeg = io.BytesIO()
        texture = bake(atlas, vertices, normals, self.gaussians, viewpoints, self.view_weights)
        Image.fromarray(texture).save(jpeg, "jpeg", quality=_JPEG_QUALITY, optimize=True)
        return TexturedMesh(vertices, normals, atlas.texels / atlas.side, atlas.faces, jpeg.getvalue(), self.closed)
