"""Writes a scene within the user's limits on count and size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from ..capture.arrays import Floats, Ints
from ..capture.errors import UserError
from ..capture.keyframe import Keyframe
from ..models.gaussians import Gaussians
from .box import BoundingBox
from .formats.spz import spz_size
from .formats.writers import write_mesh, write_splats
from .mesh.textured import TexturedMesh
from .options import ExportOptions, Preset
from .survey import spread

if TYPE_CHECKING:
    from .mesh.building import FusedSurface

WriteSplats: TypeAlias = Callable[[Gaussians, Path], None]

AR_MAX_SPLATS, AR_DEGREE = 150_000, 2
_AR_SIZE_SHARE = 0.44  # under half, as a thinned and refitted scene compresses less well
_AR_FEWEST = 5000
_SHARE_WORTH_A_BAND = 0.6  # harmonics go first, until this share of the Gaussians fits
_HEADROOM = 0.98
_MIN_MESH_DETAIL = 0.005
_MAX_REFIT_KEYFRAMES = 300
_MAX_SURROUNDINGS = 200_000  # Gaussians outside a crop that are fitted along with it
_SAMPLE = 20_000
_SAMPLE_SLACK = 2  # a sample is sparser than its scene and packs worse, but by less than this
_BYTES_PER_MB = 1e6
_STRAYS = 0.001  # of the opacity, above and below: what a height ignores


@dataclass
class ExportScene:
    """What there is to export. All is in scene.ply's axes and units."""

    gaussians: Gaussians
    keyframes: Sequence[Keyframe] = ()  # none for a splat file
    with_picture: Callable[[Keyframe], Keyframe] = lambda keyframe: keyframe
    crop: BoundingBox | None = None
    scale: float = 1.0  # metres per unit

    @cached_property
    def inside(self) -> Ints:
        rows = np.flatnonzero(self.crop.holds(self.gaussians.means)) if self.crop else np.arange(len(self.gaussians))
        if not len(rows):
            raise UserError("the crop holds no Gaussians" if self.crop else "the scene holds no Gaussians")
        return rows

    @property
    def cropped(self) -> Gaussians:
        return self.taken(self.inside, self.gaussians.degree)

    @cached_property
    def surface(self) -> "FusedSurface":
        from .mesh.open import OpenSurface

        return OpenSurface(self.gaussians, self.keyframes, self.crop)

    def height(self, mesh: bool) -> float:
        """Of what is exported, before its scale."""
        if mesh:
            return float(np.ptp(self.surface.vertices[:, 1]))
        kept = self.taken(self.inside, 0)
        ends = np.quantile(kept.means[:, 1], [_STRAYS, 1 - _STRAYS], weights=kept.opacities, method="inverted_cdf")
        return float(np.ptp(ends))

    @cached_property
    def _importances(self) -> Floats:
        from .thinning import importance  # loads the compiler, which plain exports do without

        return importance(self.gaussians, self.keyframes)

    def best(self, count: int, rows: Ints) -> Ints:
        """Those of these rows that matter most. They stay in the scene's order, which is quicker to draw."""
        return (
            rows if count >= len(rows) else np.sort(rows[np.argsort(-self._importances[rows], kind="stable")[:count]])
        )

    def taken(self, rows: Ints, degree: int) -> Gaussians:
        """The rows must rise."""
        gaussians = self.gaussians.with_degree(degree)
        return gaussians if len(rows) == len(gaussians) else gaussians[rows]

    def refitted(self, kept: Gaussians) -> Gaussians:
        """Some of the cropped Gaussians, fitted to make up for the others."""
        kept = self._refit(kept)
        return replace(kept, means=kept.means.clip(self.crop.low, self.crop.high)) if self.crop else kept

    def _refit(self, kept: Gaussians) -> Gaussians:
        from .thinning import refitted

        chosen = [self.with_picture(self.keyframes[i]) for i in spread(len(self.keyframes), _MAX_REFIT_KEYFRAMES)]
        outside = np.delete(np.arange(len(self.gaussians)), self.inside)
        return refitted(kept, self.taken(self.best(_MAX_SURROUNDINGS, outside), kept.degree), chosen)

    def write(self, gaussians: Gaussians, path: Path, write: WriteSplats) -> int:
        """Writes Gaussians at life size, and returns the file's bytes."""
        means, log_scales = gaussians.means * self.scale, gaussians.log_scales + np.float32(np.log(self.scale))
        write(replace(gaussians, means=means, log_scales=log_scales), path)
        return path.stat().st_size


