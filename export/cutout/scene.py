"""A cut-out, as something to export."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from ...models.gaussians import Gaussians
from ..budget import ExportScene
from ..planes import Plane

if TYPE_CHECKING:
    from ..mesh.building import FusedSurface


@dataclass
class CutOutScene(ExportScene):
    """Its Gaussians are the subject's alone."""

    support: Plane | None = None

    @cached_property
    def surface(self) -> "FusedSurface":
        from ..mesh.closed import ClosedSurface

        return ClosedSurface(self.cropped, self.keyframes, self.support)

    def _refit(self, kept: Gaussians) -> Gaussians:
        from .cutting import refitted_alone

        return refitted_alone(kept, self.cropped, self.keyframes, self.support)
