"""Builds textured triangles from the few shapes that everything is made of."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Floats, Ints
from ..geometry import normalised
from .canvas import Canvas, Paint
from .scene import Surface

UP: Floats = np.array([0.0, -1.0, 0.0])
_TEXELS_PER_PROBE = 3


def at(x: float, height: float, z: float) -> Floats:
    return np.array([x, -height, z])


def heading(angle: float) -> Floats:
    """A level unit vector: -z at 0, +x at a quarter turn."""
    return np.array([np.sin(angle), 0.0, -np.cos(angle)])


@dataclass(frozen=True)
class MeshBuilder:
    """Collects surfaces."""

    random: np.random.Generator
    texel: float  # metres
    surfaces: list[Surface] = field(default_factory=list)

    def panel(self, corner: Floats, across: Floats, down: Floats, paint: Paint) -> None:
        """A rectangle, from its top left corner as seen from the front."""
        canvas = Canvas(self.random, float(np.linalg.norm(across)), float(np.linalg.norm(down)), self.texel)
        v, u = _probe_grid(canvas)
        probes = corner + u[None, :, None] * across + v[:, None, None] * down
        normals = np.broadcast_to(normalised(np.cross(down, across)), probes.shape)
        uv = np.array([[0.0, 0.0], [1, 0], [0, 1], [1, 1]])
        self.surfaces.append(Surface(corner + uv @ [across, down], uv, _quads(2, 2), paint(canvas), probes, normals))

    def box(self, base: Floats, size: Sequence[float], angle: float, paint: Paint, top: Paint | None = None) -> None:
        """Width, height and depth, standing on the middle of its base, with its front towards heading(angle)."""
        right, up, front = heading(angle + np.pi / 2) * size[0], UP * size[1], heading(angle) * size[2]
        for across, out in (right, front), (-front, right), (-right, -front), (front, -right):
            self.panel(base + up + (out - across) / 2, across, -up, paint)
        self.panel(base + up - (right + front) / 2, right, front, top or paint)

    def lathe(self, base: Floats, outline: Floats, paint: Paint, sides: int = 20) -> None:
        """Turns an outline of (radius, height) points, from the top downwards, about the vertical."""
        travelled = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(outline, axis=0), axis=1))])
        canvas = Canvas(self.random, 2 * np.pi * outline[:, 0].max(), travelled[-1], self.texel)
        rows, columns = travelled / travelled[-1], np.linspace(0, 1, sides + 1)
        v, u = _probe_grid(canvas)
        probed = np.column_stack([np.interp(v, rows, values) for values in outline.T])
        normals = normalised(_turned(np.gradient(probed, axis=0)[:, ::-1] * [-1, 1], u))
        uv = np.stack(np.meshgrid(columns, rows), axis=-1).reshape(-1, 2)
        vertices, triangles = base + _turned(outline, columns).reshape(-1, 3), _quads(len(rows), sides + 1)
        self.surfaces.append(Surface(vertices, uv, triangles, paint(canvas), base + _turned(probed, u), normals))

    def ribbons(self, spines: Floats, widths: Floats, facing: Floats, colours: Floats) -> None:
        """Leaves, petals and stems: N spines of K points, their widths (N, K), fronts (N, 3) and colours (N, K, 3)."""
        count, length = spines.shape[:2]
        along = np.gradient(spines, axis=1)
        sideways = normalised(np.cross(along, facing[:, None])) * widths[..., None] / 2
        vertices = np.stack([spines - sideways, spines + sideways], axis=2).reshape(-1, 3)
        uv = np.stack(np.meshgrid((np.arange(length) + 0.5) / length, (np.arange(count) + 0.5) / count), axis=-1)
        triangles = (_quads(length, 2) + 2 * length * np.arange(count)[:, None, None]).reshape(-1, 3)
        # Light comes through a leaf, so even one that faces the ground is lit from above.
        normals = np.broadcast_to(normalised(facing + 1.2 * UP)[:, None], spines.shape)
        paint = np.broadcast_to(colours, spines.shape).astype(np.float32)
        self.surfaces.append(Surface(vertices, uv.reshape(-1, 2).repeat(2, axis=0), triangles, paint, spines, normals))


def rounded(outline: Sequence[tuple[float, float]], passes: int = 2) -> Floats:
    """The outline with its corners cut."""
    points = np.array(outline, float)
    for _ in range(passes):
        cut = np.stack([0.75 * points[:-1] + 0.25 * points[1:], 0.25 * points[:-1] + 0.75 * points[1:]], axis=1)
        points = np.concatenate([points[:1], cut.reshape(-1, 2)[1:-1], points[-1:]])
    return points


def oval(radius: float, half_height: float, points: int = 11) -> Floats:
    """The outline of a ball about the origin."""
    angle = np.linspace(0, np.pi, points)
    return np.column_stack([radius * np.sin(angle), half_height * np.cos(angle)])


def _turned(outline: Floats, turns: Floats) -> Floats:
    radius, height, angle = outline[:, :1], outline[:, 1:], 2 * np.pi * turns
    return np.stack([radius * np.sin(angle), -height * np.ones_like(angle), -radius * np.cos(angle)], axis=-1)


def _probe_grid(canvas: Canvas) -> list[Floats]:
    counts = [max(2, texels // _TEXELS_PER_PROBE) for texels in canvas.shape]
    return [(np.arange(count) + 0.5) / count for count in counts]


def _quads(rows: int, columns: int) -> Ints:
    first = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    pairs: Ints = first + np.array([0, 1, columns, 1, columns + 1, columns])
    return pairs.reshape(-1, 3)