def write_splats_within(
    scene: ExportScene, path: Path, options: ExportOptions, write: WriteSplats = write_splats
) -> int:
    """Returns how many were written. The file is written several times over to meet a limit on its size."""
    count, degree = min(len(scene.inside), options.max_splats or len(scene.inside)), scene.gaussians.degree
    if options.preset is Preset.AR:
        count, degree = min(count, _ar_count(scene)), min(degree, AR_DEGREE)
    rows, max_bytes = scene.best(count, scene.inside), (options.max_mb or np.inf) * _BYTES_PER_MB
    if options.max_mb:
        rows, degree = _write_affordable(scene, rows, degree, max_bytes, path, write)
    if scene.keyframes and (len(rows) < len(scene.inside) or degree < scene.gaussians.degree):
        kept = scene.refitted(scene.taken(rows, degree))
        while (room := max_bytes / scene.write(kept, path, write)) < 1:
            staying = np.isin(rows, scene.best(_fewer(len(rows), room), rows))
            kept, rows = kept[staying], rows[staying]
    elif not options.max_mb:
        scene.write(scene.taken(rows, degree), path, write)
    return len(rows)


def write_mesh_within(scene: ExportScene, path: Path, options: ExportOptions) -> int:
    """Returns how many triangles were written. A limit on size counts all the files of a format that has several."""
    detail = 1.0
    while detail >= _MIN_MESH_DETAIL:
        mesh = scene.surface.textured(detail)
        mesh = replace(mesh, vertices=mesh.vertices * scene.scale)
        room = options.max_mb * _BYTES_PER_MB / _mesh_bytes(mesh, path.name) if options.max_mb else np.inf
        if room >= 1:
            write_mesh(mesh, path)
            return len(mesh.faces)
        detail *= 0.85 * room
    raise UserError(f"no mesh of this scene fits in {options.max_mb:g} MB")


def _mesh_bytes(mesh: TexturedMesh, name: str) -> int:
    with TemporaryDirectory() as scratch:
        write_mesh(mesh, Path(scratch, name))
        return sum(file.stat().st_size for file in Path(scratch).iterdir())


def _ar_count(scene: ExportScene) -> int:
    """As many as halve the SPZ. Without keyframes nothing makes up for them, so no more go than must."""
    if not scene.keyframes or _AR_SIZE_SHARE * len(scene.inside) > AR_MAX_SPLATS:
        return AR_MAX_SPLATS
    plain = scene.cropped
    saving = spz_size(plain) / spz_size(plain.with_degree(min(plain.degree, AR_DEGREE)))
    return int(np.clip(_AR_SIZE_SHARE * saving * len(plain), _AR_FEWEST, AR_MAX_SPLATS))


def _write_affordable(
    scene: ExportScene, rows: Ints, degree: int, max_bytes: float, path: Path, write: WriteSplats
) -> tuple[Ints, int]:
    """Writes as many of these rows and bands of harmonics as fit, and returns which."""

    def room() -> float:
        """The limit over the file's size. Where a sample shows that it is far too little, it errs upwards."""
        if len(rows) > _SAMPLE:
            sample_bytes = scene.write(scene.taken(rows[spread(len(rows), _SAMPLE)], degree), path, write)
            if (at_most := _SAMPLE_SLACK * max_bytes / sample_bytes * _SAMPLE / len(rows)) < _SHARE_WORTH_A_BAND:
                return at_most
        return max_bytes / scene.write(scene.taken(rows, degree), path, write)

    while (share := room()) < _SHARE_WORTH_A_BAND and degree:
        degree -= 1
    while share < 1:
        rows = scene.best(_fewer(len(rows), share), rows)
        share = room()
    return rows, degree


def _fewer(count: int, room: float) -> int:
    if count == 1:
        raise UserError("that size is too small for even one Gaussian in this format")
    return max(1, int(count * room * _HEADROOM))
