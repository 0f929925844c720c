"""A scene to render: triangles, and pictures of them with the light already in."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..arrays import Floats, Ints, Picture

MIP_LEVELS = 7


@dataclass(frozen=True)
class Surface:
    vertices: Floats  # (V, 3)
    uv: Floats  # (V, 2): from 0 to 1 across and down the paint
    triangles: Ints  # (T, 3)
    paint: Floats  # (H, W, 3): sRGB from 0 to 1
    probes: Floats  # (h, w, 3): where its light is measured, on a coarser grid than the paint's
    normals: Floats  # (h, w, 3): at the probes


@dataclass(frozen=True)
class Passage:
    """A balloon, 0.5 m wide, drifts from start to end. It is absent before and after."""

    start: Floats
    end: Floats
    from_seconds: float
    until_seconds: float


@dataclass(frozen=True, eq=False)
class TriangleScene:
    """In metres, with +y down and the floor at y = 0."""

    vertices: Floats  # (V, 3)
    uv: Floats  # (V, 2)
    triangles: Ints  # (T, 3)
    surface_of: Ints  # (T,)
    mips: Ints  # (surfaces, MIP_LEVELS, 3): first texel, width, height
    texels: Ints  # uint32, as RGBA bytes
    passage: Passage | None = None

    @classmethod
    def of(cls, surfaces: list[Surface], pictures: list[Picture]) -> "TriangleScene":
        """The last surface is the balloon, centred on the origin."""
        vertices, triangles = merged(surfaces)
        levels = [level for picture in pictures for level in _mip_chain(picture)]
        starts = np.cumsum([0] + [level.size for level in levels[:-1]])
        mips = np.column_stack([starts, [level.shape[::-1] for level in levels]])
        return cls(
            vertices,
            np.concatenate([surface.uv for surface in surfaces]),
            triangles,
            np.repeat(np.arange(len(surfaces), dtype=np.uint32), [len(surface.triangles) for surface in surfaces]),
            mips.reshape(-1, MIP_LEVELS, 3),
            np.concatenate([level.ravel() for level in levels]),
        )

    def at(self, seconds: float) -> tuple[Floats, Ints]:
        """The vertices and triangles at a moment."""
        balloon = np.searchsorted(self.surface_of, self.surface_of[-1])
        passage = self.passage
        if passage is None or not passage.from_seconds <= seconds <= passage.until_seconds:
            return self.vertices, self.triangles[:balloon]
        progress = (seconds - passage.from_seconds) / (passage.until_seconds - passage.from_seconds)
        vertices = self.vertices.copy()
        vertices[self.triangles[balloon:].min() :] += passage.start + progress * (passage.end - passage.start)
        return vertices, self.triangles


def merged(surfaces: list[Surface]) -> tuple[Floats, Ints]:
    """The vertices and triangles of them all."""
    firsts = np.cumsum([0] + [len(surface.vertices) for surface in surfaces[:-1]])
    triangles = [surface.triangles + first for surface, first in zip(surfaces, firsts, strict=True)]
    return np.concatenate([surface.vertices for surface in surfaces]), np.concatenate(triangles).astype(np.uint32)


def _mip_chain(picture: Picture) -> list[Ints]:
    levels = [cv2.cvtColor(picture, cv2.COLOR_RGB2RGBA)]
    while len(levels) < MIP_LEVELS:
        height, width = levels[-1].shape[:2]
        levels.append(cv2.resize(levels[-1], ((width + 1) // 2, (height + 1) // 2), interpolation=cv2.INTER_AREA))
    return [level.view(np.uint32)[..., 0] for level in levels]
